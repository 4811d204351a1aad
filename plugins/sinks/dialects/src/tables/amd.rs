//! AMD's device-metrics-exporter, where everything is a gauge.

use crate::table::Source::*;
use crate::table::*;
use accelmon_exposition::{Label, label};

pub const DIALECT: Dialect = Dialect {
    summary: "Metrics as AMD's device-metrics-exporter names them",
    metrics: METRICS,
    labels,
    host_label: Some("hostname"),
    owner_labels: &[
        ("job", "job_id"),
        ("user", "job_user"),
        ("partition", "job_partition"),
        ("namespace", "namespace"),
        ("pod", "pod"),
        ("container", "container"),
    ],
};

const KIBI: f64 = 1024.0;
const GIGA: f64 = 1e9;

const METRICS: &[Metric] = &[
    computed("gpu_nodes_total", Cards, 1.0),
    computed("gpu_health", Healthy, 1.0),
    exact("gpu_prof_gui_util_percent", "counted_activity_engine", PERCENT),
    exact("gpu_prof_sm_active", "counted_activity_vector", PERCENT),
    exact("gpu_prof_occupancy_percent", "occupancy", PERCENT),
    exact("gpu_prof_tensor_active_percent", "tensor_activity", PERCENT),
    exact("gpu_prof_occupancy_per_active_cu", "counted_resident_waves", 1.0),
    exact("gpu_prof_simd_utilization", "sm_activity", 1.0),
    whole("gpu_edge_temperature", "temperature_edge", 1.0),
    whole("gpu_junction_temperature", "temperature_junction", 1.0),
    whole("gpu_memory_temperature", "temperature_memory", 1.0),
    whole("gpu_hbm_temperature", "temperature_hbm*", 1.0).with(&[("hbm_index", "*")]),
    whole("gpu_package_power", "power", 1.0),
    whole("gpu_average_package_power", "power", 1.0),
    whole("gpu_power_usage", "power", 1.0),
    whole("gpu_energy_consumed", "energy", 1e-6),
    whole("gpu_gfx_activity", "utilization", PERCENT),
    // For the whole device, so without `xcc_index`. The dashboards take its mean.
    whole("gpu_gfx_busy_instantaneous", "utilization", PERCENT),
    whole("gpu_umc_activity", "memory_activity", PERCENT),
    whole("gpu_total_vram", "memory_total", MEBI),
    whole("gpu_used_vram", "memory_used", MEBI),
    computed("gpu_free_vram", Remainder("memory_total memory_used memory_reserved"), MEBI),
    whole("gpu_total_gtt", "gtt_total", MEBI),
    whole("gpu_used_gtt", "gtt_used", MEBI),
    computed("gpu_free_gtt", Remainder("gtt_total gtt_used"), MEBI),
    whole("gpu_clock", "clock_core", MEGA).with(&[("clock_index", "0"), ("clock_type", "system")]),
    whole("gpu_clock", "clock_memory", MEGA).with(&[("clock_index", "8"), ("clock_type", "memory")]),
    whole("gpu_clock", "clock_video", MEGA).with(&[("clock_index", "9"), ("clock_type", "video")]),
    whole("gpu_clock", "clock_soc", MEGA).with(&[("clock_index", "9"), ("clock_type", "soc")]),
    exact("pcie_speed", "pcie_speed", GIGA),
    exact("pcie_max_speed", "pcie_speed_max", GIGA),
    whole("pcie_bandwidth", "pcie_bandwidth", MEGA / 8.0),
    whole("pcie_replay_count", "pcie_replays", 1.0),
    whole("pcie_recovery_count", "pcie_recoveries", 1.0),
    whole("gpu_xgmi_link_rx", "fabric_read_*", KIBI).with(&[("link_index", "*")]),
    whole("gpu_xgmi_link_tx", "fabric_written_*", KIBI).with(&[("link_index", "*")]),
    whole("gpu_prof_sm_active", "sm_activity", PERCENT),
    whole("gpu_prof_tensor_active_percent", "tensor_activity", PERCENT),
    whole("gpu_ecc_correct_total", "ecc_errors_corrected", 1.0),
    whole("gpu_ecc_uncorrect_total", "ecc_errors_uncorrected", 1.0),
    whole("gpu_ecc_deferred_total", "ecc_errors_deferred", 1.0),
    whole("gpu_ecc_correct_bif", "ecc_corrected_pcie_bif", 1.0),
    whole("gpu_ecc_uncorrect_bif", "ecc_uncorrected_pcie_bif", 1.0),
    whole("gpu_ecc_correct_*", "ecc_corrected_*", 1.0),
    whole("gpu_ecc_uncorrect_*", "ecc_uncorrected_*", 1.0),
];

fn labels(&Place { device, card, is_partitioned, .. }: &Place) -> Option<Vec<Label>> {
    let attribute = |name| card.attribute(name).unwrap_or_default();
    let partition = match device.attribute("partition") {
        Some(number) => number,
        None if is_partitioned || card.attribute("compute_partition").is_none() => "NA",
        None => "0",
    };
    Some(vec![
        label("gpu_id", device.index.to_string()),
        label("gpu_uuid", &device.id),
        label("gpu_partition_id", partition),
        label("gpu_compute_partition_type", attribute("compute_partition").to_lowercase()),
        label("gpu_memory_partition_type", attribute("memory_partition").to_lowercase()),
        // The dashboards choose their sensors by part number.
        label("card_model", card.attribute("part_number").unwrap_or(&card.model)),
        label("card_series", &card.model),
        label("card_vendor", &card.vendor),
        label("serial_number", attribute("serial")),
        label("driver_version", attribute("driver_version")),
        label("vbios_version", attribute("firmware_version")),
        label("deployment_mode", if attribute("virtual_function") == "true" { "vm_vf" } else { "baremetal" }),
    ])
}
