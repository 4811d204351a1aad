//! Jobs: named stretches of time on some devices, and what those did meanwhile.
//!
//! Running jobs are in memory, and every job is in the state file. Any method may wait for the disk.

mod energy;
mod error;
mod job;
mod keeper;
pub mod report;
mod statistics;
mod tally;

pub use error::JobError;
pub use report::{Heading, Report};

use crate::owners::Owner;
use crate::state::{SavedJob, SavedState};
use crate::watch::MIN_PERIOD;
use crate::{DeviceIndex, Moment, Node};
use anyhow::Context;
use job::{Job, Running};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const MAX_ID_BYTES: usize = 512;
/// For the readings at each end of a job. A hung device costs no more than this.
const READ_PATIENCE: Duration = Duration::from_millis(500);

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
    pub limits: Mutex<JobLimits>,
    table: Mutex<Table>,
    /// Wakes the keeper.
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    running: BTreeMap<String, Running>,
    forgotten: usize,
    closed: bool,
}

impl Jobs {
    /// Resumes the jobs that were running. [`Jobs::close`] must follow.
    pub fn open(node: Arc<Node>, saved: Arc<SavedState>, limits: JobLimits) -> anyhow::Result<Arc<Self>> {
        let mut table = Table::default();
        for record in saved.running_jobs()? {
            match serde_json::from_str::<Job>(&record) {
                Ok(job) => drop(table.running.insert(job.id.clone(), Running::new(job, &node, Moment::now()))),
                Err(error) => tracing::error!("a saved job cannot be resumed: {error}"),
            }
        }
        let jobs = Arc::new(Self {
            node,
            saved,
            limits: Mutex::new(limits),
            table: Mutex::new(table),
            changed: Condvar::new(),
        });
        jobs.publish(&jobs.table.lock());
        let keeper = jobs.clone();
        std::thread::Builder::new().name("jobs".into()).spawn(move || keeper.keep())?;
        Ok(jobs)
    }

    /// Saves the running jobs for the next start, and stops keeping them.
    pub fn close(&self) {
        let mut table = self.table.lock();
        if let Err(error) = self.save_running(&mut table) {
            tracing::error!("cannot save the running jobs: {error:#}");
        }
        table.closed = true;
        self.changed.notify_all();
    }

    /// Starts a job, in place of any finished one of that name. It is saved before this returns.
    pub fn start(&self, spec: JobSpec, actor: Actor) -> Result<Heading, JobError> {
        check_length(&spec.id)?;
        spec.shown_as.iter().flat_map(Owner::facts).try_for_each(|(_, fact)| check_length(fact))?;
        let device_ids = self.device_ids(spec.devices.as_deref())?;
        let period = spec.period.min(self.node.settings().period).max(MIN_PERIOD);
        let is_scheduled = spec.shown_as.as_ref().is_some_and(|owner| owner.user.is_some());
        let heading = {
            let mut table = self.table.lock();
            // Otherwise any user could take the names of a scheduler's next jobs, and rob those of their reports.
            let gives_way = |running: &Running| is_scheduled && running.job.shown_as.is_none();
            if table.running.get(&spec.id).is_some_and(|running| !gives_way(running)) {
                return Err(JobError::Running(spec.id));
            }
            self.check_owner(&spec.id, actor)?;
            self.check_room(&table, actor)?;
            let now = Moment::now();
            let mut job = Job::new(spec.id.clone(), actor.uid, period, device_ids, now);
            job.shown_as = spec.shown_as;
            let running = Running::new(job, &self.node, now);
            self.save(std::slice::from_ref(&running.job))?;
            let heading = running.heading(now);
            table.running.insert(spec.id, running);
            self.publish(&table);
            heading
        };
        self.changed.notify_all();
        self.node.refresh(false, READ_PATIENCE);
        Ok(heading)
    }

    pub fn stop(&self, id: &str, actor: Actor) -> Result<Report, JobError> {
        self.node.refresh(false, READ_PATIENCE);
        let mut table = self.table.lock();
        let known = self.check_owner(id, actor)?;
        let Some(running) = table.running.get_mut(id) else {
            return Err(if known { JobError::Stopped(id.into()) } else { JobError::Unknown(id.into()) });
        };
        let mut job = running.snapshot(&self.node);
        job.running = false;
        self.save(std::slice::from_ref(&job))?;
        table.running.remove(id);
        self.publish(&table);
        let limits = *self.limits.lock();
        if !actor.privileged {
            table.forgotten += self.saved.forget_old_jobs(actor.uid, limits.finished_per_user)?;
        }
        table.forgotten += self.saved.forget_old_jobs(None, limits.finished)?;
        Ok(self.report_on(job))
    }

