//! Adds a field: how full each device's memory is.

const accelmon = @import("accelmon");
const c = accelmon.c;

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "How full each device's memory is");
    accelmon.append(&description.inputs, c.text("memory_used"));
    accelmon.append(&description.inputs, c.text("memory_total"));
    accelmon.append(&description.outputs, c.gauge("memory_fill", "ratio", "Share of device memory in use."));
    return true;
}

export fn plugin_derive(row: *const c.row_t, outputs: [*]f64) bool {
    const used = row.values[0];
    const total = row.values[1];
    if (total > 0) outputs[0] = used / total;
    return true;
}
