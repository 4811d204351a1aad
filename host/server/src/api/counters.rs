//! `/api/v1/counters`: what a device can count, and a sample.

use super::reply::ApiResult;
use crate::Host;
use crate::control::Caller;
use accelmon_core::DeviceIndex;
use accelmon_protocols::counters::{Properties, Sample, SampleRequest};
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CountersQuery {
    pub device: DeviceIndex,
    #[serde(default)]
    pub force: bool,
    pub request: Option<SampleRequest>,
}

#[derive(Serialize, Deserialize)]
pub struct CountersReply {
    pub properties: Properties,
    pub sample: Option<Sample>,
}

pub(super) async fn ask(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    counters_query: Result<Json<CountersQuery>, JsonRejection>,
) -> ApiResult<Json<CountersReply>> {
    caller.must_be_privileged("use counters")?;
    let CountersQuery { device, force, request } = counters_query?.0;
    let answer = host.access.counters(device, force, request).await;
    let (properties, sample) = answer.map_err(|error| anyhow::anyhow!("device {device}: {}", error.message))?;
    Ok(Json(CountersReply { properties, sample }))
}
