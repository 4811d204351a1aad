//! Every hardware field, written once: its name, kind, unit, help and RDC id.
//!
//! A field's name is its constant in lower case; a family's members add `_` and their label.

use crate::field::{FieldId, FieldInfo, Kind};

macro_rules! catalog {
    ($($name:ident: $kind:ident $unit:literal $(rdc $rdc:literal)? $help:literal
        $(by $label:literal [$($member:literal $(rdc $member_rdc:literal)?),+])?;)+) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Row { $($name),+ }

        const ROWS: &[Spec] = &[$(Spec {
            name: stringify!($name),
            kind: Kind::$kind,
            unit: $unit,
            help: $help,
            rdc_id: catalog!(@option $($rdc)?),
            label: catalog!(@option $($label)?),
            members: &[$($(($member, catalog!(@option $($member_rdc)?))),+)?],
        }),+];

        $(catalog!(@constant $name $help $($label)?);)+
    };
    (@option) => { None };
    (@option $value:literal) => { Some($value) };
    (@constant $name:ident $help:literal) => {
        #[doc = $help]
        pub const $name: FieldId = first_id(Row::$name as usize);
    };
    (@constant $name:ident $help:literal $label:literal) => {
        #[doc = $help]
        pub const $name: Family = Family(Row::$name as usize);
    };
}

