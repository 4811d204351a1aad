//! One job: its clock, its devices' totals and its processes.

use super::report::{self, Heading, JobProcess, Report};
use super::saved::{SavedJob, SavedOwner, SavedProcess};
use super::totals::{self, DeviceTotals};
use crate::clock::WallClock;
use crate::node::Watch;
use crate::owners::Owner;
use crate::store::Device;
use crate::watch::{Retention, WatchSpec};
use crate::{DeviceIndex, Moment, Node, catalog};
use std::sync::Arc;
use std::time::Duration;

/// As many as RDC's client library holds.
const MAX_PROCESSES: usize = 64;
/// Samples are taken in every second; this leaves room for a slow disk to hold that up.
const BACKLOG: Retention = Retention::for_age(Duration::from_secs(10));

#[derive(Clone)]
pub(super) struct Job {
    pub id: String,
    /// Counts the jobs of this name, from 1.
    pub run: u32,
    pub owner: Option<u32>,
    pub running: bool,
    pub shown_as: Option<Owner>,
    /// The boot in which it started.
    pub boot_id: Option<String>,
    /// The process whose end is also the job's.
    pub ends_with: Option<u32>,
    period: Duration,
    started: f64,
    elapsed: Duration,
    /// The Unix time up to which `elapsed` counts.
    as_of: f64,
    totals: Vec<DeviceTotals>,
    processes: Vec<JobProcess>,
    more_processes: bool,
}

/// A job that this daemon is sampling for.
pub(super) struct RunningJob {
    pub job: Job,
    since: Moment,
    /// The node's revision when the job's devices were last looked for.
    revision: u64,
    _watch: Option<Watch>,
}

impl Job {
    pub fn new(id: String, owner: Option<u32>, period: Duration, device_ids: Vec<String>, now: Moment) -> Self {
        let started = WallClock::now().unix_seconds(now);
        let totals = device_ids.into_iter().map(DeviceTotals::new).collect();
        Self {
            id,
            run: 1,
            owner,
            running: true,
            shown_as: None,
            boot_id: None,
            ends_with: None,
            period,
            started,
            elapsed: Duration::ZERO,
            as_of: started,
            totals,
            processes: Vec::new(),
            more_processes: false,
        }
    }

    pub fn heading(&self) -> Heading {
        Heading {
            id: self.id.clone(),
            run: self.run,
            owner: self.owner,
            running: self.running,
            started: self.started,
            seconds: self.elapsed.as_secs_f64(),
            device_indexes: self.totals.iter().map(DeviceTotals::index).collect(),
        }
    }

    /// Whether a privileged user or an RDC client started it.
    pub fn is_trusted(&self) -> bool {
        self.shown_as.is_some() || self.owner.is_none()
    }

    pub fn holdings(&self) -> impl Iterator<Item = (String, Owner)> {
        self.totals.iter().filter_map(|totals| Some((totals.id.clone(), self.shown_as.clone()?)))
    }

    pub fn report(self, with_names: bool) -> Report {
        let devices: Vec<_> = self.totals.iter().map(|totals| totals.report(self.elapsed)).collect();
        let heading = self.heading();
        let summary = report::summarize(&devices);
        let mut processes = self.processes;
        // The names may have been saved while an earlier config allowed them.
        if !with_names {
            processes.iter_mut().for_each(|process| process.name = None);
        }
        Report { heading, summary, devices, processes, more_processes: self.more_processes }
    }

    fn note_process(&mut self, node: &Node, pid: u32, seen: f64) {
        if let Some(known) = self.processes.iter_mut().find(|process| process.pid == pid) {
            known.last_seen = known.last_seen.max(seen);
        } else if self.processes.len() < MAX_PROCESSES {
            self.processes.push(JobProcess { pid, name: node.process_name(pid), first_seen: seen, last_seen: seen });
        } else {
            self.more_processes = true;
        }
    }
}

impl RunningJob {
    /// Starts or resumes a job. The time since it was saved counts as run, and not as observed.
    pub fn new(mut job: Job, node: &Arc<Node>, now: Moment) -> Self {
        job.elapsed += now.since(WallClock::now().at_unix_seconds(job.as_of));
        let mut running = Self { job, since: now, revision: 0, _watch: None };
        running.find_devices(node, now);
        running
    }

