//! Encodes each sample as a line of JSON. The node's own samples have a device of null.

const std = @import("std");
const accelmon = @import("accelmon");
const c = accelmon.c;

const Value = union(enum) {
    number: f64,
    text: []const u8,

    pub fn jsonStringify(value: Value, json: *std.json.Stringify) !void {
        switch (value) {
            inline else => |inner| try json.write(inner),
        }
    }
};

const Line = struct { time: f64, device: ?u32, field: []const u8, value: Value };

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "A line of JSON for each sample");
    description.content_type = c.text("application/x-ndjson");
    c.delivery_node_samples();
    return true;
}

export fn plugin_encode(samples: [*]const c.sample_t, count: usize, output: *c.FILE) bool {
    for (samples[0..count]) |sample| {
        const line: Line = .{
            .time = sample.time,
            .device = if (c.is_node(sample.device)) null else sample.device.*.index,
            .field = accelmon.items(sample.field.*.name),
            .value = if (sample.text) |text| .{ .text = accelmon.items(text.*) } else .{ .number = sample.value },
        };
        accelmon.print(output, "{f}\n", .{std.json.fmt(line, .{})});
    }
    return true;
}
