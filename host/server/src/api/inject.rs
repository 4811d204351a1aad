//! `/api/v1/demo/inject`: plants a fault in a simulated device.

use super::reply::ApiResult;
use crate::Host;
use crate::control::Caller;
use accelmon_core::DeviceIndex;
use anyhow::Context;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    pub device: DeviceIndex,
    pub fault: String,
}

pub(super) async fn inject(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Injection>, JsonRejection>,
) -> ApiResult<Json<Injection>> {
    caller.must_be_privileged("inject faults")?;
    let Json(injection) = request?;
    let injector = host.injector.as_ref().context("this daemon reads real devices; faults need `serve --demo`")?;
    injector(injection.device, &injection.fault)?;
    // Sample, derive and check at once, so that the caller's next command sees the fault.
    let node = host.node.clone();
    let events = host.health.events.clone();
    tokio::task::spawn_blocking(move || {
        node.refresh(false, TIMEOUT);
        events.flush();
    })
    .await
    .ok();
    tokio::time::timeout(TIMEOUT, host.plugins.derive_now()).await.ok();
    host.plugins.check_now(super::health::ROUND_TIMEOUT).await;
    Ok(Json(injection))
}
