//! Streams chosen series through a sink into a file, for `accelmon record`.

use super::Sink;
use super::batches::Cursors;
use super::encode::{FileFrame, Rows};
use crate::bindings::sink_world::SinkPlugin;
use accelmon_core::{DeviceIndex, FieldId, Moment};
use accelmon_delivery::{EncodedBatch, file};
use anyhow::anyhow;
use std::fs::File;
use std::sync::Arc;

/// The file is whole after every write, so nothing has to be closed.
pub struct Recording {
    sink: Arc<Sink>,
    cursors: Cursors,
    frame: FileFrame,
}

impl Recording {
    /// Nothing is written until [`Recording::resume`].
    pub(crate) async fn new(sink: Arc<Sink>, devices: Vec<DeviceIndex>, fields: Vec<FieldId>) -> anyhow::Result<Self> {
        let framing = async {
            let (mut instance, _) = sink.resident.program.start::<SinkPlugin>().await?;
            FileFrame::of(&mut instance).await
        };
        let frame = framing.await.map_err(|error| anyhow!(error.message))?;
        Ok(Self { sink, cursors: Cursors::for_recording(devices, fields), frame })
    }

    /// Passes over everything before `at`.
    pub fn resume(&mut self, at: Moment) {
        self.cursors.restart_at(at);
    }

    /// Adds the samples up to `until`, and returns how many there were.
    pub async fn write(&mut self, file: &File, until: Moment) -> anyhow::Result<u64> {
        let mut next_series = Some(0);
        let mut samples = 0;
        while let Some(first) = next_series {
            let rows = Rows::New { cursors: &self.cursors, first, until, news: None };
            let encoded = self.sink.encode(rows).await.map_err(|error| anyhow!(error.message))?;
            let FileFrame { begin, end } = self.frame.clone();
            file::append(file, &EncodedBatch { begin, end, body: encoded.bytes, ..EncodedBatch::default() })?;
            self.cursors.advance(&encoded.extent);
            next_series = encoded.extent.rest;
            samples += encoded.samples;
        }
        Ok(samples)
    }
}
