//! What healthy GPUs and MIG instances report.

use crate::rig::{Rig, number};
use crate::support::{TIMEOUT, Test, eventually, tests};
use accelmon_core::catalog::*;
use accelmon_core::device::{LimitKind, Peer};
use accelmon_core::reading::Process;
use accelmon_core::store::Device;
use accelmon_core::{Absence, DeviceState, Moment, Value};
use std::time::Duration;

pub const TESTS: &[Test] = tests![
    a_server_gpu_gives_every_field_in_base_units,
    a_gpu_is_described,
    an_older_card_has_fans_and_retired_pages_and_no_false_zeros,
    a_sentinel_is_absence,
    a_link_that_sleeps_is_up_and_one_that_mig_shuts_down_has_no_state,
    gpm_gives_activity_where_there_is_any,
    throttle_reasons_are_grouped,
    processes_are_listed_once_each,
    mig_instances_are_partitions_and_follow_reconfiguration,
];

/// Every supported field as `name=value`.
fn readings(rig: &Rig, device: &Device) -> Vec<String> {
    let mut all = None;
    eventually(|| {
        assert!(rig.node.refresh(true, TIMEOUT));
        let fields = rig.node.fields();
        let supported = fields.iter().filter(|&(id, _)| device.lock().series(id).is_some());
        let entries = supported.map(|(id, field)| match device.latest(id).ok()?.value {
            Value::Number(number) => Some(format!("{}={number}", field.name)),
            Value::Text(text) => Some(format!("{}={text}", field.name)),
        });
        all = entries.collect();
        all.is_some()
    });
    all.unwrap()
}

fn a_server_gpu_gives_every_field_in_base_units() {
    let rig = Rig::start(&[]);
    let gpu = rig.gpu(0);
    let expected = "up=1 temperature_edge=40 temperature_memory=47 power=123.456 power_limit=650 energy=5000000.25
        clock_core=1410000000 clock_memory=2000000000 clock_video=1275000000
        clock_max_core=1980000000 clock_max_memory=2619000000 performance_level=P2
        utilization=0.35 memory_activity=0.12
        engine_utilization_encoder=0.03 engine_utilization_decoder=0.04 engine_utilization_jpeg=0.05 processes=2
        memory_used=1073741824 memory_total=85899345920 memory_reserved=536870912 memory_bandwidth_max=3352320000000
        throttled_power=0 throttled_thermal=0 throttled_hardware=0 throttle_time_power=1.5 throttle_time_thermal=0.25
        pcie_speed=16000000000 pcie_speed_max=32000000000 pcie_speed_allowed=32000000000 pcie_width=8 pcie_width_max=16
        pcie_replays=6 pcie_recoveries=9 pcie_throughput_transmit=102400 pcie_throughput_receive=204800
        fabric_up_0=1 fabric_up_1=1 fabric_up_2=1 fabric_up_3=0
        fabric_traffic_read=8192000 fabric_traffic_written=4096000
        fabric_errors_crc=0 fabric_errors_retry=0 fabric_errors_recovery=0 fabric_state=3 fabric_health_mask=426
        recovery_action=0
        ecc_errors_corrected=30 ecc_errors_uncorrected=3
        ecc_corrected_dram=20 ecc_corrected_sram=10 ecc_uncorrected_dram=2 ecc_uncorrected_sram=1
        remapped_rows_corrected=5 remapped_rows_uncorrected=2 memory_repair_pending=1 memory_repair_failed=0
        memory_unrepairable=0 sram_threshold_exceeded=0 repair_pending_channel=0 repair_pending_tpc=0";
    assert_eq!(readings(&rig, &gpu), expected.split_whitespace().collect::<Vec<_>>());

    let period = |field| gpu.lock().series(field).unwrap().period().unwrap();
    assert_eq!(period(POWER), rig.node.settings().period);
    assert_eq!([ENERGY, PCIE_THROUGHPUT.of("receive")].map(period), [Duration::from_secs(5); 2]);
}

fn a_gpu_is_described() {
    let rig = Rig::start(&[("gpus", "2")]);
    let info = &rig.gpu(1).identity().info;
    assert_eq!((info.vendor.as_str(), info.model.as_str()), ("nvidia", "NVIDIA Stand-in"));
    assert_eq!(info.pci.unwrap().to_string(), "0000:7f:00.0");
    let attributes = ["driver_version", "architecture", "pci_device_id", "numa_node", "module_id", "serial"];
    let expected = ["580.0.1", "sm_90", "0x2330", "1", "2", "1650000000001"];
    assert_eq!(attributes.map(|name| info.attributes[name].as_str()), expected);
    assert_eq!(
        info.limits.iter().map(|limit| (limit.field, limit.kind, limit.value)).collect::<Vec<_>>(),
        [
            (TEMPERATURE_EDGE, LimitKind::Max, 87.0),
            (TEMPERATURE_EDGE, LimitKind::Critical, 89.0),
            (TEMPERATURE_EDGE, LimitKind::Emergency, 95.0),
            (TEMPERATURE_MEMORY, LimitKind::Max, 94.0),
            (POWER_LIMIT, LimitKind::Min, 200.0),
            (POWER_LIMIT, LimitKind::Max, 700.0),
        ]
    );
    let neighbour = Peer::Device(rig.gpu(0).identity().info.pci.unwrap());
    assert_eq!(
        info.links.iter().map(|link| (link.kind.as_str(), link.peer, link.max_bandwidth)).collect::<Vec<_>>(),
        [("nvlink", Peer::Switch, Some(50e9)), ("nvlink", neighbour, Some(25e9)), ("pcie", Peer::Cpu(1), None)]
    );
}

