//! `/api/v1/jobs`: anyone may read them, and on the control socket manage their own.

use super::reply::{ApiError, ApiResult};
use super::watch::check_period;
use crate::Host;
use crate::control::Caller;
use crate::device_list::DeviceList;
use accelmon_core::jobs::{Actor, Heading, JobError, JobList, JobSpec, Report};
use accelmon_core::owners::Owner;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartJob {
    pub id: String,
    #[serde(default)]
    pub devices: DeviceList,
    /// The node's own period if left out.
    #[serde(default, with = "humantime_serde")]
    pub every: Option<Duration>,
    /// In place of `devices`: ids, PCI addresses or device files.
    #[serde(default)]
    pub device_names: Vec<String>,
    pub user: Option<String>,
    pub partition: Option<String>,
    /// Stop the job when the calling process ends.
    #[serde(default)]
    pub until_exit: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobRunQuery {
    pub id: String,
    /// The latest if left out.
    pub run: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobName {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Removal {
    Id(String),
    /// Every job that the caller may change.
    All,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Removed {
    pub removed: usize,
}

pub(super) async fn list(State(host): State<Arc<Host>>, caller: Option<Extension<Caller>>) -> ApiResult<Json<JobList>> {
    let mut list = host.jobs.list();
    for heading in &mut list.jobs {
        hide_owner(heading, &host, caller);
    }
    Ok(Json(list))
}

pub(super) async fn report(
    State(host): State<Arc<Host>>,
    caller: Option<Extension<Caller>>,
    name: Result<Query<JobRunQuery>, QueryRejection>,
) -> ApiResult<Json<Report>> {
    let Query(JobRunQuery { id, run }) = name?;
    let mut report = host.with_jobs(move |jobs| jobs.report(&id, run)).await?;
    hide_owner(&mut report.heading, &host, caller);
    Ok(Json(report))
}

pub(super) async fn start(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<StartJob>, JsonRejection>,
) -> ApiResult<Json<Heading>> {
    let Json(StartJob { id, devices, every, device_names, user, partition, until_exit }) = request?;
    if id.trim().is_empty() {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "a job needs a name"));
    }
    if let Some(period) = every {
        check_period(period, caller)?;
    }
    if user.is_some() || partition.is_some() {
        caller.must_be_privileged("say whom a job is for")?;
    }
    let devices =
        if device_names.is_empty() { devices.0 } else { Some(host.node.device_names().find_all(&device_names)?) };
    let shown_as = caller.privileged.then(|| Owner { job: Some(id.clone()), user, partition, ..Owner::default() });
    let ends_with = caller.pid.filter(|_| until_exit);
    let spec = JobSpec { id, devices, period: every.unwrap_or(Duration::MAX), shown_as, ends_with };
    Ok(Json(host.with_jobs(move |jobs| jobs.start(spec, caller.into())).await?))
}

pub(super) async fn stop(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<JobName>, JsonRejection>,
) -> ApiResult<Json<Report>> {
    let Json(JobName { id }) = request?;
    Ok(Json(host.with_jobs(move |jobs| jobs.stop(&id, caller.into())).await?))
}

pub(super) async fn remove(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Removal>, JsonRejection>,
) -> ApiResult<Json<Removed>> {
    let Json(removal) = request?;
    let removed = host.with_jobs(move |jobs| match removal {
        Removal::Id(id) => jobs.remove(&id, caller.into()),
        Removal::All => jobs.remove_all(caller.into()),
    });
    Ok(Json(Removed { removed: removed.await? }))
}

/// Removes a job's owner from an answer over HTTP, which has no caller, unless the config allows showing user names.
fn hide_owner(heading: &mut Heading, host: &Host, caller: Option<Extension<Caller>>) {
    if caller.is_none() && host.node.settings().process_names_from.is_none() {
        heading.owner = None;
    }
}

impl From<Caller> for Actor {
    fn from(caller: Caller) -> Self {
        Self { uid: Some(caller.uid), privileged: caller.privileged }
    }
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        let status = match error {
            JobError::Unknown(_) | JobError::UnknownRun(..) => StatusCode::NOT_FOUND,
            JobError::Running(_) | JobError::Stopped(_) => StatusCode::CONFLICT,
            JobError::NotYours(_) => StatusCode::FORBIDDEN,
            JobError::TooMany(..) => StatusCode::TOO_MANY_REQUESTS,
            JobError::Invalid(_) => StatusCode::BAD_REQUEST,
            JobError::Storage(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}
