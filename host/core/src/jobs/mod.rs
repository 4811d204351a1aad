//! Jobs: named stretches of time on some devices, and what those did meanwhile.
//!
//! Running jobs are in memory, and every job is in the state file. The table's lock is never held over I/O.

mod error;
mod finished;
mod job;
pub mod report;
mod saved;
mod totals;
mod updates;

pub use error::JobError;
pub use report::{Heading, Report};

use crate::owners::Owner;
use crate::state::{SavedState, StateTable, Urgency, WriteId};
use crate::watch::MIN_PERIOD;
use crate::{DeviceIndex, Node};
use anyhow::Context;
use finished::FinishedJobs;
use job::{Job, RunningJob};
use parking_lot::{Condvar, Mutex};
use saved::SavedJob;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const MAX_ID_BYTES: usize = 512;
/// For the readings at each end of a job. A hung device costs no more than this.
const READ_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobLimits {
    /// Unprivileged users may fill half, so that they cannot lock out the scheduler.
    pub running: usize,
    pub running_per_user: usize,
    /// Past this, the jobs that ended first are forgotten.
    pub finished: usize,
    pub finished_per_user: usize,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { running: 256, running_per_user: 16, finished: 1000, finished_per_user: 100 }
    }
}

/// Who asks for a change.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    /// `None` for an RDC client.
    pub uid: Option<u32>,
    /// May change anyone's job, and has no quota.
    pub privileged: bool,
}

#[derive(Clone, Debug)]
pub struct JobSpec {
    pub id: String,
    /// `None` for every physical device.
    pub devices: Option<Vec<DeviceIndex>>,
    /// A job is never sampled less often than the node.
    pub period: Duration,
    /// How it shows among its devices' owners. Only for a trusted caller, since others could forge labels.
    pub shown_as: Option<Owner>,
    /// A process whose end is also the job's.
    pub ends_with: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobList {
    /// In the order of their starts.
    pub jobs: Vec<Heading>,
    /// Finished jobs that gave way to newer ones since the daemon started.
    pub forgotten: usize,
}

pub struct Jobs {
    node: Arc<Node>,
    saved: Arc<SavedState>,
    boot_id: String,
    pub limits: Mutex<JobLimits>,
    table: Mutex<JobTable>,
    /// Wakes the thread that keeps running jobs up to date.
    changed: Condvar,
}

#[derive(Default)]
struct JobTable {
    running: BTreeMap<String, RunningJob>,
    finished: FinishedJobs,
    forgotten: usize,
    closed: bool,
}

impl Jobs {
    /// Resumes the jobs that were running. [`Jobs::close`] must follow.
    pub fn open(
        node: Arc<Node>,
        saved: Arc<SavedState>,
        boot_id: String,
        limits: JobLimits,
    ) -> anyhow::Result<Arc<Self>> {
        let resumed = saved.load::<SavedJob>(StateTable::RunningJobs)?;
        let table = Mutex::new(JobTable { finished: FinishedJobs::load(&saved)?, ..JobTable::default() });
        let jobs = Arc::new(Self { node, saved, boot_id, limits: Mutex::new(limits), table, changed: Condvar::new() });
        let mut table = jobs.table.lock();
        for job in resumed.into_iter().map(Job::from) {
            // After a reboot, a scheduler's jobs are resumed, since it will stop them. Nobody would stop the others.
            let has_rebooted = job.boot_id.as_ref().is_some_and(|boot_id| *boot_id != jobs.boot_id);
            if has_rebooted && (job.ends_with.is_some() || !job.is_trusted()) {
                jobs.finish(&mut table, job);
            } else {
                table.running.insert(job.id.clone(), RunningJob::new(job, &jobs.node, jobs.node.clock().now()));
            }
        }
        jobs.show_owners(&table);
        drop(table);
        let updater = jobs.clone();
        std::thread::Builder::new().name("jobs".into()).spawn(move || updater.keep_up_to_date())?;
        Ok(jobs)
    }

