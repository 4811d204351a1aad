//! Gives the node a field.

const accelmon = @import("accelmon");
const c = accelmon.c;

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "The power of all devices");
    accelmon.append(&description.inputs, c.text("power"));
    c.declare_node_field(c.gauge("summed_power", "watts", "The power of all devices."));
    return true;
}

export fn plugin_derive_node(frame: *const c.exports_derivation_frame_t, outputs: [*]f64) bool {
    outputs[0] = 0;
    for (accelmon.items(frame.inputs.ptr[0].values)) |watts| {
        if (watts > 0) outputs[0] += watts;
    }
    return true;
}
