//! `/metrics` and `/metrics/NAME`: a sink's bytes.

use super::reply::{ApiError, ApiResult};
use crate::Host;
use accelmon_runtime::SinkError;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use std::sync::Arc;

pub async fn native(host: State<Arc<Host>>) -> ApiResult<impl IntoResponse> {
    named(host, Path("prometheus".into())).await
}

pub async fn named(State(host): State<Arc<Host>>, Path(sink): Path<String>) -> ApiResult<impl IntoResponse> {
    // A sink chooses its content type, and must not get to run script under this origin.
    let inert = [(header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'")];
    match host.plugins.scrape(&sink).await {
        Ok(encoded) => Ok((encoded.headers, inert, encoded.bytes)),
        Err(SinkError::Unknown) => {
            Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no sink named {sink:?}")))
        }
        Err(SinkError::Unavailable(why)) => {
            Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("sink {sink}: {why}")))
        }
    }
}
