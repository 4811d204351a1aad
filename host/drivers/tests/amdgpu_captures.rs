//! The amdgpu driver against files captured from real GPUs, unpacked in the folder that `ACCELMON_CAPTURES` names.

mod amdgpu_support;

use accelmon_core::device::Peer;
use accelmon_core::driver::{Driver, FindingLevel};
use accelmon_core::{Absence, Value};
use accelmon_drivers::amdgpu::Amdgpu;
use amdgpu_support::*;
use std::collections::{BTreeSet, HashSet};
use std::fs;

use std::path::{Path, PathBuf};

fn captures() -> Option<PathBuf> {
    accelmon_skip::path_or_skip("ACCELMON_CAPTURES")
}

const COLUMNS: &str = "temperature_edge temperature_junction temperature_memory power power_limit utilization \
                       clock_core clock_memory memory_used memory_total";

/// Folder, position among its cards, and a value for each of `COLUMNS`.
const TREES: [(&str, usize, &str); 17] = [
    ("mi300x-vf-2gpu", 0, "- 70 42 641 750 1 2060e6 1300e6 2956627968 205822885888"),
    ("mi300x-vf-2gpu", 1, "- 70 41 659 750 0.98 2077e6 1300e6 2956627968 205822885888"),
    ("r9-280", 0, "37 - - - - - 300e6 150e6 - -"),
    ("rx580", 0, "44 - - 41.045 155 0.11 798.08e6 1750e6 536870912 4294967296"),
    ("vega56", 0, "38 38 39 8 260 0 26e6 167e6 16613376 8573157376"),
    ("vega10-procfs", 0, "- - - - - 0.04 852e6 167e6 1490378752 8573157376"),
    ("rx5700xt", 0, "58 58 62 29 220 0 10e6 875e6 - -"),
    ("rx6600", 0, "28 28 26 3 120 0 20e6 96e6 - -"),
    ("rx6900xt", 0, "56 59 54 36 289 0.03 500e6 1000e6 668274688 17163091968"),
    ("rx7600s", 0, "53 54 60 1 95 0 0 96e6 - -"),
    ("rx7700s", 0, "34 34 42 1 100 0 0 96e6 - -"),
    ("rx7800xt", 0, "24 31 48 32 236 0.02 2011e6 456e6 - -"),
    ("rx7900xtx", 0, "53 61 68 68 290 0.03 31e6 1249e6 - -"),
    ("rx9070", 0, "48 52 72 49 200 0.25 900e6 1124e6 - -"),
    // An APU's hwmon has no memory clock: these come from the starred level, or else from gpu_metrics.
    ("vangogh", 0, "56 - - 3.218 15 0 200e6 687e6 - -"),
    ("phoenix", 0, "25 - - 3.103 - 0 800e6 400e6 1272893440 4294967296"),
    ("strixpoint", 0, "38 - - 9.087 - 0.03 848e6 836e6 514580480 536870912"),
];

#[test]
fn every_tree_gives_its_answers() {
    let Some(captures) = captures() else { return };
    for (tree, position, values) in TREES {
        let pairs = COLUMNS.split_whitespace().zip(values.split(' ')).map(|(name, value)| format!("{name}={value} "));
        open_all(&captures.join(tree))[position].assert(&pairs.collect::<String>());
    }
}

#[test]
fn every_offered_field_has_one_source_and_a_value_and_no_alarm() {
    let Some(captures) = captures() else { return };
    let traffic = ["pcie_throughput_transmit", "pcie_throughput_receive", "pcie_bandwidth"].map(field);
    for (tree, position, _) in TREES {
        let device = &mut open_all(&captures.join(tree))[position];
        let fields = device.fields();
        assert_eq!(fields.iter().collect::<HashSet<_>>().len(), fields.len(), "{tree}");
        for field in fields {
            match device.read(&[field]).and_then(|mut readings| readings.values.remove(0).1) {
                Ok(_) => {}
                // Throttling that is told from counters needs a second table, which a capture cannot give.
                Err(Absence::Stale) if tree == "strixpoint" => {}
                // `pcie_bw` takes too long to be tried out when a card is opened.
                Err(Absence::Unsupported) if tree == "rx6900xt" && traffic.contains(&field) => {}
                Err(absence) => panic!("{tree} {field:?}: {absence}"),
            }
        }
        for reason in ["power", "thermal", "current", "hardware"] {
            assert_ne!(device.number(&format!("throttled_{reason}")), Ok(1.0), "{tree} {reason}");
        }
        assert!(device.info().limits.iter().all(|limit| limit.value > 0.0), "{tree}");
    }
}