    /// Saves the running jobs for the next start, and stops keeping them.
    pub fn close(&self) {
        let mut table = self.table.lock();
        self.save_running(&mut table);
        table.closed = true;
        self.changed.notify_all();
    }

    /// Starts a job, as a further run if a finished one has its name. It is on disk before this returns.
    pub fn start(&self, spec: JobSpec, actor: Actor) -> Result<Heading, JobError> {
        check_length(&spec.id)?;
        spec.shown_as.iter().flat_map(Owner::facts).try_for_each(|(_, fact)| check_length(fact))?;
        let device_ids = self.device_ids(spec.devices.as_deref())?;
        let period = spec.period.min(self.node.settings().period).max(MIN_PERIOD);
        let mut table = self.table.lock();
        self.free_name(&mut table, &spec, actor)?;
        self.check_room(&table, actor)?;
        let now = self.node.clock().now();
        let mut job = Job::new(spec.id.clone(), actor.uid, period, device_ids, now);
        job.run = table.finished.latest(&spec.id).map_or(1, |earlier| earlier.heading.run.saturating_add(1));
        let is_scheduled = spec.is_scheduled();
        job.shown_as = spec.shown_as;
        job.boot_id = Some(self.boot_id.clone());
        job.ends_with = spec.ends_with;
        let running = RunningJob::new(job, &self.node, now);
        let record = SavedJob::from(running.job.clone());
        let write_id =
            self.saved.write(Urgency::Now, |changes| changes.put(StateTable::RunningJobs, &spec.id, &record));
        let heading = running.heading(now);
        table.running.insert(spec.id, running);
        self.show_owners(&table);
        drop(table);
        self.changed.notify_all();
        self.node.refresh(false, READ_TIMEOUT);
        if let Err(error) = self.saved.wait(write_id) {
            // A scheduler runs its job all the same, and stops it afterwards.
            if is_scheduled {
                return Err(error.context("the job has started, but that is not saved yet").into());
            }
            // Any other caller takes the error to mean that the job has not started, so the job is taken back.
            let mut table = self.table.lock();
            if table.running.get(&heading.id).is_some_and(|running| running.job.heading().started == heading.started) {
                table.running.remove(&heading.id);
                self.saved.write(Urgency::Now, |changes| changes.remove(StateTable::RunningJobs, &heading.id));
                self.show_owners(&table);
            }
            return Err(error.context("the job cannot be saved, and so has not started").into());
        }
        Ok(heading)
    }

    /// The report is on disk before this returns.
    pub fn stop(&self, id: &str, actor: Actor) -> Result<Report, JobError> {
        check_length(id)?;
        self.node.refresh(false, READ_TIMEOUT);
        let mut table = self.table.lock();
        table.check_owner(id, actor)?;
        let running = table.running.get_mut(id).ok_or_else(|| JobError::Stopped(id.into()))?;
        let mut job = running.snapshot(&self.node);
        job.running = false;
        let write_id = self.finish(&mut table, job.clone());
        drop(table);
        self.saved.wait(write_id).context("the job has stopped, but its report is not saved yet")?;
        Ok(self.report_on(job))
    }

    /// Without a `run`, the latest of that name. A finished job's report may wait for the disk.
    pub fn report(&self, id: &str, run: Option<u32>) -> Result<Report, JobError> {
        check_length(id)?;
        let is_meant = |other: u32| run.is_none_or(|run| run == other);
        let unknown = || run.map_or(JobError::Unknown(id.into()), |run| JobError::UnknownRun(id.into(), run));
        let mut table = self.table.lock();
        if let Some(running) = table.running.get_mut(id).filter(|running| is_meant(running.job.run)) {
            return Ok(self.report_on(running.snapshot(&self.node)));
        }
        let found = table.finished.shown().rfind(|(_, entry)| entry.heading.id == id && is_meant(entry.heading.run));
        let sequence = found.map(|(sequence, _)| sequence).ok_or_else(unknown)?;
        drop(table);
        let record =
            self.saved.get::<SavedJob>(StateTable::FinishedJobs, &sequence).context("cannot read the report")?;
        Ok(self.report_on(record.ok_or_else(unknown)?.into()))
    }