    pub fn report(&self, id: &str) -> Result<Report, JobError> {
        check_length(id)?;
        let mut table = self.table.lock();
        if let Some(running) = table.running.get_mut(id) {
            return Ok(self.report_on(running.snapshot(&self.node)));
        }
        let record = self.saved.job_record(id)?.ok_or_else(|| JobError::Unknown(id.into()))?;
        Ok(self.report_on(serde_json::from_str(&record).context("the job's record is damaged")?))
    }

    /// Every job that ends from now on has a higher number in [`Jobs::finished_after`].
    pub fn last_finished(&self) -> anyhow::Result<u64> {
        self.saved.last_job_sequence()
    }

    /// Finished jobs with their numbers, in the order of their ends.
    pub fn finished_after(&self, number: u64, most: usize) -> anyhow::Result<Vec<(u64, Report)>> {
        let records = self.saved.jobs_finished_after(number, most)?.into_iter();
        // A damaged record must not hold up those after it.
        Ok(records
            .filter_map(|(number, record)| Some((number, self.report_on(serde_json::from_str(&record).ok()?))))
            .collect())
    }

    pub fn list(&self) -> Result<JobList, JobError> {
        let (table, now) = (self.table.lock(), Moment::now());
        let finished = self.saved.finished_job_headings()?;
        let mut jobs: Vec<Heading> = finished.iter().filter_map(|heading| serde_json::from_str(heading).ok()).collect();
        jobs.extend(table.running.values().map(|running| running.heading(now)));
        jobs.sort_by(|a, b| a.started.total_cmp(&b.started));
        Ok(JobList { jobs, forgotten: table.forgotten })
    }

    /// Forgets a job, running or not.
    pub fn remove(&self, id: &str, actor: Actor) -> Result<(), JobError> {
        let mut table = self.table.lock();
        if !self.check_owner(id, actor)? {
            return Err(JobError::Unknown(id.into()));
        }
        self.saved.remove_job(id)?;
        table.running.remove(id);
        self.publish(&table);
        Ok(())
    }

    /// Forgets every job that the actor may change, and returns their number.
    pub fn remove_all(&self, actor: Actor) -> Result<usize, JobError> {
        let mut table = self.table.lock();
        let removed = self.saved.remove_jobs(actor.uid.filter(|_| !actor.privileged))?;
        table.running.retain(|_, running| !actor.may_change(running.job.owner));
        self.publish(&table);
        Ok(removed)
    }

    /// The jobs that are running on a device, or on its partitions.
    pub fn running_on(&self, device: DeviceIndex) -> Vec<String> {
        self.table
            .lock()
            .running
            .iter()
            .filter(|(_, running)| running.holds(device))
            .map(|(id, _)| id.clone())
            .collect()
    }

    fn publish(&self, table: &Table) {
        self.node.holdings.lock().jobs = table.running.values().flat_map(|running| running.job.holdings()).collect();
    }

    fn device_ids(&self, named: Option<&[DeviceIndex]>) -> Result<Vec<String>, JobError> {
        let indexes = self.node.choose_devices(named).map_err(|error| JobError::Invalid(error.to_string()))?;
        if indexes.is_empty() {
            return Err(JobError::Invalid("a job needs a device, and there is none; see `accelmon doctor`".into()));
        }
        Ok(indexes.into_iter().filter_map(|index| Some(self.node.device(index)?.identity().id.clone())).collect())
    }

    /// Refuses someone else's job, and returns whether there is one of this name.
    fn check_owner(&self, id: &str, actor: Actor) -> Result<bool, JobError> {
        check_length(id)?;
        match self.saved.job_owner(id)? {
            Some(owner) if !actor.may_change(owner) => Err(JobError::NotYours(id.into())),
            found => Ok(found.is_some()),
        }
    }

    fn check_room(&self, table: &Table, actor: Actor) -> Result<(), JobError> {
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

    fn save_running(&self, table: &mut Table) -> anyhow::Result<()> {
        self.save(&table.running.values_mut().map(|running| running.snapshot(&self.node)).collect::<Vec<_>>())
    }

    fn save(&self, jobs: &[Job]) -> anyhow::Result<()> {
        self.saved.save_jobs(jobs.iter().map(|job| {
            let (heading, record) = (serde_json::to_string(&job.heading())?, serde_json::to_string(job)?);
            Ok(SavedJob { id: &job.id, owner: job.owner, running: job.running, heading, record })
        }))
    }
}

impl Actor {
    fn may_change(self, owner: Option<u32>) -> bool {
        self.privileged || owner == self.uid
    }
}

fn check_length(id: &str) -> Result<(), JobError> {
    let refusal = || JobError::Invalid(format!("a job's name may have {MAX_ID_BYTES} bytes, not {}", id.len()));
    (id.len() <= MAX_ID_BYTES).then_some(()).ok_or_else(refusal)
}
