//! ROCm-SMI 7.0.2 decodes the Instinct `gpu_metrics` tables that our tests make, of which no real one is at hand.

#[path = "../../host/drivers/tests/amdgpu_support/mod.rs"]
mod amdgpu_support;

use crate::rocm_smi::Rig;
use accelmon_harness::{Outcome, Site, repository};
use amdgpu_support::Synthetic;
use amdgpu_support::tables::{Values, members, pack};
use std::collections::HashMap;
use std::process::Command;

/// Each member, with values that no other has, and the field that their mean is, in this unit.
#[rustfmt::skip]
const MEMBERS: &[(&str, &[u64], &str, f64)] = &[
    ("hotspot", &[71], "temperature_junction", 1.0), ("memory_heat", &[62], "temperature_memory", 1.0),
    ("vr_heat", &[53], "temperature_vr_soc", 1.0), ("power", &[504], "power", 1.0),
    ("busy", &[95], "utilization", 0.01), ("memory_busy", &[46], "memory_activity", 0.01),
    ("bandwidth", &[5300], "memory_bandwidth_max", 1e9), ("energy", &[3 << 33], "energy", 1.0 / 65536.0),
    ("lanes", &[16], "pcie_width", 1.0), ("speed", &[320], "pcie_speed", 1e8),
    ("xgmi_lanes", &[8], "fabric_width", 1.0), ("xgmi_speed", &[32], "fabric_speed", 1e9),
    ("recoveries", &[14], "pcie_recoveries", 1.0), ("replays", &[15], "pcie_replays", 1.0),
    ("uclk", &[1300], "clock_memory", 1e6), ("socclk", &[1100, 1110, 1120, 1130], "clock_soc", 1e6),
    ("gfxclk", &[2000, 2010, 2020, 2030, 2040, 2050, 2060, 2070], "clock_core", 1e6),
    ("vclk", &[30, 34, 38, 42], "clock_video", 1e6), ("vcn", &[11, 12, 13, 18], "engine_utilization_video", 0.01),
    ("jpeg", &[21, 22, 23, 26], "engine_utilization_jpeg", 0.01),
    // A field for each link.
    ("read", &[101, 102, 103, 104, 105, 106, 107, 108], "fabric_read_", 1024.0),
    ("written", &[201, 202, 203, 204, 205, 206, 207, 208], "fabric_written_", 1024.0),
    ("up", &[1, 0, 1, 1, 0, 0, 1, 0], "fabric_up_", 1.0),
    // These give fields only between two tables, or on partitions, which the driver's own tests show.
    ("cycles", &[901], "", 0.0), ("prochot", &[902], "", 0.0), ("ppt", &[903], "", 0.0), ("time", &[906], "", 0.0),
    ("socket_heat", &[904], "", 0.0), ("hbm_heat", &[905], "", 0.0), ("dies0", &[95, 95], "", 0.0),
    ("dies7", &[95], "", 0.0),
];

#[test]
fn the_library_and_the_driver_read_the_same_from_tables_1_4_to_1_8() {
    let Some(rig) = Rig::with("7.0.2") else { return };
    let site = rig.site("rx6900xt");
    let prefix = rig.library.ancestors().nth(2).unwrap().display();
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror", &format!("-isystem{prefix}/include"), &format!("-Wl,-rpath,{prefix}/lib")]);
    cc.arg(repository().join("tests/external/decode_metrics.c")).arg(&rig.library).arg("-Wl,--allow-shlib-undefined");
    Outcome::of(cc.arg("-o").arg(site.path("decode"))).expect(0, "");

    let values: Values = &MEMBERS.iter().map(|member| (member.0, member.1)).collect::<Vec<_>>();
    for content in 4..=8 {
        let table = pack(1, content, values);
        let layout = format!(" {}", members(1, content));
        let decoded = decode(&rig, &site, &table);
        let tree = Synthetic::with_card(&[]);
        tree.set("gpu_metrics", table);
        let mut ours = tree.open();
        for &(name, packed, field, unit) in MEMBERS.iter().filter(|member| layout.contains(&format!(" {}:", member.0)))
        {
            let theirs = &decoded[name][..packed.len()];
            assert_eq!(theirs, packed, "{name} of 1.{content}");
            let scaled = theirs.iter().map(|&raw| raw as f64 * unit);
            if field.ends_with('_') {
                for (link, value) in scaled.enumerate() {
                    ours.assert(&format!("{field}{link}={value}"));
                }
            } else if !field.is_empty() {
                ours.assert(&format!("{field}={}", scaled.sum::<f64>() / theirs.len() as f64));
            }
        }
    }
}

fn decode(rig: &Rig, site: &Site, table: &[u8]) -> HashMap<String, Vec<u64>> {
    for card in site.path("root/sys/class/drm").read_dir().unwrap().flatten() {
        std::fs::write(card.path().join("device/gpu_metrics"), table).ok();
    }
    let printed = Outcome::of(rig.within(site).arg(site.path("decode"))).expect(0, "hotspot").stdout;
    let member = |line: &str| {
        let (name, values) = line.split_once(' ')?;
        Some((name.into(), values.split(' ').map(|value| value.parse().ok()).collect::<Option<_>>()?))
    };
    printed.lines().filter_map(member).collect()
}
