//! `/api/v1/diag`: runs diagnostics and streams their events. Hanging up stops the run. Anyone may read past runs.

use super::reply::{ApiError, ApiResult, json_lines};
use crate::control::Caller;
use crate::{Host, blocking};
use accelmon_runtime::runs::{FinishedRun, RunHeading, RunRequest};
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use std::sync::Arc;
use tokio_stream::wrappers::ReceiverStream;

pub async fn stream(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<RunRequest>, JsonRejection>,
) -> ApiResult<Response> {
    caller.must_be_privileged("run diagnostics")?;
    Ok(json_lines(ReceiverStream::new(host.plugins.diagnose(&request?.0)?)))
}

pub async fn list(State(host): State<Arc<Host>>) -> Json<Vec<RunHeading>> {
    Json(host.plugins.run_history().list())
}

pub async fn show(State(host): State<Arc<Host>>, Path(id): Path<String>) -> ApiResult<Json<FinishedRun>> {
    let unknown =
        || ApiError::new(StatusCode::NOT_FOUND, "there is no such run; `accelmon diag list` shows those kept");
    let id = id.parse().map_err(|_| unknown())?;
    blocking::run(move || host.plugins.run_history().get(id)).await??.map(Json).ok_or_else(unknown)
}