#[test]
fn oddities_are_read_rightly() {
    let Some(captures) = captures() else { return };
    let open = |tree: &str| open_all(&captures.join(tree)).remove(0);
    open("mi300x-vf-2gpu").assert("pcie_speed=- pcie_width=- pcie_speed_max=32e9 clock_soc=38e6 voltage_board=52.795");
    open("r9-280").assert("clock_max_core=- clock_max_memory=-");
    open("rx580").assert("pcie_throughput_receive=3042816 pcie_throughput_transmit=647168 pcie_replays=3");
    open("rx580").assert("fan_speed_0=595 voltage_core=0.975 gtt_used=92377088 gtt_total=8342712320");
    open("vega56").assert("pcie_throughput_receive=21760 pcie_throughput_transmit=0 pcie_bandwidth=21760");
    open("rx7600s").assert("temperature_vr_core=- throttled_thermal=0 energy=-");
    open("rx7800xt").assert("clock_max_core=2254e6 energy=-");
    open("strixpoint").assert("voltage_core=- voltage_soc=-");
    assert_eq!(open("rx580").number("fan_duty_0"), Ok(35.0 / 255.0));
    assert_eq!(open("rx6900xt").number("energy"), Ok(17_691_682.0 / 65_536.0));
    assert_eq!(open("vega10-procfs").value("performance_level"), Ok(Value::Text("manual".into())));
    assert!(matches!(open("rx7900xtx").value("performance_level"), Ok(Value::Text(text)) if !text.contains('\0')));
    assert_eq!(open("rx6900xt").limits("temperature_junction"), ["critical=110", "emergency=115"]);
    assert_eq!(open("r9-280").limits("temperature_edge"), ["critical=120", "critical_hysteresis=90"]);
    assert!(open("mi300x-vf-2gpu").limits("temperature_junction").is_empty());
}

#[test]
fn cards_are_identified() {
    let Some(captures) = captures() else { return };
    let instincts = open_all(&captures.join("mi300x-vf-2gpu"));
    let uuids: Vec<_> = instincts.iter().map(|device| device.info().uuid.as_deref().unwrap()).collect();
    assert_eq!(uuids, ["594afe08e1ab3ae6", "25a594c05f2eb594"]);
    let names = ["compute_partition", "memory_partition", "virtual_function", "numa_node", "pci_device_id"];
    assert_eq!(names.map(|name| instincts[0].attribute(name).unwrap()), ["SPX", "NPS1", "true", "1", "0x74b5"]);
    let phoenix = open_all(&captures.join("phoenix")).remove(0);
    let names = ["architecture", "compute_units", "integrated", "gpu_metrics_version"];
    assert_eq!(names.map(|name| phoenix.attribute(name).unwrap()), ["gfx1103", "12", "true", "2.1"]);
    assert_eq!(phoenix.info().uuid, None);
    assert_eq!(open_all(&captures.join("vega10-procfs"))[0].info().uuid, None);
}

#[test]
fn a_card_under_radeon_is_explained_and_not_read() {
    let Some(captures) = captures() else { return };
    let scan = Amdgpu::new(&captures.join("hd7870")).scan();
    assert!(scan.cards.is_empty());
    assert!(scan.findings[0].level == FindingLevel::Problem && scan.findings[0].message.contains("radeon"));
}

#[test]
fn the_mi300x_processes_have_their_memory() {
    let Some(captures) = captures() else { return };
    let mut devices = open_all(&captures.join("mi300x-vf-2gpu"));
    assert_eq!(devices[0].processes(), [(8038, Some(1_196_292 << 10)), (9163, Some(671_992 << 10))]);
    assert_eq!(devices[1].processes(), [(8038, Some(1_196_288 << 10)), (9163, Some(671_996 << 10))]);
}

/// A tree or a blob, the PCI id to read it under, and its answers. `t_` is short for `temperature_`.
const TABLES: [(&str, &str, &str); 10] = [
    (
        "rx6900xt",
        "73BF",
        "t_edge=56 t_junction=59 t_memory=54 t_vr_core=49 t_vr_soc=49 t_vr_memory=51 t_hbm0=- utilization=0.03 \
         power=36 clock_core=500e6 clock_soc=800e6 clock_memory=1000e6",
    ),
    (
        "rx7600s",
        "7480",
        "t_edge=53 t_junction=54 t_memory=60 utilization=0 power=1 clock_core=1200e6 clock_soc=711e6 clock_memory=96e6",
    ),
    (
        "rx7800xt",
        "747E",
        "t_edge=24 t_junction=31 t_memory=48 t_vr_core=34 t_vr_soc=32 t_vr_memory=34 utilization=0.24 power=32 \
         clock_core=2011e6 clock_soc=750e6 clock_memory=456e6 fan_speed_0=868",
    ),
    (
        "rx9070",
        "7550",
        "t_edge=48 t_junction=52 t_memory=72 t_vr_core=46 t_vr_soc=49 t_vr_memory=54 utilization=0.25 power=49 \
         clock_core=900e6 clock_soc=1200e6 clock_memory=1124e6 fan_speed_0=1944",
    ),
    (
        "phoenix",
        "15BF",
        "t_edge=25 t_soc=27.37 power=3.401 rail_power_core=0.585 rail_power_soc=0.743 rail_power_cpu=- \
         clock_core=800e6 utilization=0.0079",
    ),
    (
        "strixpoint",
        "150E",
        "t_edge=38.12 t_soc=40.62 t_skin=35.98 utilization=0.03 power=9.839 rail_power_core=1.536 rail_power_cpu=2.499",
    ),
    (
        "blobs/mangohud-dgpu-v1.3.bin",
        "73BF",
        "utilization=0.64 power=33 clock_core=2165e6 clock_memory=1000e6 t_edge=36 throttled_power=0 throttled_thermal=0",
    ),
    (
        "blobs/mangohud-apu-v2.2.bin",
        "163F",
        "utilization=1 rail_power_core=6.161 rail_power_cpu=9.235 clock_core=1040e6 clock_memory=687e6 t_edge=81.75 \
         t_soc=71 throttled_power=1 throttled_thermal=0",
    ),
    ("blobs/lact-rx9070xt-v1.3.bin", "7550", "t_edge=29 t_junction=31 t_memory=54 power=8 energy=-"),
    ("blobs/lact-rx7800xt-2-v1.3.bin", "747E", "t_edge=25 t_junction=34 t_memory=46 power=31 energy=-"),
];

