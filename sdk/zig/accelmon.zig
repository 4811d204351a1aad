//! Joins the C SDK's strings and lists to Zig's.
//!
//! A function that returns bool has failed if it returns false. Return false in turn, and the host gets the cause.

const std = @import("std");

/// The header of the plugin's kind, with accelmon.h and wit.h, which has the whole of the host's API.
pub const c = @import("c");

/// A string on the heap. The host frees those that are handed to it.
pub fn text(comptime format: []const u8, arguments: anytype) c.wit_string_t {
    const length = std.fmt.count(format, arguments);
    // The bindings take an empty string to own no memory.
    if (length == 0) return .{};
    const memory: [*]u8 = @ptrCast(c.grown(null, length));
    _ = std.mem.print(memory[0..length], format, arguments) catch unreachable;
    return .{ .ptr = memory, .len = length };
}

/// A view of a string, to pass to the host's functions.
pub fn view(string: []const u8) c.wit_string_t {
    return .{ .ptr = @constCast(string.ptr), .len = string.len };
}

/// A view of bytes, to pass to the host's functions.
pub fn bytes(slice: []const u8) c.wit_list_u8_t {
    return .{ .ptr = @constCast(slice.ptr), .len = slice.len };
}

/// The items of any of the list types in wit.h, or the bytes of a string.
pub fn items(list: anytype) []const std.meta.Child(@TypeOf(list.ptr)) {
    return if (list.len == 0) &.{} else list.ptr[0..list.len];
}

/// Adds an item to any of the list types in wit.h.
pub fn append(list: anytype, item: std.meta.Child(@TypeOf(list.ptr))) void {
    list.ptr = @ptrCast(@alignCast(c.grown(list.ptr, (list.len + 1) * @sizeOf(@TypeOf(item)))));
    list.ptr[list.len] = item;
    list.len += 1;
}

/// Sets the cause of a failure, and returns false.
pub fn fail(comptime format: []const u8, arguments: anytype) bool {
    var cause = text(format, arguments);
    defer c.wit_string_free(&cause);
    return c.fail("%.*s", @as(c_int, @intCast(cause.len)), cause.ptr);
}

/// Writes to a sink's output. The SDK reports a write that does not fit in memory.
pub fn print(output: *anyopaque, comptime format: []const u8, arguments: anytype) void {
    var string = text(format, arguments);
    defer c.wit_string_free(&string);
    _ = std.c.fwrite(items(string).ptr, 1, string.len, @ptrCast(output));
}
