//! `/api/v1/watch`: samples chosen fields at a chosen period for as long as the caller listens.

use super::readings::{ReadingsQuery, ResolvedQuery};
use super::reply::{ApiError, ApiResult, json_lines};
use crate::Host;
use crate::control::Caller;
use accelmon_core::Node;
use accelmon_core::clock::Stage;
use accelmon_core::node::Watch;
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

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchRequest {
    pub select: ReadingsQuery,
    #[serde(with = "humantime_serde")]
    pub every: Duration,
}

pub(super) async fn stream(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<WatchRequest>, JsonRejection>,
) -> ApiResult<Response> {
    let WatchRequest { select, every: period } = request?.0;
    check_period(period, caller)?;
    let node = host.node.clone();
    let selected = select.resolve(&node)?;
    let fields = selected.fields.clone().unwrap_or_else(|| node.fields().iter().map(|(id, _)| id).collect());
    let watch =
        node.watch(WatchSpec { devices: selected.devices.clone(), fields, period, retention: Retention::LATEST });
    let stream = WatchStream { node, selected, period, has_begun: false, _watch: watch };
    Ok(json_lines(futures_util::stream::unfold(stream, WatchStream::next)))
}

struct WatchStream {
    node: Arc<Node>,
    selected: ResolvedQuery,
    period: Duration,
    has_begun: bool,
    _watch: Watch,
}

impl WatchStream {
    /// The first line comes at once, and each further one after a tick's readings and derived fields.
    async fn next(mut self) -> Option<(serde_json::Value, Self)> {
        if self.has_begun {
            // Like a check, it follows the derivations.
            self.node.clock().next_tick(Stage::Checks, self.period).await;
        }
        self.has_begun = true;
        let latest = serde_json::to_value(self.selected.latest(&self.node, &self.node.fields())).ok()?;
        Some((latest, self))
    }
}

pub(super) fn check_period(period: Duration, caller: Caller) -> ApiResult<()> {
    if period < MIN_PERIOD {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, format!("the shortest period is {MIN_PERIOD:?}")));
    } else if period < MIN_UNPRIVILEGED_PERIOD {
        caller.must_be_privileged(&format!("watch more often than every {MIN_UNPRIVILEGED_PERIOD:?}"))?;
    }
    Ok(())
}
