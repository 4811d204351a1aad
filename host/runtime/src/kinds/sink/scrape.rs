//! The latest values, for whoever asks.

use super::Sink;
use super::encode::Rows;
use crate::call_error::CallError;
use accelmon_core::Moment;
use bytes::Bytes;
use http::HeaderMap;
use std::sync::Arc;
use tokio::sync::{Mutex, Semaphore};

/// More than the ports hold connections.
const MAX_WAITING_SCRAPES: usize = 1024;

pub struct Scrape {
    pub headers: HeaderMap,
    pub bytes: Bytes,
}

#[derive(Debug)]
pub enum SinkError {
    Unknown,
    /// It exists, but is not loaded or has failed.
    Unavailable(String),
}

pub(super) struct ScrapeQueue {
    places: Semaphore,
    /// Kept only while other scrapes are waiting.
    last_page: Mutex<Option<Page>>,
}

#[derive(Clone)]
struct Page {
    /// When its encoding began.
    began: Moment,
    bytes: Bytes,
}

impl Default for ScrapeQueue {
    fn default() -> Self {
        Self { places: Semaphore::new(MAX_WAITING_SCRAPES), last_page: Mutex::default() }
    }
}

impl Sink {
    pub async fn scrape(self: Arc<Self>) -> Result<Scrape, SinkError> {
        // A scrape of a sink that pushes would disturb what it remembers between batches.
        if self.push.is_some() || self.push_only {
            return Err(SinkError::Unknown);
        }
        let Ok(_place) = self.scrapes.places.try_acquire() else {
            return Err(SinkError::Unavailable("too many scrapes are waiting".into()));
        };
        let bytes = self.shared_page().await.map_err(|error| SinkError::Unavailable(error.message))?;
        Ok(Scrape { headers: self.headers.clone(), bytes })
    }

    /// Scrapes that wait together share one page, so a crowd costs the time and memory of one.
    async fn shared_page(&self) -> Result<Bytes, CallError> {
        let clock = self.sandbox().environment.clock();
        let asked = clock.now();
        let mut last_page = self.scrapes.last_page.lock().await;
        let page = match last_page.take() {
            Some(page) if page.began > asked => page,
            _ => Page { began: clock.now(), bytes: self.encode(Rows::Latest).await?.bytes.into() },
        };
        let scrapes = MAX_WAITING_SCRAPES - self.scrapes.places.available_permits();
        if scrapes > 1 {
            *last_page = Some(page.clone());
        }
        Ok(page.bytes)
    }
}
