//! The routes, and the JSON that they speak.

pub mod counters;
pub mod devices;
pub mod doctor;
pub mod health;
pub mod inject;
pub mod jobs;
mod metrics;
mod page;
pub mod plugins;
pub mod readings;
pub mod release;
mod reply;
mod run_diagnostics;
pub mod watch;

pub use reply::ErrorBody;

use crate::Host;
use crate::token::Token;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use reply::ApiError;
use std::sync::Arc;
use tower_http::compression::{CompressionLayer, CompressionLevel};

const MAX_BODY_BYTES: usize = 64 << 10;
const ALIVE: &str = "ok\n";

/// The read-only routes of the HTTP port.
///
/// The token guards neither the status page, whose files hold no data, nor `/healthz`, since probes carry no token.
pub fn public_routes(host: Arc<Host>, token: Option<Token>) -> Router {
    let mut guarded = reading_routes();
    if let Some(token) = token {
        guarded = guarded.layer(middleware::from_fn_with_state(token, Token::authorize));
    }
    page::routes().route("/healthz", get(ALIVE)).merge(guarded).with_state(host)
}

/// Requests must carry a [`Caller`](crate::control::Caller) as an extension.
pub fn control_routes(host: Arc<Host>) -> Router {
    reading_routes()
        .route("/healthz", get(ALIVE))
        .route("/api/v1/plugins/logs", get(plugins::logs))
        .route("/api/v1/release", post(release::hold))
        .route("/api/v1/watch", post(watch::stream))
        .route("/api/v1/diag", post(run_diagnostics::stream))
        .route("/api/v1/counters", post(counters::ask))
        .route("/api/v1/health/check", post(health::check))
        .route("/api/v1/health/ack", post(health::acknowledge))
        .route("/api/v1/jobs/start", post(jobs::start))
        .route("/api/v1/jobs/stop", post(jobs::stop))
        .route("/api/v1/jobs/remove", post(jobs::remove))
        .route("/api/v1/demo/inject", post(inject::inject))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(host)
}

fn reading_routes() -> Router<Arc<Host>> {
    let gzip = CompressionLayer::new().quality(CompressionLevel::Fastest);
    Router::new()
        .route("/metrics", get(metrics::native).layer(gzip.clone()))
        .route("/metrics/{sink}", get(metrics::named).layer(gzip))
        .route("/api/v1/devices", get(devices::list))
        .route("/api/v1/fields", get(readings::fields))
        .route("/api/v1/latest", get(readings::latest))
        .route("/api/v1/history", get(readings::history))
        .route("/api/v1/jobs", get(jobs::list))
        .route("/api/v1/jobs/report", get(jobs::report))
        .route("/api/v1/plugins", get(plugins::list))
        .route("/api/v1/health", get(health::report))
        .route("/api/v1/events", get(health::events))
        .route("/api/v1/diag/runs", get(run_diagnostics::list))
        .route("/api/v1/diag/runs/{id}", get(run_diagnostics::show))
        .route("/api/v1/doctor", get(doctor::report))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such path"))
}
