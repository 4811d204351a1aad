//! Huawei's npu-exporter, where everything is a gauge.

use crate::table::Source::*;
use crate::table::*;
use accelmon_exposition::{Label, label};
use accelmon_sdk::Device;

pub const DIALECT: Dialect = Dialect {
    summary: "Metrics as npu-exporter names them",
    metrics: METRICS,
    labels,
    host_label: None,
    owner_labels: &[("namespace", "namespace"), ("pod", "pod_name"), ("container", "container_name")],
};

const METRICS: &[Metric] = &[
    computed("machine_npu_nums", Cards, 1.0),
    computed("npu_chip_info_health_status", Healthy, 1.0),
    whole("npu_chip_info_utilization", "utilization", PERCENT),
    whole("npu_chip_info_overall_utilization", "engine_utilization_npu", PERCENT),
    whole("npu_chip_info_cube_utilization", "engine_utilization_cube", PERCENT),
    whole("npu_chip_info_vector_utilization", "engine_utilization_vector", PERCENT),
    whole("npu_chip_info_network_status", "network_up", 1.0),
    whole("npu_chip_info_temperature", "temperature_edge temperature_junction", 1.0),
    exact("npu_chip_info_power", "power", 1.0),
    exact("npu_chip_info_voltage", "voltage_core", 1.0),
    whole("npu_chip_info_aicore_current_freq", "clock_core", MEGA),
    whole("npu_chip_info_used_memory", "ddr_used", MEBI),
    whole("npu_chip_info_used_memory", "memory_used", MEBI).only(|device| !has_hbm(device)),
    whole("npu_chip_info_total_memory", "ddr_total", MEBI),
    whole("npu_chip_info_total_memory", "memory_total", MEBI).only(|device| !has_hbm(device)),
    whole("npu_chip_info_hbm_used_memory", "memory_used", MEBI).only(has_hbm),
    whole("npu_chip_info_hbm_total_memory", "memory_total", MEBI).only(has_hbm),
    computed("npu_chip_info_hbm_utilization", Share("memory_used memory_total"), PERCENT).only(has_hbm),
    whole("npu_chip_info_hbm_temperature", "temperature_memory", 1.0).only(has_hbm),
    whole("npu_chip_info_hbm_bandwidth_utilization", "memory_activity", PERCENT).only(has_hbm),
    whole("npu_chip_info_hbm_ecc_single_bit_error_cnt", "ecc_errors_corrected", 1.0).only(has_hbm),
    whole("npu_chip_info_hbm_ecc_double_bit_error_cnt", "ecc_errors_uncorrected", 1.0).only(has_hbm),
    whole("npu_chip_info_process_info_num", "processes", 1.0),
];

fn has_hbm(device: &Device) -> bool {
    device.attribute("memory_kind") != Some("ddr")
}

fn labels(&Place { device, card_number, .. }: &Place) -> Option<Vec<Label>> {
    let labels = vec![
        label("id", device.attribute("physical_id").map_or(card_number.to_string(), String::from)),
        label("model_name", device.attribute("chip_name").unwrap_or(&device.model)),
        label("vdie_id", &device.id),
        label("pcie_bus_info", device.pci_address.as_deref().unwrap_or_default().to_uppercase()),
    ];
    device.parent.is_none().then_some(labels)
}
