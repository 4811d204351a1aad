//! The stretches of a recording between its pauses.

use super::summary::{Summary, Tally};
use accelmon_core::node::Watch;
use accelmon_core::store::Device;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{FieldId, Moment, Node, catalog};
use accelmon_runtime::sink::Recording;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

/// How long samples wait in the store for a slow disk. This is what bounds memory.
const BUFFER: Duration = Duration::from_secs(20);
/// For the last tick's readings to arrive, from a worker too.
const LAST_READ_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Session {
    node: Arc<Node>,
    recording: Recording,
    file: File,
    spec: WatchSpec,
    tallies: Vec<Tally>,
    /// The watch of the current stretch, and its start. While paused, nothing is sampled fast.
    stretch: Option<(Watch, Moment)>,
    recorded: Duration,
    written: u64,
}

impl Session {
    pub fn new(
        node: Arc<Node>,
        recording: Recording,
        file: File,
        devices: Vec<Arc<Device>>,
        fields: Vec<FieldId>,
        period: Duration,
    ) -> Self {
        let spec = WatchSpec {
            devices: Some(devices.iter().map(|device| device.index).collect()),
            // The summary's energy needs power, whether or not that is written.
            fields: [&fields[..], &[catalog::POWER]].concat(),
            period,
            retention: Retention::for_age(BUFFER.max(2 * period)),
        };
        let tallies = devices.into_iter().map(|device| Tally::new(device, &fields)).collect();
        Self { node, recording, file, spec, tallies, stretch: None, recorded: Duration::ZERO, written: 0 }
    }

    pub fn resume(&mut self) {
        if self.stretch.is_none() {
            let now = Moment::now();
            self.recording.resume(now);
            self.tallies.iter_mut().for_each(|tally| tally.resume(now));
            self.stretch = Some((self.node.watch(self.spec.clone()), now));
        }
    }

    pub async fn pause(&mut self) -> anyhow::Result<()> {
        let Some((_, since)) = self.stretch else {
            // Even a recording of nothing is a readable file.
            return self.recording.write(&self.file, Moment::DAWN).await.map(drop);
        };
        let now = Moment::now();
        self.node.refresh(false, LAST_READ_TIMEOUT);
        let written = self.write_until(now).await;
        self.tallies.iter_mut().for_each(|tally| tally.end_stretch(since, now));
        self.recorded += now.since(since);
        self.stretch = None;
        written
    }

    pub async fn write(&mut self) -> anyhow::Result<()> {
        self.write_until(if self.stretch.is_some() { Moment::now() } else { Moment::DAWN }).await
    }

    async fn write_until(&mut self, until: Moment) -> anyhow::Result<()> {
        self.tallies.iter_mut().for_each(|tally| tally.read(until));
        self.written += self.recording.write(&self.file, until).await?;
        Ok(())
    }

    pub fn summary(&self) -> Summary {
        let fields = self.node.fields();
        let devices = self.tallies.iter().map(|tally| tally.summarise(&fields)).collect();
        Summary { seconds: self.recorded.as_secs_f64(), samples: self.written, devices }
    }
}
