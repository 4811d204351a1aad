//! `/api/v1/diag`: runs diagnostics and streams their events. Hanging up stops the run.

use super::reply::{Reply, json_lines};
use crate::Host;
use crate::control::Caller;
use accelmon_runtime::diagnostic::Request;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::response::Response;
use axum::{Extension, Json};
use std::sync::Arc;
use tokio_stream::wrappers::ReceiverStream;

pub async fn stream(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    request: Result<Json<Request>, JsonRejection>,
) -> Reply<Response> {
    caller.must_be_privileged("run diagnostics")?;
    Ok(json_lines(ReceiverStream::new(host.plugins.diagnose(&request?.0)?)))
}
