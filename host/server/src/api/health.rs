//! `/api/v1/health`, its acknowledgements, and `/api/v1/events`.

use super::reply::Reply;
use crate::control::Caller;
use crate::device_list::DeviceList;
use crate::{Host, blocking};
use accelmon_core::clock::WallClock;
use accelmon_core::health::{Event, Incident};
use accelmon_core::{DeviceIndex, Moment, Node};
use accelmon_runtime::diagnostic::{Check, Coverage, TestResult, Verdict};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// A check may take long, and the caller need not wait for it.
pub(super) const ROUND_TIMEOUT: Duration = Duration::from_secs(2);
/// The slowest read, `pcie_bw`, counts for a second.
const FRESH_READ_TIMEOUT: Duration = Duration::from_millis(1500);
const JOURNAL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The worst open incident; else `error` if a check could not tell, and `skip` if none applied.
    pub verdict: Verdict,
    /// The same for each device, by index.
    pub devices: Vec<Verdict>,
    pub coverage: Coverage,
    pub incidents: Vec<Placed<Incident>>,
    /// Each health check's last result on each device.
    pub checks: Vec<TestResult>,
    /// Fresh checks were asked for, and are still working through a flood in the kernel log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub catching_up: bool,
}

/// Something saved under a device's id, with the index that the device has now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Placed<T> {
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

fn place<T>(node: &Node, items: Vec<T>, id: fn(&T) -> &Option<String>) -> Vec<Placed<T>> {
    let indexes: HashMap<_, _> =
        node.devices().iter().map(|device| (device.identity().id.clone(), device.index)).collect();
    items
        .into_iter()
        .map(|item| Placed { device: id(&item).as_ref().and_then(|id| indexes.get(id)).copied(), item })
        .collect()
}

pub(super) async fn report(
    State(host): State<Arc<Host>>,
    query: Result<Query<ReportQuery>, QueryRejection>,
) -> Reply<Json<Report>> {
    Ok(Json(make_report(&host, query?.closed).await))
}

/// Reads the devices and the kernel log, runs every check on that, and then reports, closed incidents included.
pub(super) async fn check(State(host): State<Arc<Host>>, Extension(caller): Extension<Caller>) -> Reply<Json<Report>> {
    caller.must_be_privileged("run the health checks")?;
    let node = host.node.clone();
    blocking::run(move || node.refresh(true, FRESH_READ_TIMEOUT)).await?;
    let journal = host.health.events.clone();
    tokio::time::timeout(JOURNAL_TIMEOUT, blocking::run(move || journal.flush())).await.ok();
    let had_lines = host.health.events.has_new_lines();
    let has_finished = host.plugins.check_now(ROUND_TIMEOUT).await;
    Ok(Json(Report { catching_up: had_lines && !has_finished, ..make_report(&host, true).await }))
}

async fn make_report(host: &Host, with_closed: bool) -> Report {
    // The first wait brings news of the disk, and the second covers what was found meanwhile.
    host.let_writes_finish().await;
    let summary = host.plugins.health_summary();
    let closed = if with_closed { host.health.incidents.closed() } else { Vec::new() };
    host.let_writes_finish().await;
    Report {
        verdict: summary.verdict,
        coverage: summary.coverage(),
        checks: summary.checks.iter().flat_map(Check::results).cloned().collect(),
        devices: summary.devices,
        catching_up: false,
        incidents: place(&host.node, [closed, summary.incidents].concat(), |incident| &incident.device_id),
    }
}

pub(super) async fn acknowledge(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Acknowledgement>, JsonRejection>,
) -> Reply<Json<Incident>> {
    caller.must_be_privileged("acknowledge incidents")?;
    let id = request?.id;
    let health = host.health.clone();
    let closed = blocking::run(move || health.incidents.acknowledge(id)).await??;
    // If the condition still holds, the caller's next look shows that.
    host.plugins.check_now(ROUND_TIMEOUT).await;
    Ok(Json(closed))
}

pub(super) async fn events(
    State(host): State<Arc<Host>>,
    query: Result<Query<EventQuery>, QueryRejection>,
) -> Reply<Json<Vec<Placed<Event>>>> {
    let Query(EventQuery { devices, after, last }) = query?;
    let devices = devices.0.map(|named| host.node.choose_devices(Some(&named))).transpose()?;
    let since = last.map_or(f64::MIN, |last| WallClock::now().unix_seconds(Moment::now() - last));
    let found = host.health.events.find(|event| event.id > after && event.time >= since);
    host.let_writes_finish().await;
    let mut events = place(&host.node, found.into_iter().map(Arc::unwrap_or_clone).collect(), |event| &event.device_id);
    events.retain(|event| {
        devices.as_ref().is_none_or(|wanted| event.device.is_some_and(|index| wanted.contains(&index)))
    });
    Ok(Json(events))
}