catalog! {
    UP: Gauge "" "1 while the device answers or is suspended, 0 while it is lost, unresponsive or unreachable.";

    TEMPERATURE: Gauge "celsius" "Temperature." by "sensor" [
        "edge" rdc 201, "junction", "memory" rdc 200, "hbm0", "hbm1", "hbm2", "hbm3",
        "vr_core", "vr_soc", "vr_memory", "soc", "skin"
    ];
    POWER: Gauge "watts" rdc 300 "Power drawn by the whole device.";
    RAIL_POWER: Gauge "watts" "Power drawn by one part of an APU." by "rail" ["core", "soc", "cpu"];
    POWER_LIMIT: Gauge "watts" "The power cap in force.";
    ENERGY: Counter "joules" "Energy used, by the hardware's own counter.";
    VOLTAGE: Gauge "volts" "Supply voltage." by "rail" ["core", "soc", "memory", "board"];
    CLOCK: Gauge "hertz" "Current clock." by "domain" ["core" rdc 100, "memory" rdc 101, "soc", "video"];
    CLOCK_MAX: Gauge "hertz" "Highest clock that the device offers." by "domain" ["core", "memory"];
    PERFORMANCE_LEVEL: Text "" "The driver's performance mode or state.";
    FAN_SPEED: Gauge "rpm" "Fan speed." by "fan" ["0", "1", "2", "3"];
    FAN_DUTY: Gauge "ratio" "Share of full speed that the fan is driven at." by "fan" ["0", "1", "2", "3"];

    UTILIZATION: Gauge "ratio" rdc 500 "Share of time that the compute engine was busy.";
    SM_ACTIVITY: Gauge "ratio" rdc 853 "Share of time that a multiprocessor had work, as the mean of all of them.";
    OCCUPANCY: Gauge "ratio" rdc 800 "Warps on a multiprocessor, as a share of the most that it can hold.";
    TENSOR_ACTIVITY: Gauge "ratio" rdc 804 "Share of time that the tensor units were busy.";
    DRAM_ACTIVITY: Gauge "ratio" "Share of the peak memory bandwidth in use.";
    MEMORY_ACTIVITY: Gauge "ratio" rdc 505 "Share of time that the memory controller was busy.";
    ENGINE_UTILIZATION: Gauge "ratio" "Share of time that one engine was busy." by "engine" [
        "encoder" rdc 503, "decoder" rdc 504, "video", "jpeg",
        "npu", "cube", "vector", "ai_cpu", "control_cpu"
    ];
    PROCESSES: Gauge "" "Processes that hold the device.";

    COUNTED_ACTIVITY: Gauge "ratio" "Share of cycles that a unit was busy." by "unit" ["engine" rdc 805, "vector" rdc 812];
    COUNTED_CYCLES: Gauge "per_second" "Clock cycles, summed over the dies." by "state" [
        "active" rdc 801, "elapsed" rdc 803
    ];
    COUNTED_WAVES: Gauge "per_second" rdc 802 "Waves sent to the compute units.";
    COUNTED_RESIDENT_WAVES: Gauge "" rdc 813 "Mean waves on a compute unit that has work.";
    COUNTED_MEMORY: Gauge "bytes_per_second" "Traffic of device memory." by "direction" [
        "read" rdc 806, "written" rdc 807
    ];
    COUNTED_OPERATIONS: Gauge "per_second" "Floating-point operations." by "precision" [
        "fp16" rdc 808, "fp32" rdc 809, "fp64" rdc 810
    ];
    COUNTED_LOAD: Gauge "ratio" "Floating-point operations, as a share of the peak." by "precision" [
        "fp16" rdc 815, "fp32" rdc 816, "fp64" rdc 817
    ];
    COUNTED_CACHE: Gauge "per_second" "Look-ups in the L2 cache." by "outcome" ["hits", "misses"];
    COUNTED_COMMANDS: Gauge "per_second" "One of the command processor's counters." by "event" [
        "cpc_cpc_stat_busy" rdc 818, "cpc_cpc_stat_idle" rdc 819, "cpc_cpc_stat_stall" rdc 820,
        "cpc_cpc_tciu_busy" rdc 821, "cpc_cpc_tciu_idle" rdc 822, "cpc_cpc_utcl2iu_busy" rdc 823,
        "cpc_cpc_utcl2iu_idle" rdc 824, "cpc_cpc_utcl2iu_stall" rdc 825, "cpc_me1_busy_for_packet_decode" rdc 826,
        "cpc_me1_dc0_spi_busy" rdc 827, "cpc_utcl1_stall_on_translation" rdc 828, "cpc_always_count" rdc 829,
        "cpc_adc_valid_chunk_not_avail" rdc 830, "cpc_adc_dispatch_alloc_done" rdc 831,
        "cpc_adc_valid_chunk_end" rdc 832, "cpc_sync_fifo_full_level" rdc 833, "cpc_sync_fifo_full" rdc 834,
        "cpc_gd_busy" rdc 835, "cpc_tg_send" rdc 836, "cpc_walk_next_chunk" rdc 837,
        "cpc_stalled_by_se0_spi" rdc 838, "cpc_stalled_by_se1_spi" rdc 839, "cpc_stalled_by_se2_spi" rdc 840,
        "cpc_stalled_by_se3_spi" rdc 841, "cpc_lte_all" rdc 842, "cpc_sync_wrreq_fifo_busy" rdc 843,
        "cpc_cane_busy" rdc 844, "cpc_cane_stall" rdc 845, "cpf_cmp_utcl1_stall_on_translation" rdc 846,
        "cpf_cpf_stat_busy" rdc 847, "cpf_cpf_stat_idle" rdc 848, "cpf_cpf_stat_stall" rdc 849,
        "cpf_cpf_tciu_busy" rdc 850, "cpf_cpf_tciu_idle" rdc 851, "cpf_cpf_tciu_stall" rdc 852
    ];

    MEMORY_USED: Gauge "bytes" rdc 501 "Device memory in use.";
    MEMORY_TOTAL: Gauge "bytes" rdc 502 "Device memory installed.";
    MEMORY_RESERVED: Gauge "bytes" "Device memory set aside by the driver and firmware.";
    MEMORY_BANDWIDTH_MAX: Gauge "bytes_per_second" rdc 506 "Peak bandwidth of device memory.";
    DDR_USED: Gauge "bytes" "DDR memory in use, on a device that also has HBM.";
    DDR_TOTAL: Gauge "bytes" "DDR memory installed, on a device that also has HBM.";
    GTT_USED: Gauge "bytes" "Host memory mapped for the device (GTT).";
    GTT_TOTAL: Gauge "bytes" "Host memory that the device may map (GTT).";

    THROTTLED: Gauge "" "1 while clocks are held down for this reason." by "reason" [
        "power", "thermal", "current", "hardware"
    ];
    THROTTLE_TIME: Counter "seconds" "Time spent with clocks held down." by "reason" [
        "power" rdc 3006, "thermal" rdc 3007, "hardware"
    ];

    PCIE_SPEED: Gauge "transfers_per_second" "Speed of each PCIe lane.";
    PCIE_SPEED_MAX: Gauge "transfers_per_second" "Highest speed of each PCIe lane.";
    PCIE_SPEED_ALLOWED: Gauge "transfers_per_second" "Highest speed that both the device and its slot allow.";
    PCIE_WIDTH: Gauge "lanes" "PCIe lanes in use.";
    PCIE_WIDTH_MAX: Gauge "lanes" "PCIe lanes that the device supports.";
    PCIE_WIDTH_ALLOWED: Gauge "lanes" "PCIe lanes that both the device and its slot allow.";
    PCIE_REPLAYS: Counter "" rdc 3001 "PCIe packets sent again after an error.";
    PCIE_RECOVERIES: Counter "" "Times that the PCIe link entered recovery.";
    PCIE_THROUGHPUT: Gauge "bytes_per_second" "PCIe traffic, as seen from the device." by "direction" [
        "transmit" rdc 400, "receive" rdc 401
    ];
    PCIE_BANDWIDTH: Gauge "bytes_per_second" rdc 402 "PCIe traffic in both directions together.";

    FABRIC_SPEED: Gauge "transfers_per_second" "Speed of each XGMI lane.";
    FABRIC_WIDTH: Gauge "lanes" "Lanes of each XGMI link, or of the narrowest HCCS link that is up.";
    FABRIC_UP: Gauge "" "1 while an XGMI, NVLink or HCCS link is up." by "link" [
        "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16", "17"
    ];
    FABRIC_READ: Counter "bytes" "Data read over an XGMI link." by "link" [
        "0" rdc 700, "1" rdc 701, "2" rdc 702, "3" rdc 703, "4" rdc 704, "5" rdc 705, "6" rdc 706, "7" rdc 707
    ];
    FABRIC_WRITTEN: Counter "bytes" "Data written over an XGMI link." by "link" [
        "0" rdc 708, "1" rdc 709, "2" rdc 710, "3" rdc 711, "4" rdc 712, "5" rdc 713, "6" rdc 714, "7" rdc 715
    ];
    FABRIC_TRAFFIC: Counter "bytes" "Data over all XGMI or NVLink links." by "direction" [
        "read" rdc 716, "written" rdc 717
    ];
    FABRIC_ERRORS: Counter "" "Errors on all NVLink or HCCS links." by "kind" [
        "crc", "retry", "recovery", "failed_recovery", "symbol", "integrity"
    ];
    FABRIC_HEALTHY: Gauge "" "1 while the driver holds every HCCS link to be healthy.";
    FABRIC_STATE: Gauge "" "Registration with the NVLink fabric: 1 not started, 2 in progress, 3 done, 4 failed.";
    FABRIC_HEALTH_MASK: Gauge "" "NVML's bits for the health of the NVLink fabric.";
    XGMI_SENT: Counter "" "What was sent to XGMI neighbour 0 or 1 since counting began." by "event" [
        "0_nops" rdc 1000, "0_requests" rdc 1001, "0_responses" rdc 1002, "0_beats" rdc 1003,
        "1_nops" rdc 1004, "1_requests" rdc 1005, "1_responses" rdc 1006, "1_beats" rdc 1007
    ];
    XGMI_THROUGHPUT: Gauge "bytes_per_second" "Data sent to an XGMI neighbour." by "link" [
        "0" rdc 1500, "1" rdc 1501, "2" rdc 1502, "3" rdc 1503, "4" rdc 1504, "5" rdc 1505
    ];
    NETWORK_UP: Gauge "" "1 while the device's own RoCE port reaches its network.";

    HEALTH_LEVEL: Gauge "" "The driver's verdict: 0 healthy, 1 minor alarm, 2 major alarm, 3 critical alarm.";
    RECOVERY_ACTION: Gauge "" "What NVIDIA's driver asks for: 0 nothing, 1 reset, 2 reboot, 3 drain peer traffic, \
        4 drain and reset, 5 recover the IMEX domain, 6 bus reset, 7 system reboot.";
    ACTIVE_FAULTS: Gauge "" "Error codes that the driver holds against the device now.";
    FAULT_CODES: Text "" "Those error codes in hexadecimal, with commas between them, or none.";
    KFD_EVENTS: Counter "" "Events received from AMD's compute driver.";

    ECC_ERRORS: Counter "" "ECC errors since the driver loaded." by "severity" [
        "corrected" rdc 600, "uncorrected" rdc 601, "deferred"
    ];
    ECC_CORRECTED: Counter "" "Corrected ECC errors in one block since the driver loaded." by "block" [
        "sdma" rdc 602, "gfx" rdc 604, "mmhub" rdc 606, "athub" rdc 608, "pcie_bif" rdc 610, "hdp" rdc 612,
        "xgmi_wafl" rdc 614, "df" rdc 616, "smn" rdc 618, "sem" rdc 620, "mp0" rdc 622, "mp1" rdc 624,
        "fuse" rdc 626, "umc" rdc 628, "mca" rdc 630, "vcn" rdc 632, "jpeg" rdc 634, "ih" rdc 636,
        "mpio" rdc 638, "dram", "sram"
    ];
    ECC_UNCORRECTED: Counter "" "Uncorrected ECC errors in one block since the driver loaded." by "block" [
        "sdma" rdc 603, "gfx" rdc 605, "mmhub" rdc 607, "athub" rdc 609, "pcie_bif" rdc 611, "hdp" rdc 613,
        "xgmi_wafl" rdc 615, "df" rdc 617, "smn" rdc 619, "sem" rdc 621, "mp0" rdc 623, "mp1" rdc 625,
        "fuse" rdc 627, "umc" rdc 629, "mca" rdc 631, "vcn" rdc 633, "jpeg" rdc 635, "ih" rdc 637,
        "mpio" rdc 639, "dram", "sram"
    ];
    ECC_LIFETIME_ERRORS: Counter "" "ECC errors in the device's life." by "severity" ["corrected", "uncorrected"];
    ECC_ENABLED: Gauge "" "1 while ECC is on.";
    ISOLATED_PAGES: Gauge "" "Memory pages that an NPU no longer uses." by "cause" ["corrected", "uncorrected"];
    BAD_PAGES: Gauge "" "Memory pages found faulty." by "state" [
        "retired" rdc 3002, "pending" rdc 3003, "unreservable"
    ];
    REMAPPED_ROWS: Gauge "" "Memory rows replaced by spares." by "cause" ["corrected", "uncorrected"];
    MEMORY_REPAIR: Gauge "" "1 while a row remap or page retirement is in this state." by "state" [
        "pending", "failed"
    ];
    MEMORY_UNREPAIRABLE: Gauge "" "1 once the memory has a fault that no spare can repair.";
    SRAM_THRESHOLD_EXCEEDED: Gauge "" "1 once SRAM has had more uncorrected errors than the vendor allows.";
    REPAIR_PENDING: Gauge "" "1 while a spare waits for a reset to replace a faulty unit." by "unit" ["channel", "tpc"];
    RAS_EVENTS: Counter "" "Error events in the device's whole XGMI hive since the driver loaded." by "kind" [
        "fatal", "poison_created", "poison_consumed"
    ];
}

