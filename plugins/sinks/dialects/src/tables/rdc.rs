//! RDC's Prometheus exporter. It scales a few fields and cuts them to whole numbers, and leaves the rest in RDC's units.

use crate::table::Rounding::Down;
use crate::table::*;
use accelmon_exposition::{Label, label};

pub const DIALECT: Dialect = Dialect {
    summary: "Metrics as RDC's exporter names them",
    metrics: METRICS,
    labels,
    host_label: None,
    owner_labels: &[],
};

const METRICS: &[Metric] = &[
    whole("gpu_memory_usage", "memory_used", MEGA).rounded(Down),
    whole("gpu_memory_total", "memory_total", MEGA).rounded(Down),
    whole("power_usage", "power", 1.0).rounded(Down),
    whole("gpu_clock", "clock_core", MEGA).rounded(Down),
    whole("gpu_util", "utilization", PERCENT),
    whole("gpu_temp", "temperature_edge temperature_junction", 1.0).rounded(Down),
    // It counts these for 10 ms.
    whole("active_cycles", "counted_cycles_active", 100.0),
    whole("active_waves", "counted_waves", 100.0),
    exact("occupancy_percent", "occupancy", PERCENT),
    whole("mem_clock", "clock_memory", 1.0),
    whole("memory_temp", "temperature_memory", 1e-3),
    whole("pcie_tx", "pcie_throughput_transmit", 1.0),
    whole("pcie_rx", "pcie_throughput_receive", 1.0),
    whole("ecc_correct", "ecc_errors_corrected", 1.0),
    whole("ecc_uncorrect", "ecc_errors_uncorrected", 1.0),
    whole("occupancy_percent", "occupancy", PERCENT),
];

fn labels(place: &Place) -> Option<Vec<Label>> {
    place.device.parent.is_none().then(|| vec![label("gpu_index", place.card_number.to_string())])
}
