//! Errors and streams, in the one form that every route uses.

use crate::control::Caller;
use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

/// The body of every refusal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
}

pub struct Refusal(StatusCode, String);

pub type Reply<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{error:#}"))
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}

impl Caller {
    pub(super) fn must_be_privileged(self, action: &str) -> Reply<()> {
        let refusal =
            || Refusal(StatusCode::FORBIDDEN, format!("only root, the daemon's user and its group may {action}"));
        self.privileged.then_some(()).ok_or_else(refusal)
    }
}

/// One JSON value a line, each sent as it comes. The stream is dropped when the client hangs up.
pub fn json_lines<T: Serialize>(items: impl Stream<Item = T> + Send + 'static) -> Response {
    let lines = items.map(|item| serde_json::to_string(&item).map(|line| line + "\n"));
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}
