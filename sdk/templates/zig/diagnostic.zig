//! Fails a device that is hotter than a limit.

const std = @import("std");
const accelmon = @import("accelmon");
const c = accelmon.c;

var limit: f64 = 90;

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "The device is not too hot");
    return c.setting_number("limit", &limit);
}

export fn plugin_run(run: *const c.run_t, outcome: *c.outcome_t) bool {
    // Some devices have only the second sensor.
    for ([_][*:0]const u8{ "temperature_edge", "temperature_junction" }) |sensor| {
        var degrees: f64 = undefined;
        if (!c.smi_read(run.device, sensor, &degrees)) return false;
        if (std.math.isNan(degrees)) continue;
        c.measured(outcome, "temperature", degrees, "celsius");
        const reason = accelmon.text("{d} C, limit {d} C", .{ degrees, limit });
        return c.conclude(outcome, if (degrees > limit) c.FAIL else c.PASS, reason);
    }
    return c.conclude(outcome, c.SKIP, accelmon.text("the device has no temperature sensor", .{}));
}
