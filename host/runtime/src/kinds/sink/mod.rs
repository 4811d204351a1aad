//! Sinks: what they declare, one call to encode, and scrapes.

mod batches;
mod news;
mod outlet;
mod push;
mod recording;

pub(crate) use outlet::Outlets;
pub use recording::Recording;

use super::Instance;
use super::resident::{Job, Resident};
use crate::Plugins;
use crate::bindings::delivery::News;
use crate::bindings::sink::Description;
use crate::bindings::sink_world::SinkPlugin;
use crate::interfaces::delivery::is_plain_path;
use crate::plugin::{Plugin, Role};
use crate::sandbox::{self, Fault};
use accelmon_core::Moment;
use accelmon_delivery::output::{header_map, header_value};
use anyhow::{Context, anyhow, ensure};
use batches::{Coverage, Cursors, Selection};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderMap};
use parking_lot::Mutex;
use push::Push;
use std::time::Duration;
use tokio::sync::Semaphore;

/// More than the ports hold connections.
const MAX_WAITING_SCRAPES: usize = 1024;
const MAX_FRAME_BYTES: usize = 64 << 10;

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

pub(crate) struct Sink {
    resident: Resident<SinkPlugin>,
    queue: Semaphore,
    /// The page that the waiting scrapes can share, and when its encoding began.
    page: tokio::sync::Mutex<Option<(Moment, Bytes)>>,
    headers: HeaderMap,
    final_statuses: Vec<u16>,
    main_path: String,
    push_only: bool,
    /// `None` for all fields.
    wanted: Option<Vec<String>>,
    /// What the instance was last told.
    told: Mutex<Selection>,
    push: Option<Push>,
}

/// Which samples a batch holds.
#[derive(Clone, Copy)]
enum Rows<'a> {
    Latest,
    New { cursors: &'a Cursors, first: usize, until: Moment, news: Option<&'a News> },
}

struct Encoded {
    bytes: Vec<u8>,
    extra_requests: Vec<(String, Vec<u8>)>,
    samples: u64,
    coverage: Coverage,
}

impl Plugins {
    /// The latest values as the named sink encodes them. A `file` also has the bytes that open and close one.
    pub async fn scrape(&self, name: &str, file: bool) -> Result<Scrape, SinkError> {
        let plugin =
            self.shared.awaken(name).await.map_err(|why| why.map_or(SinkError::Unknown, SinkError::Unavailable))?;
        // On the plugins' threads, and apart from the caller: one that hangs up must not interrupt the guest.
        let encoding = plugin.threads().clone().spawn(async move {
            // A scrape of a sink that is pushed would disturb what it remembers between batches.
            let sink = plugin
                .sink()
                .filter(|sink| file || sink.push.is_none() && !sink.push_only)
                .ok_or(SinkError::Unknown)?;
            let _place =
                sink.queue.try_acquire().map_err(|_| SinkError::Unavailable("too many scrapes are waiting".into()))?;
            let bytes = sink.scrape(&plugin, file).await.map_err(|fault| SinkError::Unavailable(fault.message))?;
            Ok(Scrape { headers: sink.headers.clone(), bytes })
        });
        encoding.await.unwrap_or_else(|error| Err(SinkError::Unavailable(error.to_string())))
    }
}

impl Plugin {
    pub fn sink(&self) -> Option<&Sink> {
        if let Role::Sink(sink) = &self.role { Some(sink) } else { None }
    }
}

impl Sink {
    pub async fn new(mut instance: Instance<SinkPlugin>, description: Description) -> anyhow::Result<Self> {
        let sandbox = instance.store.data().sandbox.clone();
        let exchange = std::mem::take(&mut instance.store.data_mut().exchange);
        let mut headers =
            header_map(description.headers.iter().map(|(name, value)| (name, value))).context("in what it declares")?;
        headers.insert(CONTENT_TYPE, header_value(&description.content_type).context("in what it declares")?);
        ensure!(
            exchange.main_path.is_empty() || is_plain_path(&exchange.main_path),
            "its main path is not a plain one"
        );
        ensure!(description.final_statuses.len() <= 500, "it declares more final statuses than there are");
        ensure!(description.fields.len() <= 4096, "it asks for more than 4096 fields");
        let table = sandbox.shared.node.fields();
        description
            .fields
            .iter()
            .filter(|name| !name.ends_with('?'))
            .try_for_each(|name| table.select(name).map(drop))?;
        let is_tried_out = matches!(sandbox.shared.settings.source, crate::Source::File(_));
        let has_output = sandbox.sidecar.output.is_some();
        ensure!(has_output || is_tried_out || !exchange.push_only, "it needs an [output] in {}.toml", sandbox.name);
        let frame = if has_output {
            frame(&mut instance).await.map_err(|fault| anyhow!(fault.message))?
        } else {
            Default::default()
        };
        Ok(Self {
            resident: Resident::new(instance),
            queue: Semaphore::new(MAX_WAITING_SCRAPES),
            page: Default::default(),
            headers,
            final_statuses: description.final_statuses,
            main_path: exchange.main_path,
            push_only: exchange.push_only,
            wanted: if exchange.no_samples {
                Some(Vec::new())
            } else {
                Some(description.fields).filter(|fields| !fields.is_empty())
            },
            told: Mutex::default(),
            push: Push::new(&sandbox, frame)?,
        })
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let content_type = String::from_utf8_lossy(self.headers[CONTENT_TYPE].as_bytes()).into();
        let fields = self.wanted.as_ref().map_or("all".into(), |wanted| wanted.join(", "));
        let output = self.push.as_ref().map(|push| ("output".into(), push.destination.shown()));
        [("content type".into(), content_type), ("fields".into(), fields)].into_iter().chain(output).collect()
    }