    fn find_devices(&mut self, node: &Arc<Node>, now: Moment) {
        self.revision = node.revision();
        self.job
            .totals
            .iter_mut()
            .filter(|totals| totals.devices().is_none())
            .for_each(|totals| totals.attach(node, now));
        let devices = self.job.totals.iter().filter_map(DeviceTotals::devices).flatten().map(|device| device.index);
        let devices = Some(devices.collect());
        let fields = totals::gauge_fields();
        self._watch = Some(node.watch(WatchSpec { devices, fields, period: self.job.period, retention: BACKLOG }));
    }

    /// Whether it runs on this device, or on a partition of it.
    pub fn holds(&self, index: DeviceIndex) -> bool {
        self.job.totals.iter().filter_map(DeviceTotals::devices).flatten().any(|device| device.index == index)
    }

    pub fn catch_up(&mut self, node: &Arc<Node>, now: Moment) {
        if self.revision != node.revision() {
            self.find_devices(node, now);
        }
        let job = &mut self.job;
        let mut seen = Vec::new();
        for totals in &mut job.totals {
            totals.catch_up(job.period, now);
            seen.extend(totals.devices().and_then(|[device, _]| processes(device, self.since, now)));
        }
        for (at, pids) in seen {
            let at = WallClock::now().unix_seconds(at);
            pids.into_iter().for_each(|pid| job.note_process(node, pid, at));
        }
    }

    pub fn heading(&self, now: Moment) -> Heading {
        Heading { seconds: (self.job.elapsed + now.since(self.since)).as_secs_f64(), ..self.job.heading() }
    }

    /// The job as it would stand if it ended now.
    pub fn snapshot(&mut self, node: &Arc<Node>) -> Job {
        let now = node.clock().now();
        self.catch_up(node, now);
        let mut job = self.job.clone();
        job.totals.iter_mut().for_each(|totals| totals.close(job.period, now));
        job.elapsed += now.since(self.since);
        job.as_of = WallClock::now().unix_seconds(now);
        job
    }
}

/// A list from before the job began is ignored, since it may hold the previous job's processes.
fn processes(device: &Device, since: Moment, now: Moment) -> Option<(Moment, Vec<u32>)> {
    let data = device.lock();
    let at = data.latest(catalog::PROCESSES, now).ok().filter(|sample| sample.at >= since)?.at;
    Some((at, data.processes(now).ok()?.iter().map(|process| process.pid).collect()))
}

impl From<Job> for SavedJob {
    fn from(job: Job) -> Self {
        let save_owner = |Owner { job, user, partition, .. }| SavedOwner { job, user, partition };
        let save_process =
            |JobProcess { pid, name, first_seen, last_seen }| SavedProcess { pid, name, first_seen, last_seen };
        Self {
            id: job.id,
            run: job.run,
            owner: job.owner,
            running: job.running,
            shown_as: job.shown_as.map(save_owner),
            boot_id: job.boot_id,
            ends_with: job.ends_with,
            period: job.period,
            started: job.started,
            elapsed: job.elapsed,
            as_of: job.as_of,
            tallies: job.totals.into_iter().map(Into::into).collect(),
            processes: job.processes.into_iter().map(save_process).collect(),
            more_processes: job.more_processes,
        }
    }
}

impl From<SavedJob> for Job {
    fn from(saved: SavedJob) -> Self {
        let restore_owner = |SavedOwner { job, user, partition }| Owner { job, user, partition, ..Owner::default() };
        let restore_process =
            |SavedProcess { pid, name, first_seen, last_seen }| JobProcess { pid, name, first_seen, last_seen };
        Self {
            id: saved.id,
            run: saved.run,
            owner: saved.owner,
            running: saved.running,
            shown_as: saved.shown_as.map(restore_owner),
            boot_id: saved.boot_id,
            ends_with: saved.ends_with,
            period: saved.period,
            started: saved.started,
            elapsed: saved.elapsed,
            as_of: saved.as_of,
            totals: saved.tallies.into_iter().map(Into::into).collect(),
            processes: saved.processes.into_iter().map(restore_process).collect(),
            more_processes: saved.more_processes,
        }
    }
}
