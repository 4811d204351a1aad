//! `/api/v1/watch`: samples chosen fields at a chosen period for as long as the caller listens.

use super::readings::Selection;
use super::reply::{Refusal, Reply, json_lines};
use crate::Host;
use crate::control::Caller;
use accelmon_core::Moment;
use accelmon_core::watch::{Retention, WatchSpec};
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

const MIN_PERIOD: Duration = Duration::from_millis(10);
/// Anyone may watch, but not make the daemon spin.
const MIN_UNPRIVILEGED_PERIOD: Duration = Duration::from_millis(100);
/// Leaves time for the tick's samples, and for what is derived from them.
const MAX_LAG: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub select: Selection,
    #[serde(with = "humantime_serde")]
    pub every: Duration,
}

pub(super) async fn stream(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Request>, JsonRejection>,
) -> Reply<Response> {
    let Request { select, every: period } = request?.0;
    check_period(period, caller)?;
    let node = host.node.clone();
    let lag = (period / 2).min(MAX_LAG);
    let selected = select.resolve(&node)?;
    let fields = selected.fields.clone().unwrap_or_else(|| node.fields().iter().map(|(id, _)| id).collect());
    let watch =
        node.watch(WatchSpec { devices: selected.devices.clone(), fields, period, retention: Retention::LATEST });
    let ticks = futures_util::stream::unfold(
        (node, selected, watch, Moment::DAWN),
        move |(node, selected, watch, due)| async move {
            tokio::time::sleep(due.since(Moment::now())).await;
            let latest = serde_json::to_value(selected.latest(&node, &node.fields())).ok()?;
            Some((latest, (node, selected, watch, Moment::now().next_tick(period) + lag)))
        },
    );
    Ok(json_lines(ticks))
}

pub(super) fn check_period(period: Duration, caller: Caller) -> Reply<()> {
    if period < MIN_PERIOD {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("the shortest period is {MIN_PERIOD:?}")));
    } else if period < MIN_UNPRIVILEGED_PERIOD {
        caller.must_be_privileged(&format!("watch more often than every {MIN_UNPRIVILEGED_PERIOD:?}"))?;
    }
    Ok(())
}
