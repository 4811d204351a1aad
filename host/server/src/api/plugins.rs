//! `/api/v1/plugins`, and their logs.

use super::reply::{ApiError, ApiResult};
use crate::Host;
use crate::control::Caller;
use accelmon_runtime::{LogLine, PluginList};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    pub name: String,
    /// Only lines with a higher id.
    #[serde(default)]
    pub after: u64,
}

pub(super) async fn list(State(host): State<Arc<Host>>) -> Json<PluginList> {
    Json(host.plugins.list())
}

/// A plugin may log whatever its commands and endpoints have told it, so not everyone may read this.
pub(super) async fn logs(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    query: Result<Query<LogQuery>, QueryRejection>,
) -> ApiResult<Json<Vec<LogLine>>> {
    caller.must_be_privileged("read plugins' logs")?;
    let Query(LogQuery { name, after }) = query?;
    let unknown = || format!("there is no plugin named {name:?}; `accelmon plugin list` shows them");
    let lines = host.plugins.log_lines(&name, after).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, unknown()))?;
    Ok(Json(lines))
}
