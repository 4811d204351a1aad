//! The node's jobs, in RDC's terms and units.

use super::fields::MEGABITS_PER_BYTE;
use super::status::RdcResult;
use super::{ClientKind, Rdc, proto, watches};
use accelmon_core::jobs::report::{JobProcess, Quantity, Usage};
use accelmon_core::jobs::{Actor, Heading, JobError, JobSpec};
use accelmon_core::owners::Owner;

/// RDC has no users: whoever may connect may manage every job.
const CLIENT: Actor = Actor { uid: None, privileged: true };
/// RDC's library copies the rows into an array of this length without checking.
const LIBRARY_ROWS: usize = 16;
const MIB_PER_BYTE: f64 = 1.0 / (1 << 20) as f64;

impl Rdc {
    pub(super) async fn start_job(&self, request: proto::NewJob) -> RdcResult<()> {
        let devices = Some(self.occupied_group(request.group_id)?);
        let shown_as = self.is_authenticated.then(|| Owner { job: Some(request.job_id.clone()), ..Owner::default() });
        let spec = JobSpec {
            id: request.job_id,
            devices,
            period: watches::period(request.update_freq),
            shown_as,
            ends_with: None,
        };
        Ok(self.host.with_jobs(|jobs| jobs.start(spec, CLIENT).map(drop)).await?)
    }

    pub(super) async fn stop_job(&self, id: String) -> RdcResult<()> {
        Ok(self.host.with_jobs(move |jobs| jobs.stop(&id, CLIENT).map(drop)).await?)
    }

    pub(super) async fn forget_job(&self, id: String) -> RdcResult<()> {
        match self.host.with_jobs(move |jobs| jobs.remove(&id, CLIENT).map(drop)).await {
            Err(JobError::Unknown(_)) => Ok(()),
            other => Ok(other?),
        }
    }

    pub(super) async fn forget_all_jobs(&self) -> RdcResult<()> {
        Ok(self.host.with_jobs(|jobs| jobs.remove_all(CLIENT).map(drop)).await?)
    }

    pub(super) async fn job_stats(&self, id: String, client: ClientKind) -> RdcResult<proto::JobStats> {
        let report = self.host.with_jobs(move |jobs| jobs.report(&id, None)).await?;
        let rdc_devices = self.rdc_devices();
        let rows = report.devices.iter().take(if client == ClientKind::Library { LIBRARY_ROWS } else { usize::MAX });
        let rows = rows.map(|row| {
            // A job from before a restart may have had the device under another index.
            let present = self.host.node.device_by_id(&row.id);
            let gpu_id = present.and_then(|device| rdc_devices.entity(device.index)).unwrap_or(u32::MAX);
            proto::GpuUsage { gpu_id, ..usage(&row.usage, &report.heading) }
        });
        let gpus: Vec<_> = rows.collect();
        Ok(proto::JobStats {
            status: 0,
            num_gpus: gpus.len() as u32,
            summary: Some(usage(&report.summary, &report.heading)),
            gpus,
            num_processes: report.processes.len() as u32,
            processes: report.processes.into_iter().map(process).collect(),
        })
    }
}

fn usage(usage: &Usage, job: &Heading) -> proto::GpuUsage {
    let spread = |quantity, scale: f64| {
        // RDC drops fractions. The nudge keeps 29%, which is 28.999... in binary, from becoming 28.
        let whole = |value: f64| (value * scale + 1e-6) as u64;
        let empty = proto::Spread { min_value: u64::MAX, ..Default::default() };
        Some(usage.statistics.get(&quantity).map_or(empty, |of| proto::Spread {
            max_value: whole(of.max),
            min_value: whole(of.min),
            average: whole(of.mean),
            standard_deviation: of.deviation * scale,
        }))
    };
    proto::GpuUsage {
        gpu_id: 0,
        start_time: job.started as u64,
        end_time: (job.started + job.seconds) as u64,
        energy_consumed: usage.energy.map_or(0, |energy| energy.joules as u64),
        power_usage: spread(Quantity::Power, 1.0),
        gpu_clock: spread(Quantity::ClockCore, 1e-6),
        gpu_utilization: spread(Quantity::Utilization, 100.0),
        max_gpu_memory_used: usage.peak_memory_bytes.unwrap_or(0),
        memory_utilization: spread(Quantity::MemoryUtilization, 100.0),
        ecc_correct: usage.ecc_corrected.unwrap_or(0),
        ecc_uncorrect: usage.ecc_uncorrected.unwrap_or(0),
        pcie_tx: spread(Quantity::PcieTransmit, MIB_PER_BYTE),
        pcie_rx: spread(Quantity::PcieReceive, MIB_PER_BYTE),
        memory_clock: spread(Quantity::ClockMemory, 1e-6),
        gpu_temperature: spread(Quantity::Temperature, 1.0),
        pcie_total: spread(Quantity::PcieTotal, MEGABITS_PER_BYTE),
    }
}

fn process(process: JobProcess) -> proto::JobProcess {
    let start_time = (process.first_seen * 1e6) as u64;
    let stop_time = (process.last_seen * 1e6) as u64;
    // rdci prints the name without escaping it, so it must not hold control characters.
    let process_name = accelmon_core::text::printable(&process.name.unwrap_or_default());
    proto::JobProcess { pid: process.pid, process_name, start_time, stop_time }
}
