//! The calls into a sink: one batch, and the bytes that open and close a file.

use super::batches::{BatchExtent, Cursors, Selection};
use crate::bindings::delivery::News;
use crate::bindings::sink::Batch;
use crate::bindings::sink_world::SinkPlugin;
use crate::call_error::CallError;
use crate::kinds::resident::ResidentCall;
use crate::sandbox::Instance;
use accelmon_core::{Moment, Node};
use parking_lot::Mutex;
use std::time::Duration;

const MAX_FRAME_BYTES: usize = 64 << 10;

/// Which samples a batch holds.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Latest,
    /// The latest values with this news, between the bytes that open and close a file.
    Preview(&'a News),
    New {
        cursors: &'a Cursors,
        first: usize,
        until: Moment,
        news: Option<&'a News>,
    },
}

pub struct Encoded {
    pub bytes: Vec<u8>,
    pub extra_requests: Vec<(String, Vec<u8>)>,
    pub samples: u64,
    pub extent: BatchExtent,
}

/// The bytes that open and close a file.
#[derive(Clone, Default)]
pub struct FileFrame {
    pub begin: Vec<u8>,
    pub end: Vec<u8>,
}

impl FileFrame {
    pub async fn of(instance: &mut Instance<SinkPlugin>) -> Result<Self, CallError> {
        let sink = instance.exports.accelmon_plugin_sink();
        let store = &mut instance.store;
        let sandbox = store.data().sandbox.clone();
        let calls = async {
            let begin = sink.call_begin(&mut *store).await?;
            let end = sink.call_end(&mut *store).await?;
            Ok(begin.and_then(|begin| Ok(Self { begin, end: end? })))
        };
        let outcome = sandbox.meter(Duration::ZERO, calls).await;
        let frame = store.data_mut().finish_call(outcome)?;
        if frame.begin.len() + frame.end.len() > MAX_FRAME_BYTES {
            return Err(CallError::new("what opens and closes its files is over 64 KiB"));
        }
        Ok(frame)
    }
}

pub struct Encode<'a> {
    /// The fields and families that the sink has asked for, or `None` for all.
    pub wanted: Option<&'a [String]>,
    pub with_node: bool,
    /// The devices and fields that the instance was last told of.
    pub selection: &'a Mutex<Selection>,
    pub rows: Rows<'a>,
}

impl Encode<'_> {
    /// The batch has a layout if the instance is new, or if the devices or fields have changed.
    fn fill_batch(&self, node: &Node, is_new_instance: bool) -> (Batch, BatchExtent) {
        let mut selection = self.selection.lock();
        let mut layout = None;
        if is_new_instance || selection.revision != node.revision() {
            let (current, described) = Selection::new(node, self.wanted, self.with_node);
            *selection = current;
            layout = Some(described);
        }
        match self.rows {
            Rows::Latest | Rows::Preview(_) => (selection.latest(layout, node.clock().now()), BatchExtent::default()),
            Rows::New { cursors, first, until, .. } => selection.new_samples(layout, cursors, first, until),
        }
    }
}

impl ResidentCall<SinkPlugin> for Encode<'_> {
    type Output = Encoded;

    async fn run(&self, instance: &mut Instance<SinkPlugin>) -> Result<Encoded, CallError> {
        let frame = match self.rows {
            Rows::Preview(_) => Some(FileFrame::of(instance).await?),
            _ => None,
        };
        let sandbox = instance.store.data().sandbox.clone();
        let (batch, extent) = self.fill_batch(&sandbox.services().node, instance.calls == 0);
        let sink = instance.exports.accelmon_plugin_sink();
        let store = &mut instance.store;
        store.data_mut().delivery.news = match self.rows {
            Rows::Latest => None,
            Rows::Preview(news) => Some(news.clone()),
            Rows::New { news, .. } => news.cloned(),
        };
        let outcome = sandbox.meter(Duration::ZERO, sink.call_encode(&mut *store, &batch)).await;
        let extra_requests = std::mem::take(&mut store.data_mut().delivery).extra_requests;
        let body = store.data_mut().finish_call(outcome)?;
        let bytes = match frame {
            Some(frame) => [frame.begin, body, frame.end].concat(),
            None => body,
        };
        Ok(Encoded { bytes, extra_requests, samples: batch.values.len() as u64, extent })
    }
}