fn an_older_card_has_fans_and_retired_pages_and_no_false_zeros() {
    let rig = Rig::start(&[("workstation-0", "")]);
    let gpu = rig.gpu(0);
    let readings = readings(&rig, &gpu);
    for expected in ["fan_speed_0=1500", "fan_duty_0=0.3", "bad_pages_retired=3", "memory_repair_pending=1"] {
        assert!(readings.contains(&expected.into()), "{expected} is not in {readings:?}");
    }
    for field in [TEMPERATURE_MEMORY, ENERGY, PCIE_RECOVERIES, FABRIC_UP.of("0"), REMAPPED_ROWS.of("corrected")] {
        assert!(gpu.lock().series(field).is_none(), "{field:?}");
    }
    assert!(gpu.identity().info.limits.iter().all(|limit| limit.field != TEMPERATURE_MEMORY));
}

fn a_sentinel_is_absence() {
    let rig = Rig::start(&[]);
    rig.await_sample(0);
    rig.set("temperature-0", &u32::MAX.to_string());
    eventually(|| number(&rig.gpu(0), TEMPERATURE_EDGE) == Err(Absence::Unsupported));
    rig.set("temperature-0", "71");
    eventually(|| number(&rig.gpu(0), TEMPERATURE_EDGE) == Ok(71.0));
}

fn a_link_that_sleeps_is_up_and_one_that_mig_shuts_down_has_no_state() {
    let rig = Rig::start(&[("asleep-0", "1")]);
    let link = |link| {
        assert!(rig.node.refresh(true, TIMEOUT));
        number(&rig.gpu(0), FABRIC_UP.of(link))
    };
    eventually(|| link("0") == Ok(1.0));
    assert_eq!(link("3"), Ok(0.0));
    rig.set("mig-0", "0");
    assert_eq!(link("1"), Err(Absence::Unsupported));
}

fn throttle_reasons_are_grouped() {
    let rig = Rig::start(&[]);
    let throttled = || ["power", "thermal", "hardware"].map(|reason| number(&rig.gpu(0), THROTTLED.of(reason)));
    let idle = 0x1;
    let power_cap = 0x4;
    let hardware = 0x8;
    let thermal = 0x20;
    let brake = 0x80;
    for (mask, expected) in [
        (power_cap, [1.0, 0.0, 0.0]),
        (thermal, [0.0, 1.0, 0.0]),
        (hardware | brake, [0.0, 0.0, 1.0]),
        (idle, [0.0, 0.0, 0.0]),
    ] {
        rig.set("throttle-0", &mask.to_string());
        eventually(|| throttled() == expected.map(Ok));
    }
}

fn processes_are_listed_once_each() {
    let rig = Rig::start(&[]);
    let gpu = rig.gpu(0);
    let expected = [Process { pid: 1000, memory: Some(64 << 20) }, Process { pid: 1001, memory: None }];
    eventually(|| gpu.lock().processes(Moment::now()) == Ok(&expected));
    for count in [300, 0] {
        rig.set("processes-0", &count.to_string());
        eventually(|| gpu.lock().processes(Moment::now()).map(<[_]>::len) == Ok(count));
    }
}

fn mig_instances_are_partitions_and_follow_reconfiguration() {
    let rig = Rig::start(&[("mig-0", "2")]);
    eventually(|| rig.node.devices().len() == 3);
    let gpu = rig.gpu(0);
    let instance = rig.node.devices()[2].clone();
    let identity = instance.identity();
    assert!(identity.id.starts_with("MIG-"));
    assert_eq!((identity.parent, identity.info.partition), (Some(gpu.index), Some(1)));
    assert_eq!(identity.info.pci, gpu.identity().info.pci);
    assert_eq!(["gpu_instance", "compute_units"].map(|name| identity.info.attributes[name].as_str()), ["8", "16"]);
    let expected = ["up=1", "processes=1", "memory_used=105906176", "memory_total=10737418240", "memory_reserved=0"];
    assert_eq!(readings(&rig, &instance), expected);
    assert_eq!(number(&gpu, UTILIZATION), Err(Absence::Unsupported));

    let states = || rig.node.devices().iter().map(|device| device.lock().state).collect::<Vec<_>>();
    let up = DeviceState::Up;
    let lost = DeviceState::Lost;
    rig.set("mig-0", "1");
    eventually(|| states() == [up, lost, lost, up]);
    rig.clear("mig-0");
    eventually(|| states() == [up, lost, lost, lost] && number(&gpu, UTILIZATION) == Ok(0.35));
    assert_eq!(rig.workers().len(), 1);
}

fn gpm_gives_activity_where_there_is_any() {
    let rig = Rig::start(&[("gpus", "2"), ("gpm-0", "")]);
    let activity =
        |gpu| [SM_ACTIVITY, OCCUPANCY, TENSOR_ACTIVITY, DRAM_ACTIVITY].map(|field| number(&rig.gpu(gpu), field));
    eventually(|| activity(0) == [0.12, 0.13, 0.15, 0.2].map(Ok));
    assert_eq!(activity(1), [Err(Absence::Unsupported); 4]);
}