    /// Scrapes that wait together share one page, so a crowd costs the time and memory of one.
    async fn scrape(&self, plugin: &Plugin, framed: bool) -> Result<Bytes, Fault> {
        if framed {
            return Ok(self.encode(plugin, Rows::Latest, true).await?.bytes.into());
        }
        let asked = Moment::now();
        let mut page = self.page.lock().await;
        let (began, bytes) = match page.take().filter(|(began, _)| *began > asked) {
            Some(fresh) => fresh,
            None => (Moment::now(), self.encode(plugin, Rows::Latest, false).await?.bytes.into()),
        };
        let waiting = MAX_WAITING_SCRAPES - self.queue.available_permits();
        *page = (waiting > 1).then(|| (began, bytes.clone()));
        Ok(bytes)
    }

    async fn encode(&self, plugin: &Plugin, rows: Rows<'_>, framed: bool) -> Result<Encoded, Fault> {
        self.resident.call(plugin, &Encode { sink: self, rows, framed }).await
    }
}

/// The bytes that open and close a file.
async fn frame(instance: &mut Instance<SinkPlugin>) -> Result<(Vec<u8>, Vec<u8>), Fault> {
    let sink = instance.exports.accelmon_plugin_sink();
    let store = &mut instance.store;
    let sandbox = store.data().sandbox.clone();
    let calls = async {
        let opening = sink.call_begin(&mut *store).await?;
        let closing = sink.call_end(&mut *store).await?;
        Ok(opening.and_then(|opening| Ok((opening, closing?))))
    };
    let outcome = sandbox.meter(Duration::ZERO, calls).await;
    let frame = sandbox::settle_result(store, outcome)?;
    let fits = frame.0.len() + frame.1.len() <= MAX_FRAME_BYTES;
    fits.then_some(frame).ok_or_else(|| Fault::reported("what opens and closes its files is over 64 KiB"))
}

struct Encode<'a> {
    sink: &'a Sink,
    rows: Rows<'a>,
    framed: bool,
}

impl Job<SinkPlugin> for Encode<'_> {
    type Output = Encoded;

    async fn run(&self, instance: &mut Instance<SinkPlugin>) -> Result<Encoded, Fault> {
        let (opening, closing) = if self.framed { frame(instance).await? } else { Default::default() };
        let sandbox = instance.store.data().sandbox.clone();
        let (batch, coverage, news) = {
            let node = &sandbox.shared.node;
            let mut told = self.sink.told.lock();
            let mut layout = None;
            if instance.calls == 0 || told.revision != node.revision() {
                let (selection, described) = Selection::new(node, self.sink.wanted.as_deref());
                *told = selection;
                layout = Some(described);
            }
            match self.rows {
                Rows::Latest => (told.latest(layout), Coverage::default(), None),
                Rows::New { cursors, first, until, news } => {
                    let (batch, coverage) = told.new_samples(layout, cursors, first, until);
                    (batch, coverage, news.cloned())
                }
            }
        };
        let sink = instance.exports.accelmon_plugin_sink();
        let store = &mut instance.store;
        store.data_mut().exchange.news = news;
        let outcome = sandbox.meter(Duration::ZERO, sink.call_encode(&mut *store, &batch)).await;
        let extra_requests = std::mem::take(&mut store.data_mut().exchange).extra_requests;
        let body = sandbox::settle_result(store, outcome)?;
        let bytes = if self.framed { [opening, body, closing].concat() } else { body };
        Ok(Encoded { bytes, extra_requests, samples: batch.values.len() as u64, coverage })
    }
}