    /// Every job that ends from now on has a higher number in [`Jobs::finished_after`].
    pub fn last_finished(&self) -> u64 {
        self.table.lock().finished.last_sequence
    }

    /// For a sink: finished jobs with their numbers, in the order of their ends, even if they have been removed since.
    pub fn finished_after(&self, number: u64, most: usize) -> Vec<(u64, Report)> {
        let table = self.table.lock();
        let undelivered = table.finished.undelivered_after(number).take(most);
        undelivered.map(|(number, job)| (number, self.report_on(job.clone()))).collect()
    }

    /// Lets go of what was held only for sinks that have now had it.
    pub fn release_delivered(&self) {
        let mut table = self.table.lock();
        self.saved.write(Urgency::Soon, |changes| {
            table.finished.release_delivered(self.saved.last_job_sent_to_all(), changes)
        });
    }

    pub fn list(&self) -> JobList {
        let table = self.table.lock();
        let now = self.node.clock().now();
        let mut jobs: Vec<Heading> = table.finished.shown().map(|(_, entry)| entry.heading.clone()).collect();
        jobs.extend(table.running.values().map(|running| running.heading(now)));
        jobs.sort_by(|a, b| a.started.total_cmp(&b.started));
        JobList { jobs, forgotten: table.forgotten }
    }

    /// Forgets the actor's runs of this name, running or not, and returns their number.
    pub fn remove(&self, id: &str, actor: Actor) -> Result<usize, JobError> {
        check_length(id)?;
        let (removed, write_id) = self.remove_where(|heading| heading.id == id && actor.may_change(heading.owner));
        if removed == 0 {
            self.table.lock().check_owner(id, actor)?;
        }
        self.saved.wait(write_id).context("the job is removed, but that is not saved yet")?;
        Ok(removed)
    }

    /// Forgets every job that the actor may change, and returns their number.
    pub fn remove_all(&self, actor: Actor) -> Result<usize, JobError> {
        let (removed, write_id) = self.remove_where(|heading| actor.may_change(heading.owner));
        self.saved.wait(write_id).context("the jobs are removed, but that is not saved yet")?;
        Ok(removed)
    }

    /// The jobs that make a device busy, by running on it or on its partitions.
    ///
    /// Anyone can start a job and leave it, so an unprivileged user's counts only while its `job run` lives.
    pub fn running_on(&self, device: DeviceIndex) -> Vec<String> {
        let mut table = self.table.lock();
        self.end_orphans(&mut table);
        let counts = |running: &&RunningJob| running.job.is_trusted() || running.job.ends_with.is_some();
        let holding = table.running.values().filter(counts).filter(|running| running.holds(device));
        holding.map(|running| running.job.id.clone()).collect()
    }

    /// Moves a job among the finished ones, of which the oldest may have to make room.
    fn finish(&self, table: &mut JobTable, mut job: Job) -> WriteId {
        let limits = *self.limits.lock();
        let limited_user = job.owner.filter(|_| !job.is_trusted());
        job.running = false;
        table.running.remove(&job.id);
        self.show_owners(table);
        self.saved.write(Urgency::Now, |changes| {
            changes.remove(StateTable::RunningJobs, &job.id);
            table.finished.add(job, changes);
            if limited_user.is_some() {
                let is_own = |heading: &Heading| heading.owner == limited_user;
                table.forgotten += table.finished.remove(is_own, limits.finished_per_user, changes);
            }
            table.forgotten += table.finished.remove(|_| true, limits.finished, changes);
            table.finished.release_delivered(self.saved.last_job_sent_to_all(), changes);
        })
    }

