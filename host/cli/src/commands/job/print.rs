//! Jobs as people read them.

use crate::output::{self, quantity, time};
use accelmon_core::jobs::report::{DeviceReport, Usage};
use accelmon_core::jobs::{Heading, JobList, Report};
use accelmon_core::text::printable;
use accelmon_server::device_list::DeviceList;
use std::time::Duration;

/// A gap in the energy readings is mentioned only from this length. A shorter one is rounding at the job's two ends.
const NOTABLE_SECONDS: f64 = 0.05;

pub fn started(job: &Heading) {
    output::lines(&format!("job {} started on devices {}", printable(&job.id), devices(job)));
}

pub fn list(list: &JobList) {
    if list.jobs.is_empty() {
        return output::note("There are no jobs. `accelmon job start NAME` begins one.");
    }
    let row = |job: &Heading| {
        let owner = job.owner.map_or("rdc".into(), |uid| uid.to_string());
        vec![
            job.id.clone(),
            job.run.to_string(),
            state(job).into(),
            owner,
            time(job.started),
            span(job.seconds),
            devices(job),
        ]
    };
    output::table(&["JOB", "RUN", "STATE", "OWNER", "STARTED", "DURATION", "DEVICES"], list.jobs.iter().map(row));
    if list.forgotten > 0 {
        output::note(&format!("{} older jobs have made room for these.", list.forgotten));
    }
}

pub fn report(report: &Report, verbose: bool) {
    let job = &report.heading;
    let name = printable(&job.id);
    let began = time(job.started);
    let lasted = span(job.seconds);
    let simulated = if report.devices.iter().any(|device| device.simulated) { ", on simulated devices" } else { "" };
    let run = if job.run > 1 { format!(" (run {})", job.run) } else { String::new() };
    output::lines(&format!("job {name}{run}: {}, {lasted} from {began}{simulated}\n", state(job)));
    let rows = report.devices.iter().map(|device| totals(label(device), &device.usage, job));
    output::table(
        &["DEVICE", "ENERGY", "PEAK MEMORY", "ECC CORRECTED", "ECC UNCORRECTED", "UNOBSERVED"],
        rows.chain([totals("all".into(), &report.summary, job)]),
    );
    if report.devices.iter().any(|device| device.card.is_some()) {
        output::lines("* a partition: its energy, power, temperature, PCIe and ECC are the whole card's");
    }
    statistics("ALL DEVICES", &report.summary);
    if verbose {
        for device in &report.devices {
            statistics(&format!("DEVICE {}", label(device)), &device.usage);
        }
    }
    if !report.processes.is_empty() {
        let rows = report.processes.iter().map(|process| {
            let name = process.name.clone().unwrap_or("-".into());
            vec![process.pid.to_string(), name, time(process.first_seen), time(process.last_seen)]
        });
        output::lines("");
        output::table(&["PID", "NAME", "FIRST SEEN", "LAST SEEN"], rows);
    }
    if report.more_processes {
        output::lines("There were more processes than these.");
    }
}

fn totals(label: String, usage: &Usage, job: &Heading) -> Vec<String> {
    let energy = usage.energy.map(|energy| {
        let is_partial = job.seconds - energy.seconds >= NOTABLE_SECONDS;
        let over = if is_partial { format!(" over {}", span(energy.seconds)) } else { String::new() };
        format!("{}{over} ({})", quantity(energy.joules.round(), "joules"), energy.source)
    });
    let cells = [
        Some(label),
        energy,
        usage.peak_memory_bytes.map(|bytes| quantity(bytes as f64, "bytes")),
        usage.ecc_corrected.map(|count| count.to_string()),
        usage.ecc_uncorrected.map(|count| count.to_string()),
        Some(span(usage.unobserved_seconds)),
    ];
    cells.into_iter().map(|cell| cell.unwrap_or("-".into())).collect()
}

fn statistics(title: &str, usage: &Usage) {
    let rows = usage.statistics.iter().map(|(name, of)| {
        let figures = [of.min, of.mean, of.max, of.deviation].map(|value| quantity(value, name.unit()));
        [name.to_string()].into_iter().chain(figures).collect()
    });
    output::lines("");
    output::table(&[title, "MIN", "MEAN", "MAX", "DEVIATION"], rows);
}

fn label(device: &DeviceReport) -> String {
    format!("{}{}", device.index, if device.card.is_some() { "*" } else { "" })
}

fn state(job: &Heading) -> &'static str {
    if job.running { "running" } else { "finished" }
}

fn devices(job: &Heading) -> String {
    DeviceList(Some(job.device_indexes.clone())).to_string()
}

fn span(seconds: f64) -> String {
    if seconds < 60.0 {
        return format!("{seconds:.1}s");
    }
    humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
}
