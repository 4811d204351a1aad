// zig build-exe -target wasm32-wasi -O ReleaseSmall old-firmware.zig
const std = @import("std");

pub fn main(init: std.process.Init) !u8 {
    var stdin = std.Io.File.stdin().reader(init.io, &.{});
    const node = try stdin.interface.allocRemaining(init.arena.allocator(), .unlimited);
    const is_old = std.mem.indexOf(u8, node, "\"firmware_version\":\"0.") != null;
    try std.Io.File.stdout().writeStreamingAll(init.io, if (is_old) "old firmware\n" else "no old firmware\n");
    return if (is_old) 1 else 0;
}
