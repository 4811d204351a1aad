//! A sink that prints, and then misbehaves as its config says.

const std = @import("std");
const c = @import("accelmon").c;

var fault: [*c]const u8 = "";
var mebibytes: f64 = 0;
var hoard: ?*anyopaque = null;

noinline fn divide(divisor: usize) usize {
    return 1 / divisor;
}

export fn plugin_start(description: *c.description_t) bool {
    description.content_type = c.text("text/plain");
    return c.setting_text("fault", &fault) and c.setting_number("mebibytes", &mebibytes);
}

export fn plugin_encode(_: [*]const c.sample_t, count: usize, _: *c.FILE) bool {
    _ = c.puts("about to encode");
    hoard = c.grown(null, @as(usize, @intFromFloat(mebibytes)) << 20);
    std.mem.doNotOptimizeAway(hoard);
    return !std.mem.eql(u8, std.mem.span(fault), "crash") or divide(count / 1_000_000) > 0;
}
