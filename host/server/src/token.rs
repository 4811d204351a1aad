//! The bearer token that HTTP may ask for.

use crate::api::ErrorBody;
use accelmon_core::files::read_capped;
use accelmon_core::text::trim_secret;
use anyhow::ensure;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::path::Path;
use std::sync::Arc;
use subtle::ConstantTimeEq;

const MAX_FILE_BYTES: u64 = 16 << 10;

#[derive(Clone, PartialEq)]
pub struct Token(Arc<str>);

impl Token {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = read_capped(path, MAX_FILE_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        let token = trim_secret(&text);
        let is_usable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_usable, "{} must hold a token: one word of ASCII", path.display());
        Ok(Self(token.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Middleware that refuses a request without this token.
    pub(crate) async fn authorize(State(token): State<Self>, request: Request, next: Next) -> Response {
        let offered =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let is_ours = |(scheme, offered): (&str, &str)| {
            scheme.eq_ignore_ascii_case("bearer") && offered.trim().as_bytes().ct_eq(token.0.as_bytes()).into()
        };
        if offered.is_some_and(is_ours) {
            return next.run(request).await;
        }
        let refusal = Json(ErrorBody { error: "this needs the node's bearer token".into() });
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
    }
}
