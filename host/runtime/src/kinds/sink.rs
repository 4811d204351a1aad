//! Has a sink encode the node's latest values.

use super::Instance;
use super::resident::{Job, Resident};
use crate::Plugins;
use crate::bindings::sink::{Batch, Description, Layout};
use crate::bindings::sink_world::SinkPlugin;
use crate::interfaces::types;
use crate::plugin::Role;
use crate::sandbox::{self, Fault};
use accelmon_core::clock::WallClock;
use accelmon_core::store::Device;
use accelmon_core::{FieldId, Moment, Node, Value};
use anyhow::{Context, ensure};
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

const MAX_WAITING_SCRAPES: usize = 256;
const MAX_HEADERS: usize = 16;
const MAX_HEADER_BYTES: usize = 1024;
/// These belong to whoever makes the connection.
const RESERVED_HEADERS: &[&str] = &[
    "authorization",
    "connection",
    "content-length",
    "content-security-policy",
    "content-type",
    "cookie",
    "host",
    "keep-alive",
    "location",
    "refresh",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub struct Encoded {
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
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
    headers: HeaderMap,
    wanted: Vec<String>,
    /// What the instance was last told.
    told: Mutex<Selection>,
}

/// The devices and fields of one revision of the node.
#[derive(Default)]
struct Selection {
    revision: u64,
    devices: Arc<[Arc<Device>]>,
    fields: Vec<FieldId>,
}

impl Plugins {
    /// The latest values as the named sink encodes them. A `file` also has the bytes that open and close one.
    pub async fn scrape(&self, name: &str, file: bool) -> Result<Encoded, SinkError> {
        let plugin = self.shared.serving(name).map_err(|why| why.map_or(SinkError::Unknown, SinkError::Unavailable))?;
        // On the plugins' threads, and apart from the caller: one that hangs up must not interrupt the guest.
        let encoding = self.runtime.spawn(async move {
            let Role::Sink(sink) = &plugin.role else { return Err(SinkError::Unknown) };
            let _place =
                sink.queue.try_acquire().map_err(|_| SinkError::Unavailable("too many scrapes are waiting".into()))?;
            let bytes = sink.resident.call(&plugin, &Encode { sink, file }).await;
            Ok(Encoded {
                headers: sink.headers.clone(),
                bytes: bytes.map_err(|fault| SinkError::Unavailable(fault.message))?,
            })
        });
        encoding.await.unwrap_or_else(|error| Err(SinkError::Unavailable(error.to_string())))
    }
}

impl Sink {
    pub fn new(node: &Node, instance: Instance<SinkPlugin>, description: Description) -> anyhow::Result<Self> {
        ensure!(description.headers.len() <= MAX_HEADERS, "it declares more than {MAX_HEADERS} headers");
        let value = |text: &str| {
            let value = HeaderValue::from_str(text).ok().filter(|value| value.len() <= MAX_HEADER_BYTES);
            value.context("it declares a header or content type that HTTP cannot carry")
        };
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, value(&description.content_type)?)]);
        for (name, text) in &description.headers {
            let name = HeaderName::try_from(value(name)?.as_bytes()).context("it declares a bad header name")?;
            let reserved = RESERVED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("access-control-");
            ensure!(!reserved, "it declares the header {name}, which only the host may set");
            headers.append(name, value(text)?);
        }
        let table = node.fields();
        ensure!(description.fields.len() <= 4096, "it asks for more than 4096 fields");
        description.fields.iter().try_for_each(|name| table.select(name).map(drop))?;
        Ok(Self {
            resident: Resident::new(instance),
            queue: Semaphore::new(MAX_WAITING_SCRAPES),
            headers,
            wanted: description.fields,
            told: Mutex::default(),
        })
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let content_type = String::from_utf8_lossy(self.headers[CONTENT_TYPE].as_bytes()).into();
        let fields = if self.wanted.is_empty() { "all".into() } else { self.wanted.join(", ") };
        vec![("content type".into(), content_type), ("fields".into(), fields)]
    }

    fn batch(&self, node: &Node, fresh_instance: bool) -> Batch {
        let (mut told, mut layout) = (self.told.lock(), None);
        if fresh_instance || told.revision != node.revision() {
            let (selection, described) = self.select(node);
            (*told, layout) = (selection, Some(described));
        }
        latest_values(&told, layout)
    }

    fn select(&self, node: &Node) -> (Selection, Layout) {
        // The revision comes first: a change meanwhile then only causes another layout.
        let (revision, devices, table) = (node.revision(), node.devices(), node.fields());
        let wanted: Vec<_> = self.wanted.iter().flat_map(|name| table.select(name)).flatten().collect();
        let mut fields: Vec<_> = table.iter().filter(|(id, _)| self.wanted.is_empty() || wanted.contains(id)).collect();
        let mut first_of_family = HashMap::new();
        fields.iter().for_each(|(id, field)| _ = first_of_family.entry(&field.family).or_insert(*id));
        fields.sort_by_key(|(_, field)| first_of_family[&field.family]);
        let layout = Layout {
            devices: devices.iter().map(|device| types::device(device)).collect(),
            fields: fields.iter().map(|(_, field)| types::field(field)).collect(),
        };
        (Selection { revision, devices, fields: fields.iter().map(|(id, _)| *id).collect() }, layout)
    }
}

fn latest_values(selection: &Selection, layout: Option<Layout>) -> Batch {
    let (now, clock, mut texts) = (Moment::now(), WallClock::now(), Vec::new());
    // Read device by device, so that each is locked once and its values belong together.
    let mut by_field = vec![Vec::new(); selection.fields.len()];
    for device in selection.devices.iter() {
        let data = device.lock();
        for (rows, &field) in by_field.iter_mut().zip(&selection.fields) {
            let Ok(sample) = data.latest(field, now) else { continue };
            let value = match sample.value {
                Value::Number(number) => number,
                Value::Text(text) => {
                    texts.push(text.to_string());
                    (texts.len() - 1) as f64
                }
            };
            rows.reserve(if rows.is_empty() { selection.devices.len() } else { 0 });
            rows.push((device.index.0, clock.unix_seconds(sample.at), value));
        }
    }
    let rows = by_field.iter().map(Vec::len).sum();
    let (devices, fields) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    let (times, values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    let mut batch = Batch { layout, devices, fields, times, values, texts };
    for (field, rows) in (0..).zip(by_field) {
        for (device, time, value) in rows {
            batch.devices.push(device);
            batch.fields.push(field);
            batch.times.push(time);
            batch.values.push(value);
        }
    }
    batch
}

struct Encode<'a> {
    sink: &'a Sink,
    file: bool,
}

impl Job<SinkPlugin> for Encode<'_> {
    type Output = Vec<u8>;

    async fn run(&self, instance: &mut Instance<SinkPlugin>) -> Result<Vec<u8>, Fault> {
        let sandbox = instance.store.data().sandbox.clone();
        let batch = self.sink.batch(&sandbox.shared.node, instance.calls == 0);
        let (sink, store) = (instance.exports.accelmon_plugin_sink(), &mut instance.store);
        let calls = async {
            if !self.file {
                return sink.call_encode(&mut *store, &batch).await;
            }
            let opening = sink.call_begin(&mut *store).await?;
            let body = sink.call_encode(&mut *store, &batch).await?;
            let closing = sink.call_end(&mut *store).await?;
            Ok([opening, body, closing].into_iter().collect::<Result<Vec<_>, _>>().map(|parts| parts.concat()))
        };
        let outcome = sandbox.meter(Duration::ZERO, calls).await;
        sandbox::settle_result(store, outcome)
    }
}