pub const TEMPERATURE_EDGE: FieldId = TEMPERATURE.of("edge");
pub const TEMPERATURE_JUNCTION: FieldId = TEMPERATURE.of("junction");
pub const TEMPERATURE_MEMORY: FieldId = TEMPERATURE.of("memory");
pub const CLOCK_CORE: FieldId = CLOCK.of("core");
pub const CLOCK_MEMORY: FieldId = CLOCK.of("memory");

/// Hardware fields have the ids below this number; derived fields follow.
pub const HARDWARE_FIELDS: usize = first_id(ROWS.len()).index();

struct Spec {
    name: &'static str,
    kind: Kind,
    unit: &'static str,
    help: &'static str,
    rdc_id: Option<u32>,
    label: Option<&'static str>,
    members: &'static [(&'static str, Option<u32>)],
}

/// Fields that differ only in one label, such as the temperatures.
#[derive(Clone, Copy, Debug)]
pub struct Family(usize);

impl Family {
    /// The member with this label. In a constant, a wrong label fails the build.
    pub const fn of(self, label: &str) -> FieldId {
        self.member(label).expect("the family has no such member")
    }

    pub const fn member(self, label: &str) -> Option<FieldId> {
        let members = ROWS[self.0].members;
        let mut position = 0;
        while position < members.len() {
            if members[position].0.eq_ignore_ascii_case(label) {
                return self.nth(position);
            }
            position += 1;
        }
        None
    }

