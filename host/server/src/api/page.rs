//! `/`: the status page, and the files of `host/server/page` that it loads.

use crate::Host;
use axum::Router;
use axum::http::header;
use axum::routing::get;
use std::sync::Arc;

/// The page shows names that any user chooses, so it may load only itself, and may not turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each one's path, type and contents.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    ("/page/api.js", SCRIPT, include_str!("../../page/api.js")),
    ("/page/chart.js", SCRIPT, include_str!("../../page/chart.js")),
    ("/page/devices.js", SCRIPT, include_str!("../../page/devices.js")),
    ("/page/dom.js", SCRIPT, include_str!("../../page/dom.js")),
    ("/page/format.js", SCRIPT, include_str!("../../page/format.js")),
    ("/page/main.js", SCRIPT, include_str!("../../page/main.js")),
    ("/page/metrics.js", SCRIPT, include_str!("../../page/metrics.js")),
    ("/page/panels.js", SCRIPT, include_str!("../../page/panels.js")),
    ("/page/summary.js", SCRIPT, include_str!("../../page/summary.js")),
    ("/page/trends.js", SCRIPT, include_str!("../../page/trends.js")),
];

pub fn routes() -> Router<Arc<Host>> {
    FILES.iter().fold(Router::new(), |routes, &(path, content_type, contents)| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // An upgrade must not leave a browser with scripts of two versions.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        routes.route(path, get((headers, contents)))
    })
}
