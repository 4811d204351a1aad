//! The stretches of a recording between its pauses.

use super::figures::DeviceFigures;
use super::summary::Summary;
use accelmon_core::node::Watch;
use accelmon_core::store::Device;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{DeviceIndex, FieldId, FieldInfo, Moment, Node, catalog};
use accelmon_runtime::Recording;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

/// How long samples wait in the store for a slow disk. This is what bounds memory.
const BUFFER: Duration = Duration::from_secs(20);
/// How long a pause waits for the last tick's readings.
const LAST_READ_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Recorder {
    node: Arc<Node>,
    recording: Recording,
    file: File,
    spec: WatchSpec,
    figures: Vec<DeviceFigures>,
    /// `None` while paused, when nothing is sampled fast.
    stretch: Option<OpenStretch>,
    /// Keeps the readings of the energy counter, which need not be faster than the node's.
    _counter_watch: Watch,
    recorded: Duration,
    written: u64,
}

struct OpenStretch {
    since: Moment,
    _watch: Watch,
}

impl Recorder {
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
        let counter = WatchSpec { fields: vec![catalog::ENERGY], period: node.settings().period, ..spec.clone() };
        let _counter_watch = node.watch(counter);
        let table = node.fields();
        let has_node_field = fields.iter().any(|&id| table.get(id).is_some_and(FieldInfo::is_of_node));
        let figures = devices
            .into_iter()
            .chain(has_node_field.then(|| node.own().clone()))
            .map(|device| DeviceFigures::new(device, &fields, period))
            .collect();
        Self {
            node,
            recording,
            file,
            spec,
            figures,
            stretch: None,
            _counter_watch,
            recorded: Duration::ZERO,
            written: 0,
        }
    }

    pub fn resume(&mut self) {
        if self.stretch.is_none() {
            let now = self.node.clock().now();
            self.recording.resume(now);
            self.figures.iter_mut().for_each(|figures| figures.begin_stretch(now));
            self.stretch = Some(OpenStretch { since: now, _watch: self.node.watch(self.spec.clone()) });
        }
    }

    pub async fn pause(&mut self) -> anyhow::Result<()> {
        let Some(OpenStretch { since, .. }) = self.stretch else {
            // Even a recording of nothing is a readable file.
            return self.recording.write(&self.file, Moment::DAWN).await.map(drop);
        };
        let now = self.node.clock().now();
        self.node.refresh(false, LAST_READ_TIMEOUT);
        let written = self.write_until(now).await;
        self.figures.iter_mut().for_each(|figures| figures.end_stretch(since, now));
        self.recorded += now.since(since);
        self.stretch = None;
        written
    }

    pub async fn write(&mut self) -> anyhow::Result<()> {
        self.write_until(if self.stretch.is_some() { self.node.clock().now() } else { Moment::DAWN }).await
    }

    async fn write_until(&mut self, until: Moment) -> anyhow::Result<()> {
        self.figures.iter_mut().for_each(|figures| figures.catch_up(until));
        self.written += self.recording.write(&self.file, until).await?;
        Ok(())
    }

    pub fn summary(&self) -> Summary {
        let fields = self.node.fields();
        let mut devices: Vec<_> = self.figures.iter().map(|figures| figures.summarise(&fields)).collect();
        let node = devices.pop_if(|last| last.index == DeviceIndex::NODE).map(|own| own.fields).unwrap_or_default();
        Summary { seconds: self.recorded.as_secs_f64(), samples: self.written, devices, node }
    }
}
