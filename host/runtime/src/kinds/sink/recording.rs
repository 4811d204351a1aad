//! Streams chosen series through a sink into a file, for `accelmon record`.

use super::batches::Cursors;
use super::{Rows, frame};
use crate::Plugins;
use crate::bindings::sink_world::SinkPlugin;
use crate::plugin::Plugin;
use accelmon_core::{DeviceIndex, FieldId, Moment};
use accelmon_delivery::{Parcel, file};
use anyhow::{Context, anyhow};
use std::fs::File;
use std::sync::Arc;

/// The file is whole after every write, so nothing has to be closed.
pub struct Recording {
    plugin: Arc<Plugin>,
    cursors: Cursors,
    /// With the bytes that open and close the file, and no body.
    frame: Parcel,
}

impl Plugins {
    /// Prepares to record through the named sink. Nothing is written until [`Recording::resume`].
    pub async fn record(
        &self,
        sink: &str,
        mut devices: Vec<DeviceIndex>,
        mut fields: Vec<FieldId>,
    ) -> anyhow::Result<Recording> {
        let plugin =
            self.shared.awaken(sink).await.map_err(|why| anyhow!(why.unwrap_or("there is no such sink".into())))?;
        plugin.sink().filter(|sink| !sink.push_only).context("it is not a sink that can write a file")?;
        let framing = async { frame(&mut plugin.program.start::<SinkPlugin>().await?.0).await };
        let (begin, end) = framing.await.map_err(|fault| anyhow!(fault.message))?;
        devices.sort_unstable();
        fields.sort_unstable();
        let mut cursors = Cursors::starting_at(Moment(i64::MAX - 1));
        cursors.only = Some((devices, fields));
        Ok(Recording { plugin, cursors, frame: Parcel { begin, end, ..Parcel::default() } })
    }
}

impl Recording {
    /// Passes over everything before `at`.
    pub fn resume(&mut self, at: Moment) {
        let only = self.cursors.only.take();
        self.cursors = Cursors::starting_at(at);
        self.cursors.only = only;
    }

    /// Adds the samples up to `until`, and returns how many there were.
    pub async fn write(&mut self, file: &File, until: Moment) -> anyhow::Result<u64> {
        let sink = self.plugin.sink().context("it is not a sink")?;
        let mut next = Some(0);
        let mut samples = 0;
        while let Some(first) = next {
            let rows = Rows::New { cursors: &self.cursors, first, until, news: None };
            let encoded = sink.encode(&self.plugin, rows, false).await.map_err(|fault| anyhow!(fault.message))?;
            file::append(file, &Parcel { body: encoded.bytes, ..self.frame.clone() })?;
            self.cursors.advance(&encoded.coverage);
            next = encoded.coverage.rest;
            samples = samples + encoded.samples;
        }
        Ok(samples)
    }
}
