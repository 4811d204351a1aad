//! Activity from GPM, the performance counters that Hopper and later GPUs keep for monitoring.

use super::Gpu;
use super::call::{Call, Pace, absence};
use accelmon_core::Absence;
use accelmon_core::catalog::{DRAM_ACTIVITY, OCCUPANCY, SM_ACTIVITY, TENSOR_ACTIVITY};
use nvml_wrapper::enums::gpm::GpmMetricId::{AnyTensorUtil, DramBwUtil, SmOccupancy, SmUtil};
use nvml_wrapper::gpm::gpm_metrics_get;
use std::cell::RefCell;
use std::time::{Duration, Instant};

/// NVML asks for more than 100 ms between two samples.
const MIN_INTERVAL: Duration = Duration::from_millis(110);

/// Each reading is the mean since the one before.
pub fn calls(gpu: &Gpu) -> Vec<Call> {
    let fields = [SM_ACTIVITY, OCCUPANCY, TENSOR_ACTIVITY, DRAM_ACTIVITY];
    let last = RefCell::new(None);
    let call = Call::new(&fields, move |gpu, readings| {
        let earlier: Option<(Instant, _)> = last.take();
        if let Some((at, _)) = &earlier {
            std::thread::sleep(MIN_INTERVAL.saturating_sub(at.elapsed()));
        }
        let sample = gpu.gpm_sample().map_err(absence)?;
        let wanted = [SmUtil, SmOccupancy, AnyTensorUtil, DramBwUtil];
        let metrics = earlier.map(|(_, earlier)| gpm_metrics_get(gpu.nvml(), &earlier, &sample, &wanted));
        last.replace(Some((Instant::now(), sample)));
        for (field, metric) in fields.into_iter().zip(metrics.ok_or(Absence::Stale)?.map_err(absence)?) {
            let ratio = metric.map(|metric| metric.value / 100.0).map_err(absence);
            readings.number(field, ratio.and_then(|ratio| ratio.is_finite().then_some(ratio).ok_or(Absence::Error)));
        }
        Ok(())
    });
    gpu.gpm_support().unwrap_or(false).then(|| call.at(Pace::Slow)).into_iter().collect()
}
