//! `/api/v1/health`, its acknowledgements, and `/api/v1/events`.

use super::reply::ApiResult;
use crate::control::Caller;
use crate::device_list::DeviceList;
use crate::{Host, blocking};
use accelmon_core::clock::WallClock;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{Coverage, Event, Incident, TestResult, Verdict};
use accelmon_core::{DeviceIndex, Moment, Node};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// A check may take long, and the caller need not wait for it.
pub(super) const ROUND_TIMEOUT: Duration = Duration::from_secs(2);
/// The slowest read, `pcie_bw`, counts for a second.
const FRESH_READ_TIMEOUT: Duration = Duration::from_millis(1500);
const JOURNAL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
pub struct HealthReport {
    /// The worst open incident; else `error` if a check could not tell, and `skip` if none applied.
    pub verdict: Verdict,
    /// The same for each device, by index.
    pub devices: Vec<Verdict>,
    pub coverage: Coverage,
    pub incidents: Vec<OnDevice<Incident>>,
    /// Each health check's last result on each device.
    pub checks: Vec<TestResult>,
    /// The checks are still working through a flood in the kernel log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub catching_up: bool,
    /// The checks that were asked for a fresh round, and whose results are still those from before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_running: Vec<String>,
}

/// Something saved under a device's id, with the index that the device has now.
#[derive(Debug, Serialize, Deserialize)]
pub struct OnDevice<T> {
    pub device: Option<DeviceIndex>,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acknowledgement {
    pub id: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReportQuery {
    closed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EventQuery {
    devices: DeviceList,
    /// Only events with a higher id.
    after: u64,
    #[serde(with = "humantime_serde")]
    last: Option<Duration>,
}

fn with_indexes<T>(node: &Node, items: Vec<T>, id: fn(&T) -> &Option<String>) -> Vec<OnDevice<T>> {
    let indexes = DeviceIndexes::new(node);
    items.into_iter().map(|item| OnDevice { device: indexes.of(id(&item)), item }).collect()
}

pub(super) async fn report(
    State(host): State<Arc<Host>>,
    query: Result<Query<ReportQuery>, QueryRejection>,
) -> ApiResult<Json<HealthReport>> {
    Ok(Json(make_report(&host, query?.closed).await))
}

/// Reads the devices and the kernel log, runs every check on that, and then reports, closed incidents included.
pub(super) async fn check(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
) -> ApiResult<Json<HealthReport>> {
    caller.must_be_privileged("run the health checks")?;
    let node = host.node.clone();
    blocking::run(move || node.refresh(true, FRESH_READ_TIMEOUT)).await?;
    let journal = host.health.events.clone();
    tokio::time::timeout(JOURNAL_TIMEOUT, blocking::run(move || journal.flush())).await.ok();
    let had_lines = host.health.events.has_new_lines();
    let has_finished = host.plugins.check_for_scheduler(ROUND_TIMEOUT).await;
    let mut report = make_report(&host, true).await;
    report.catching_up |= had_lines && !has_finished;
    Ok(Json(report))
}

async fn make_report(host: &Host, with_closed: bool) -> HealthReport {
    // The first wait shows whether the disk works. The second puts on disk what was found meanwhile, before it is told.
    host.let_writes_finish().await;
    // This comes first, so that a check that finishes in between is not missed in both.
    let still_running = host.plugins.checks_still_running();
    let summary = host.health.summary();
    let closed = if with_closed { host.health.incidents.closed() } else { Vec::new() };
    host.let_writes_finish().await;
    let catching_up = summary.results().any(|result| result.is_catching_up);
    HealthReport {
        verdict: summary.verdict,
        coverage: summary.coverage(),
        checks: summary.results().cloned().collect(),
        catching_up,
        still_running,
        devices: summary.devices,
        incidents: with_indexes(&host.node, [closed, summary.incidents].concat(), |incident| &incident.device_id),
    }
}

pub(super) async fn acknowledge(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Acknowledgement>, JsonRejection>,
) -> ApiResult<Json<Incident>> {
    caller.must_be_privileged("acknowledge incidents")?;
    let id = request?.id;
    let health = host.health.clone();
    let closed = blocking::run(move || health.incidents.acknowledge(id)).await??;
    // The checks run again at once, so that the incident is open again by the caller's next request if its cause remains.
    host.plugins.check_now(ROUND_TIMEOUT).await;
    Ok(Json(closed))
}

pub(super) async fn events(
    State(host): State<Arc<Host>>,
    query: Result<Query<EventQuery>, QueryRejection>,
) -> ApiResult<Json<Vec<OnDevice<Event>>>> {
    let Query(EventQuery { devices, after, last }) = query?;
    let devices = devices.0.map(|named| host.node.choose_devices(Some(&named))).transpose()?;
    let since = last.map_or(f64::MIN, |last| WallClock::now().unix_seconds(Moment::now() - last));
    let found = host.health.events.find(|event| event.id > after && event.time >= since);
    host.let_writes_finish().await;
    let mut events =
        with_indexes(&host.node, found.into_iter().map(Arc::unwrap_or_clone).collect(), |event| &event.device_id);
    events.retain(|event| {
        devices.as_ref().is_none_or(|wanted| event.device.is_some_and(|index| wanted.contains(&index)))
    });
    Ok(Json(events))
}
