//! One job: its clock, its devices' tallies and its processes. This is also what is saved.

use super::report::{self, Heading, JobProcess, Report};
use super::tally::{self, Tally};
use crate::clock::WallClock;
use crate::node::Watch;
use crate::owners::Owner;
use crate::store::Device;
use crate::watch::{Retention, WatchSpec};
use crate::{DeviceIndex, Moment, Node, catalog};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// As many as RDC's client library holds.
const MAX_PROCESSES: usize = 64;
/// Samples are taken in every second; this leaves room for a slow disk to hold that up.
const BACKLOG: Retention = Retention::for_age(Duration::from_secs(10));

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub id: String,
    pub owner: Option<u32>,
    pub running: bool,
    #[serde(default)]
    pub shown_as: Option<Owner>,
    period: Duration,
    started: f64,
    elapsed: Duration,
    /// The Unix time up to which `elapsed` counts.
    as_of: f64,
    tallies: Vec<Tally>,
    processes: Vec<JobProcess>,
    more_processes: bool,
}

/// A job that this daemon is sampling for.
pub(super) struct Running {
    pub job: Job,
    since: Moment,
    /// The node's, when its devices were last looked for.
    revision: u64,
    _watch: Option<Watch>,
}

impl Job {
    pub fn new(id: String, owner: Option<u32>, period: Duration, device_ids: Vec<String>, now: Moment) -> Self {
        let (started, tallies) = (WallClock::now().unix_seconds(now), device_ids.into_iter().map(Tally::new).collect());
        let (elapsed, processes) = Default::default();
        Self {
            id,
            owner,
            running: true,
            shown_as: None,
            period,
            started,
            elapsed,
            as_of: started,
            tallies,
            processes,
            more_processes: false,
        }
    }

    pub fn heading(&self) -> Heading {
        Heading {
            id: self.id.clone(),
            owner: self.owner,
            running: self.running,
            started: self.started,
            seconds: self.elapsed.as_secs_f64(),
            device_indexes: self.tallies.iter().map(Tally::index).collect(),
        }
    }

    pub fn holdings(&self) -> impl Iterator<Item = (String, Owner)> {
        self.tallies.iter().filter_map(|tally| Some((tally.id.clone(), self.shown_as.clone()?)))
    }

    pub fn report(self, with_names: bool) -> Report {
        let devices: Vec<_> = self.tallies.iter().map(|tally| tally.report(self.elapsed)).collect();
        let (heading, summary, mut processes) = (self.heading(), report::summarize(&devices), self.processes);
        // They may have been saved under an earlier config.
        processes.iter_mut().filter(|_| !with_names).for_each(|process| process.name = None);
        Report { heading, summary, devices, processes, more_processes: self.more_processes }
    }

    fn note_process(&mut self, node: &Node, pid: u32, seen: f64) {
        if let Some(known) = self.processes.iter_mut().find(|process| process.pid == pid) {
            known.last_seen = known.last_seen.max(seen);
        } else if self.processes.len() < MAX_PROCESSES {
            self.processes.push(JobProcess {
                pid,
                name: node.process_names(pid).name,
                first_seen: seen,
                last_seen: seen,
            });
        } else {
            self.more_processes = true;
        }
    }
}

impl Running {
    /// Starts or resumes a job. The time since it was saved counts as run, and not as observed.
    pub fn new(mut job: Job, node: &Arc<Node>, now: Moment) -> Self {
        job.elapsed += now.since(WallClock::now().at_unix_seconds(job.as_of));
        let mut running = Self { job, since: now, revision: 0, _watch: None };
        running.find_devices(node, now);
        running
    }

    fn find_devices(&mut self, node: &Arc<Node>, now: Moment) {
        self.revision = node.revision();
        self.job.tallies.iter_mut().filter(|tally| tally.devices().is_none()).for_each(|tally| tally.attach(node, now));
        let devices = self.job.tallies.iter().filter_map(Tally::devices).flatten().map(|device| device.index);
        let (devices, fields) = (Some(devices.collect()), tally::gauge_fields());
        self._watch = Some(node.watch(WatchSpec { devices, fields, period: self.job.period, retention: BACKLOG }));
    }

    /// Whether it runs on this device, or on a partition of it.
    pub fn holds(&self, index: DeviceIndex) -> bool {
        self.job.tallies.iter().filter_map(Tally::devices).flatten().any(|device| device.index == index)
    }

    pub fn catch_up(&mut self, node: &Arc<Node>, now: Moment) {
        if self.revision != node.revision() {
            self.find_devices(node, now);
        }
        let (job, mut seen) = (&mut self.job, Vec::new());
        for tally in &mut job.tallies {
            tally.catch_up(job.period, now);
            seen.extend(tally.devices().and_then(|[device, _]| processes(device, self.since, now)));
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
        let now = Moment::now();
        self.catch_up(node, now);
        let mut job = self.job.clone();
        job.tallies.iter_mut().for_each(|tally| tally.close(job.period, now));
        job.elapsed += now.since(self.since);
        job.as_of = WallClock::now().unix_seconds(now);
        job
    }
}

/// A list from before the job began may hold the previous job's processes.
fn processes(device: &Device, since: Moment, now: Moment) -> Option<(Moment, Vec<u32>)> {
    let data = device.lock();
    let at = data.latest(catalog::PROCESSES, now).ok().filter(|sample| sample.at >= since)?.at;
    Some((at, data.processes(now).ok()?.iter().map(|process| process.pid).collect()))
}
