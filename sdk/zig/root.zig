//! What `plugin build` compiles. It brings in the plugin's exported functions, which the C SDK calls.

const std = @import("std");

comptime {
    _ = @import("plugin");
}

/// The host reports the last line on stderr as the cause of a crash, and adds its own backtrace.
pub const panic = std.debug.FullPanic(printAndTrap);

fn printAndTrap(message: []const u8, _: ?usize) noreturn {
    _ = std.c.write(std.c.STDERR_FILENO, message.ptr, message.len);
    _ = std.c.write(std.c.STDERR_FILENO, "\n", 1);
    @trap();
}