#[test]
fn every_table_gives_its_answers_when_it_is_all_that_a_card_has() {
    let Some(captures) = captures() else { return };
    for (name, device_id, answers) in TABLES {
        let mut path = captures.join(name);
        if path.is_dir() {
            path = children(&path.join("sys/bus/pci/devices"))[0].join("gpu_metrics");
        }
        let tree = Synthetic::empty();
        tree.add_card(0, ADDRESS, device_id);
        tree.set("gpu_metrics", fs::read(path).unwrap());
        tree.open().assert(&format!(" {answers}").replace(" t_", " temperature_"));
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Opens a captured topology, under synthetic cards at the addresses that it names.
fn open_topology(capture: &Path) -> Vec<Device> {
    let tree = Synthetic::empty();
    tree.link(KFD, capture.join(KFD));
    let mut addresses = BTreeSet::new();
    for node in children(&capture.join(KFD).join("topology/nodes")) {
        let text = fs::read_to_string(node.join("properties")).unwrap();
        let get = |key| text.lines().find_map(|line| line.strip_prefix(key)?.parse::<u32>().ok()).unwrap();
        if get("simd_count ") > 0 {
            addresses.insert(format!("{:04x}:{:02x}:00.0", get("domain "), get("location_id ") >> 8));
        }
    }
    addresses.iter().enumerate().for_each(|(number, address)| tree.add_card(number, address, "74A1"));
    open_all(tree.root())
}

#[test]
fn mi210s_are_linked_within_their_hives() {
    let Some(captures) = captures() else { return };
    let devices = open_topology(&captures.join("kfd-mi210-8gpu"));
    assert_eq!(devices.len(), 8);
    assert_eq!(devices.iter().map(|device| device.attribute("hive").unwrap()).collect::<HashSet<_>>().len(), 2);
    for device in &devices {
        assert_eq!(
            [device.attribute("architecture"), device.attribute("compute_units")],
            [Some("gfx90a"), Some("104")]
        );
        let links = &device.info().links;
        assert!(links.iter().any(|link| matches!(link.peer, Peer::Cpu(_)) && link.weight == Some(20)));
        for other in devices.iter().filter(|other| other.info().pci != device.info().pci) {
            let link = links.iter().find(|link| link.peer == Peer::Device(other.info().pci.unwrap())).unwrap();
            let is_xgmi = link.kind == "xgmi" && link.weight == Some(15) && link.max_bandwidth == Some(50e9);
            assert_eq!(is_xgmi, device.attribute("hive") == other.attribute("hive"));
        }
    }
}

#[test]
fn partitions_are_children_of_their_cards() {
    let Some(captures) = captures() else { return };
    let partitions_per_card = |devices: &[Device]| -> Vec<usize> {
        devices.chunk_by(|a, b| a.info().pci == b.info().pci).map(|card| card.len() - 1).collect()
    };
    assert_eq!(partitions_per_card(&open_topology(&captures.join("kfd-mi300x-cpx"))), [8, 8, 8, 8, 8, 8, 8, 7]);
    let mut devices = open_topology(&captures.join("kfd-mi308x-cpx"));
    assert_eq!(partitions_per_card(&devices), [4; 8]);
    let numbers: Vec<_> = devices[..5].iter().map(|device| device.info().partition).collect();
    assert_eq!(numbers, [None, Some(0), Some(1), Some(2), Some(3)]);
    assert_eq!([0, 1].map(|n| devices[n].attribute("compute_units")), [Some("80"), Some("20")]);
    devices[1].assert("memory_total=51539607552 memory_used=-");
}