    pub const fn nth(self, position: usize) -> Option<FieldId> {
        if position < ROWS[self.0].members.len() { Some(FieldId(first_id(self.0).0 + position as u16)) } else { None }
    }

    /// Each member with its label.
    pub fn members(self) -> impl Iterator<Item = (&'static str, FieldId)> {
        let ids = (first_id(self.0).0..).map(FieldId);
        ROWS[self.0].members.iter().map(|member| member.0).zip(ids)
    }
}

const fn first_id(row: usize) -> FieldId {
    let mut earlier = 0;
    let mut id = 0;
    while earlier < row {
        id += if ROWS[earlier].label.is_some() { ROWS[earlier].members.len() } else { 1 };
        earlier += 1;
    }
    FieldId(id as u16)
}

/// The description of every hardware field, in id order.
pub fn hardware_fields() -> Vec<FieldInfo> {
    let mut fields = Vec::with_capacity(HARDWARE_FIELDS);
    for spec in ROWS {
        let family = spec.name.to_lowercase();
        let plain = FieldInfo {
            name: family.clone(),
            family,
            labels: Vec::new(),
            unit: spec.unit.into(),
            kind: spec.kind,
            scope: crate::field::FieldScope::Device,
            help: spec.help.into(),
            rdc_id: spec.rdc_id,
            plugin: None,
        };
        match spec.label {
            None => fields.push(plain),
            Some(label) => fields.extend(spec.members.iter().map(|&(member, rdc_id)| FieldInfo {
                name: format!("{}_{member}", plain.family),
                labels: vec![(label.into(), member.into())],
                rdc_id,
                ..plain.clone()
            })),
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn constants_point_at_their_descriptions() {
        let fields = hardware_fields();
        assert_eq!(fields.len(), HARDWARE_FIELDS);
        assert_eq!(fields[POWER.index()].name, "power");
        assert_eq!(fields[TEMPERATURE_JUNCTION.index()].name, "temperature_junction");
        assert_eq!(fields[ECC_UNCORRECTED.of("umc").index()].rdc_id, Some(629));
        assert_eq!(FAN_SPEED.nth(4), None);
    }

    #[test]
    fn names_and_rdc_ids_are_unique() {
        let fields = hardware_fields();
        let mut names = HashSet::new();
        let mut ids = HashSet::new();
        for field in &fields {
            assert!(names.insert(&field.name), "{}", field.name);
            assert!(field.rdc_id.is_none_or(|id| ids.insert(id)), "{}", field.name);
        }
    }
}
