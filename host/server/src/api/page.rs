//! `/`: the status page.

use crate::Host;
use axum::Router;
use axum::routing::get;
use std::sync::Arc;

pub fn routes() -> Router<Arc<Host>> {
    Router::new().route("/", get("accelmon\n"))
}
