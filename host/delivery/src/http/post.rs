//! Posts a batch.

use super::HttpServer;
use crate::batch::EncodedBatch;
use crate::sender::{DeliveryError, MAX_REPLY_BYTES};
use crate::spool::DropCause;
use anyhow::Context;
use http::header::RETRY_AFTER;
use http::{HeaderValue, Request, Uri};
use std::io::Read;
use std::time::{Duration, SystemTime};

impl HttpServer {
    pub(crate) fn post(&self, batch: &EncodedBatch) -> Result<(), DeliveryError> {
        let mut request = Request::post(url(&self.url, batch));
        for (name, value) in &batch.headers {
            request = request.header(name, value);
        }
        let request = request.body(batch.body.as_slice()).context("cannot make the request")?;
        let (mut response, _) = self.call(request, self.timeout)?;
        let mut reply = Vec::new();
        response.body_mut().as_reader().take(MAX_REPLY_BYTES as u64).read_to_end(&mut reply).ok();
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let is_final = batch.final_statuses.contains(&status.as_u16()) && !is_about_destination(status.as_u16());
        Err(DeliveryError {
            message: format!("the receiver answered {status}{note}"),
            drop_cause: is_final.then_some(DropCause::Refused),
            retry_after: response.headers().get(RETRY_AFTER).and_then(retry_after),
            reply,
        })
    }
}

/// The configured URL. If the sink gives this batch a path, that takes the place of its main path at the end of the URL.
fn url(base: &Uri, batch: &EncodedBatch) -> String {
    let whole = base.to_string();
    if batch.main_path.is_empty() && batch.path.is_empty() {
        return whole;
    }
    let (before, query) = whole.split_at(whole.find('?').unwrap_or(whole.len()));
    let before = before.trim_end_matches('/');
    [before.strip_suffix(&batch.main_path).unwrap_or(before), &batch.path, query].concat()
}

fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Whether a status points to a wrong URL, login, header or receiver. Every batch would get it, so none is dropped.
fn is_about_destination(status: u16) -> bool {
    matches!(status, 0..=399 | 401..=408 | 410 | 411 | 414 | 415 | 417 | 421 | 423..=431 | 451 | 501..=511)
}
