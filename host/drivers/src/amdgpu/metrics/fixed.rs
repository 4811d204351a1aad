//! The offsets of every `gpu_metrics` version that is a plain C struct: 1.0 to 1.8, 2.0 to 2.4, and 3.0.

use super::role::*;
use super::span::Span;
use super::{Header, Layout};

/// Van Gogh counts activity in percent; the other APUs with a 2.x table count hundredths.
const VAN_GOGH: [u16; 2] = [0x163f, 0x1435];

/// Each version's size. Any other size under the same number is another layout, which would be misread.
const SIZES: [&[usize]; 3] = [&[80, 96, 104, 120, 288, 360, 1664, 2208, 3872], &[120, 120, 128, 152, 168], &[264]];

pub fn layout(header: Header, device_id: u16) -> Option<Layout> {
    let size = SIZES.get(usize::from(header.format).checked_sub(1)?)?.get(usize::from(header.content))?;
    (*size == header.size).then(|| {
        let mut layout = Layout::default();
        match (header.format, header.content) {
            (1, content @ 0..=3) => discrete(&mut layout, content),
            (1, content) => instinct(&mut layout, content),
            (2, content) => apu(&mut layout, content, device_id),
            _ => strix(&mut layout),
        }
        layout
    })
}

pub fn every_layout() -> impl Iterator<Item = Layout> {
    let headers = (1..)
        .zip(SIZES)
        .flat_map(|(format, sizes)| (0..).zip(sizes).map(move |(content, &size)| Header { size, format, content }));
    headers.filter_map(|header| layout(header, 0))
}

fn discrete(layout: &mut Layout, content: u8) {
    let sensors = [
        EDGE,
        JUNCTION,
        MEMORY_TEMPERATURE,
        VR_CORE,
        VR_SOC,
        VR_MEMORY,
        CORE_BUSY,
        MEMORY_BUSY,
        VIDEO_BUSY,
        SOCKET_POWER,
    ];
    layout.run(54, 2, &[CORE_CLOCK, SOC_CLOCK, MEMORY_CLOCK, VIDEO_CLOCK]);
    layout.run(72, 2, &[FAN]);
    if content == 0 {
        layout.run(16, 2, &sensors);
        layout.run(36, 4, &[ENERGY_USED]);
        layout.run(74, 1, &[LINK_WIDTH, LINK_SPEED]);
    } else {
        layout.run(4, 2, &sensors);
        layout.run(24, 8, &[ENERGY_USED]);
        layout.run(74, 2, &[LINK_WIDTH, LINK_SPEED]);
        layout.add(HBM_STACKS, Span::new(88, 2).times(4));
    }
    if content == 3 {
        layout.run(104, 2, &[SOC_VOLTS, CORE_VOLTS, MEMORY_VOLTS]);
        layout.run(112, 8, &[THROTTLE_BITS]);
    }
}

fn instinct(layout: &mut Layout, content: u8) {
    let [energy, links, recoveries, traffic, clocks] = match content {
        4 => [24, 48, 80, 104, 240],
        5 => [88, 112, 144, 176, 312],
        6 => [16, 60, 96, 128, 264],
        _ => [24, 68, 104, 136, 296],
    };
    layout.run(4, 2, &[JUNCTION, MEMORY_TEMPERATURE, VR_SOC, SOCKET_POWER, CORE_BUSY, MEMORY_BUSY]);
    layout.run(energy, 8, &[ENERGY_USED, TIMESTAMP]);
    layout.run(links, 2, &[LINK_WIDTH, LINK_SPEED, XGMI_WIDTH, XGMI_SPEED]);
    layout.run(recoveries, 8, &[RECOVERIES, REPLAYS]);
    layout.add(XGMI_READ, Span::new(traffic, 8).times(8));
    layout.add(XGMI_WRITTEN, Span::new(traffic + 64, 8).times(8));
    layout.add(CORE_CLOCK, Span::new(clocks, 2).times(8));
    layout.add(SOC_CLOCK, Span::new(clocks + 16, 2).times(4));
    layout.add(VIDEO_CLOCK, Span::new(clocks + 24, 2).times(4));
    layout.run(clocks + 40, 2, &[MEMORY_CLOCK]);
    if content <= 5 {
        // These two also have a throttle status, which the kernel always sets to 0.
        layout.add(VIDEO_BUSY, Span::new(16, 2).times(4));
        layout.add(JPEG_BUSY, Span::new(24, 2).times(if content == 5 { 32 } else { 0 }));
        return;
    }
    layout.run(energy + 16, 4, &[CYCLES, PROCHOT_CYCLES, POWER_CYCLES, THERMAL_CYCLES, THERMAL_CYCLES, THERMAL_CYCLES]);
    let (stride, jpeg_engines) = [(168, 32), (232, 32), (440, 40)][usize::from(content - 6)];
    let dies = Span::new(clocks + 48, 4).times(8).per_partition(stride);
    let jpeg = Span::new(dies.end(), 2).times(jpeg_engines).per_partition(stride);
    layout.add(DIES_BUSY, dies);
    layout.add(JPEG_BUSY, jpeg);
    layout.add(VIDEO_BUSY, Span::new(jpeg.end(), 2).times(4).per_partition(stride));
    if content >= 7 {
        layout.run(16, 8, &[PEAK_BANDWIDTH]);
        layout.add(XGMI_UP, Span::new(traffic + 128, 2).times(8));
    }
}

fn apu(layout: &mut Layout, content: u8, device_id: u16) {
    let [temperatures, activity, power] = if content == 0 { [16, 40, 44] } else { [4, 28, 40] };
    layout.run(temperatures, 2, &[APU_EDGE, APU_SOC]);
    layout.run(activity, 2, &[if VAN_GOGH.contains(&device_id) { CORE_BUSY } else { CORE_BUSY_HUNDREDTHS }]);
    layout.run(power, 2, &[APU_POWER, CPU_POWER, SOC_POWER, CORE_POWER]);
    // The current clocks, then the averages for chips that give only those.
    for clocks in [power + 36, power + 24] {
        layout.run(clocks, 2, &[CORE_CLOCK, SOC_CLOCK, MEMORY_CLOCK, SKIPPED, VIDEO_CLOCK]);
    }
    if content >= 2 {
        layout.run(120, 8, &[THROTTLE_BITS]);
    }
    if content == 4 {
        layout.run(154, 2, &[SOC_VOLTS, CORE_VOLTS]);
    }
}

fn strix(layout: &mut Layout) {
    layout.run(4, 2, &[APU_EDGE, APU_SOC]);
    layout.run(40, 2, &[APU_SKIN, CORE_BUSY]);
    layout.run(104, 8, &[TIMESTAMP]);
    layout.run(120, 4, &[APU_POWER, CORE_POWER, SKIPPED, CPU_POWER]);
    layout.run(174, 2, &[CORE_CLOCK, SOC_CLOCK, SKIPPED, SKIPPED, SKIPPED, VIDEO_CLOCK, MEMORY_CLOCK]);
    // The one left out is the heat of the CPU cores.
    layout.run(
        228,
        4,
        &[PROCHOT_CYCLES, POWER_CYCLES, POWER_CYCLES, POWER_CYCLES, SKIPPED, THERMAL_CYCLES, THERMAL_CYCLES],
    );
}
