//! Finds the members of `gpu_metrics` 1.9, in which a tag before each one gives its id, type, unit and length.

use super::Layout;
use super::role::*;
use super::span::Span;

// The units that a tag can state.
const UNSTATED: u64 = 0;
const MEGAHERTZ: u64 = 1;
const CELSIUS: u64 = 2;
const WATTS: u64 = 3;
const NANOSECONDS: u64 = 4;
const GIGATRANSFERS: u64 = 6;
const DECIGIGATRANSFERS: u64 = 7;
const GIGABYTES_PER_SECOND: u64 = 8;
const KILOBYTES: u64 = 9;
const PERCENT: u64 = 10;

/// Id, the unit that the meaning assumes, and the meaning.
const MEMBERS: [(u64, u64, Meaning); 32] = [
    (0, CELSIUS, JUNCTION),
    (1, CELSIUS, MEMORY_TEMPERATURE),
    (2, CELSIUS, VR_SOC),
    (3, WATTS, SOCKET_POWER),
    (4, PERCENT, CORE_BUSY),
    (5, PERCENT, MEMORY_BUSY),
    (6, GIGABYTES_PER_SECOND, PEAK_BANDWIDTH),
    (7, UNSTATED, ENERGY_USED),
    (8, NANOSECONDS, TIMESTAMP),
    (9, UNSTATED, CYCLES),
    (10, UNSTATED, PROCHOT_CYCLES),
    (11, UNSTATED, POWER_CYCLES),
    (12, UNSTATED, THERMAL_CYCLES),
    (13, UNSTATED, THERMAL_CYCLES),
    (14, UNSTATED, THERMAL_CYCLES),
    (16, UNSTATED, LINK_WIDTH),
    (17, DECIGIGATRANSFERS, LINK_SPEED),
    (18, UNSTATED, XGMI_WIDTH),
    (19, GIGATRANSFERS, XGMI_SPEED),
    (24, UNSTATED, RECOVERIES),
    (25, UNSTATED, REPLAYS),
    (29, KILOBYTES, XGMI_READ),
    (30, KILOBYTES, XGMI_WRITTEN),
    (31, UNSTATED, XGMI_UP),
    (33, MEGAHERTZ, CORE_CLOCK),
    (34, MEGAHERTZ, SOC_CLOCK),
    (35, MEGAHERTZ, VIDEO_CLOCK),
    (37, MEGAHERTZ, MEMORY_CLOCK),
    (40, PERCENT, DIES_BUSY),
    (41, PERCENT, JPEG_BUSY),
    (42, PERCENT, VIDEO_BUSY),
    (48, CELSIUS, HBM_STACKS),
];

/// Stops at the first tag that makes no sense, since nothing after it can be found.
pub fn layout(table: &[u8]) -> Layout {
    let mut layout = Layout::default();
    let count = Span::new(4, 4).signed(true);
    let mut next = count.end();
    for _ in 0..count.value(table).unwrap_or(0) {
        let Some(tag) = Span::new(next, 8).value(table) else { break };
        let length = tag & 0x3ff;
        let id = tag >> 10 & 0x3ff;
        let kind = tag >> 20 & 0xf;
        let unit = tag >> 24 & 0xff;
        // Types go from 8 to 64 bits, each unsigned and then signed.
        let span = Span::new(next + 8, 1 << (kind / 2)).times(length as usize).signed(kind % 2 == 1);
        next = span.end();
        if kind > 7 || next > table.len() {
            break;
        }
        // Some kernels put a single sum of bandwidths under the ids of the XGMI byte counters.
        let is_misfiled = |assumed| assumed == KILOBYTES && length == 1;
        if let Some(&(_, assumed, meaning)) = MEMBERS.iter().find(|member| member.0 == id)
            && (unit == assumed || unit == UNSTATED)
            && !is_misfiled(assumed)
        {
            layout.add(meaning, span);
        }
    }
    layout
}
