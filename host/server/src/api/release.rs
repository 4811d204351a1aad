//! `/api/v1/release`: lets go of every device until the caller hangs up.

use super::reply::{ApiError, ApiResult, json_lines};
use crate::Host;
use crate::control::Caller;
use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long to wait for reads to return, tests to stop, and workers to end.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Released {
    /// False if a read or a worker is stuck in the driver, and so still holds it.
    pub complete: bool,
}

pub(super) async fn hold(State(host): State<Arc<Host>>, Extension(caller): Extension<Caller>) -> ApiResult<Response> {
    caller.must_be_privileged("release the devices")?;
    if let Some(holder) = host.access.leases.any_holder() {
        let why = format!("{holder} has changed a device's settings, which could not be put back during a release");
        return Err(ApiError::new(StatusCode::CONFLICT, why));
    }
    let releasing = tokio::task::spawn_blocking(move || {
        let release = host.node.release()?;
        let deadline = Instant::now() + TIMEOUT;
        let is_complete =
            || release.is_complete() && !accelmon_worker::has_workers_other_than(accelmon_runtime::COMPILER_ROLE.name);
        while !is_complete() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        Some((is_complete(), release))
    });
    let Some((complete, release)) = releasing.await.map_err(anyhow::Error::from)? else {
        return Err(ApiError::new(StatusCode::CONFLICT, "another command has released the devices already"));
    };
    // The reply never ends. When the caller hangs up, it is dropped together with the release that it owns.
    let until_hang_up = stream::once(async move {
        let _held = release;
        std::future::pending().await
    });
    Ok(json_lines(stream::iter([Released { complete }]).chain(until_hang_up)))
}
