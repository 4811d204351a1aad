//! NVIDIA's dcgm-exporter: its default metrics, and the ECC and throttling ones that sites turn on.

use crate::table::Source::*;
use crate::table::*;
use accelmon_exposition::{Label, label};

pub const DIALECT: Dialect = Dialect {
    summary: "Metrics as dcgm-exporter names them",
    metrics: METRICS,
    labels,
    host_label: Some("Hostname"),
    owner_labels: &[("job", "hpc_job"), ("namespace", "namespace"), ("pod", "pod"), ("container", "container")],
};

const METRICS: &[Metric] = &[
    whole("DCGM_FI_DEV_SM_CLOCK", "clock_core", MEGA),
    whole("DCGM_FI_DEV_MEM_CLOCK", "clock_memory", MEGA),
    whole("DCGM_FI_DEV_MEMORY_TEMP", "temperature_memory", 1.0),
    whole("DCGM_FI_DEV_GPU_TEMP", "temperature_edge temperature_junction", 1.0),
    exact("DCGM_FI_DEV_POWER_USAGE", "power", 1.0),
    exact("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", "power_limit", 1.0),
    whole("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "energy", 1e-3).counter(),
    whole("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "pcie_replays", 1.0).counter(),
    whole("DCGM_FI_DEV_GPU_UTIL", "utilization", PERCENT),
    whole("DCGM_FI_DEV_MEM_COPY_UTIL", "memory_activity", PERCENT),
    whole("DCGM_FI_DEV_ENC_UTIL", "engine_utilization_encoder", PERCENT),
    whole("DCGM_FI_DEV_DEC_UTIL", "engine_utilization_decoder", PERCENT),
    computed("DCGM_FI_DEV_XID_ERRORS", LastXid, 1.0),
    computed("DCGM_FI_DEV_FB_FREE", Remainder("memory_total memory_used memory_reserved"), MEBI)
        .rounded(Rounding::Down),
    whole("DCGM_FI_DEV_FB_USED", "memory_used", MEBI).rounded(Rounding::Down),
    whole("DCGM_FI_DEV_FB_RESERVED", "memory_reserved", MEBI).rounded(Rounding::Down),
    whole("DCGM_FI_DEV_FB_TOTAL", "memory_total", MEBI).rounded(Rounding::Down),
    // There too it is a rate that is typed as a counter.
    computed("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", Sum("fabric_traffic_rate_read fabric_traffic_rate_written"), MEBI)
        .counter(),
    whole("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "remapped_rows_uncorrected", 1.0).counter(),
    whole("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "remapped_rows_corrected", 1.0).counter(),
    whole("DCGM_FI_DEV_ROW_REMAP_FAILURE", "memory_repair_failed", 1.0),
    whole("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "ecc_errors_corrected", 1.0).counter(),
    whole("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "ecc_errors_uncorrected", 1.0).counter(),
    whole("DCGM_FI_DEV_POWER_VIOLATION", "throttle_time_power", 1e-9).counter(),
    whole("DCGM_FI_DEV_THERMAL_VIOLATION", "throttle_time_thermal", 1e-9).counter(),
    exact("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "utilization", 1.0),
    exact("DCGM_FI_PROF_SM_ACTIVE", "sm_activity", 1.0),
    exact("DCGM_FI_PROF_SM_OCCUPANCY", "occupancy", 1.0),
    exact("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "tensor_activity", 1.0),
    exact("DCGM_FI_PROF_DRAM_ACTIVE", "dram_activity", 1.0),
    whole("DCGM_FI_PROF_PCIE_TX_BYTES", "pcie_throughput_transmit", 1.0),
    whole("DCGM_FI_PROF_PCIE_RX_BYTES", "pcie_throughput_receive", 1.0),
];

/// A MIG instance goes by its card's number and UUID.
fn labels(&Place { device, card, card_number, .. }: &Place) -> Option<Vec<Label>> {
    let mut labels = vec![
        label("gpu", card_number.to_string()),
        label("UUID", &card.id),
        label(
            "pci_bus_id",
            card.pci_address.as_ref().map(|address| format!("{:0>16}", address.to_uppercase())).unwrap_or_default(),
        ),
        label("device", card.attribute("minor_number").map(|minor| format!("nvidia{minor}")).unwrap_or_default()),
        label("modelName", &card.model),
        label("DCGM_FI_DRIVER_VERSION", card.attribute("driver_version").unwrap_or_default()),
    ];
    if device.parent.is_some() {
        labels.push(label("GPU_I_PROFILE", device.model.rsplit_once("MIG ").map_or("", |(_, profile)| profile)));
        labels.push(label("GPU_I_ID", device.attribute("gpu_instance").map_or(device.index.to_string(), String::from)));
    }
    Some(labels)
}