    fn remove_where(&self, is_meant: impl Fn(&Heading) -> bool) -> (usize, WriteId) {
        let table = &mut *self.table.lock();
        let mut removed = 0;
        let write_id = self.saved.write(Urgency::Now, |changes| {
            for (id, mut running) in table.running.extract_if(.., |_, running| is_meant(&running.job.heading())) {
                changes.remove(StateTable::RunningJobs, &id);
                // It ends first, so that the sinks get its report.
                let mut job = running.snapshot(&self.node);
                job.running = false;
                table.finished.add(job, changes);
            }
            removed = table.finished.remove(&is_meant, 0, changes);
            table.finished.release_delivered(self.saved.last_job_sent_to_all(), changes);
        });
        self.show_owners(table);
        (removed, write_id)
    }

    /// Refuses a name that the actor cannot have.
    fn free_name(&self, table: &mut JobTable, spec: &JobSpec, actor: Actor) -> Result<(), JobError> {
        self.end_orphans(table);
        match table.running.get_mut(&spec.id) {
            // A scheduler's job ends a user's job of its name. Otherwise any user could take the names of the next jobs,
            // and those would have no reports.
            Some(running) if spec.is_scheduled() && running.job.shown_as.is_none() => {
                let job = running.snapshot(&self.node);
                self.finish(table, job);
            }
            Some(_) => return Err(JobError::Running(spec.id.clone())),
            // A name finds its latest run, so a user could otherwise hide a scheduler's report behind their own.
            None if !actor.privileged && table.finished.latest(&spec.id).is_some_and(|entry| entry.is_trusted) => {
                return Err(JobError::NotYours(spec.id.clone()));
            }
            None => {}
        }
        Ok(())
    }

    fn show_owners(&self, table: &JobTable) {
        let held = table.running.values().flat_map(|running| running.job.holdings()).collect();
        self.node.holdings.lock().jobs = held;
    }

    fn device_ids(&self, named: Option<&[DeviceIndex]>) -> Result<Vec<String>, JobError> {
        let indexes = self.node.choose_devices(named).map_err(|error| JobError::Invalid(error.to_string()))?;
        if indexes.is_empty() {
            return Err(JobError::Invalid("a job needs a device, and there is none; see `accelmon doctor`".into()));
        }
        Ok(indexes.into_iter().filter_map(|index| Some(self.node.device(index)?.identity().id.clone())).collect())
    }

    fn check_room(&self, table: &JobTable, actor: Actor) -> Result<(), JobError> {
        let own = table.running.values().filter(|running| running.job.owner == actor.uid).count();
        let limits = *self.limits.lock();
        match table.running.len() {
            all if all >= limits.running => Err(JobError::TooMany(all, "the node")),
            _ if actor.privileged => Ok(()),
            all if all >= limits.running / 2 => Err(JobError::TooMany(all, "unprivileged users")),
            _ if own >= limits.running_per_user => Err(JobError::TooMany(own, "one user")),
            _ => Ok(()),
        }
    }

    fn report_on(&self, job: Job) -> Report {
        job.report(self.node.settings().process_names_from.is_some())
    }
}

impl JobSpec {
    fn is_scheduled(&self) -> bool {
        self.shown_as.as_ref().is_some_and(|owner| owner.user.is_some())
    }
}

impl JobTable {
    /// Refuses a name that no job has, or whose latest run is someone else's.
    fn check_owner(&self, id: &str, actor: Actor) -> Result<(), JobError> {
        let running = self.running.get(id).map(|running| running.job.owner);
        match running.or_else(|| Some(self.finished.latest(id)?.heading.owner)) {
            None => Err(JobError::Unknown(id.into())),
            Some(owner) if !actor.may_change(owner) => Err(JobError::NotYours(id.into())),
            Some(_) => Ok(()),
        }
    }
}

impl Actor {
    fn may_change(self, owner: Option<u32>) -> bool {
        self.privileged || owner == self.uid
    }
}

fn check_length(id: &str) -> Result<(), JobError> {
    let refusal = || JobError::Invalid(format!("a job's name may have {MAX_ID_BYTES} bytes, not {}", id.len()));
    if id.len() <= MAX_ID_BYTES { Ok(()) } else { Err(refusal()) }
}
