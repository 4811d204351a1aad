//! What is known of the node: its present, unless the daemon is silent, and its devices' recent past.

use super::metric::Metric;
use super::poller::Snapshot;
use accelmon_server::api::devices::ListedDevice;
use accelmon_server::api::readings::DeviceValues;
use std::collections::{HashMap, VecDeque};

/// A sparkline has a column for each poll, and this fills the widest of terminals.
const KEPT_POLLS: usize = 400;
/// A full block would merge with the row above.
const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];

type MetricValues = [Option<f64>; Metric::ALL.len()];

pub struct Timeline {
    last: Snapshot,
    outage: Option<String>,
    /// By device id, since a restarted daemon may number its devices differently. Newest first.
    past: HashMap<String, VecDeque<MetricValues>>,
}

impl Timeline {
    pub fn new(first: Snapshot) -> Self {
        let mut timeline = Self { last: first, outage: None, past: HashMap::new() };
        timeline.record();
        timeline
    }

    pub fn advance(&mut self, snapshot: anyhow::Result<Snapshot>) {
        match snapshot {
            Ok(snapshot) => {
                self.last = snapshot;
                self.outage = None;
            }
            Err(error) => self.outage = Some(format!("{error:#}")),
        }
        self.record();
    }

    fn record(&mut self) {
        let devices = &self.last.latest.devices;
        self.past.retain(|id, _| devices.iter().any(|device| device.id == *id));
        for device in devices {
            let polls = self.past.entry(device.id.clone()).or_default();
            polls.push_front(Metric::ALL.map(|metric| metric.read(device).ok().filter(|_| self.outage.is_none())));
            polls.truncate(KEPT_POLLS);
        }
    }

    /// The current snapshot, or why there is none. The view gets readings only from here, so it cannot show old ones.
    pub fn present(&self) -> Result<&Snapshot, &str> {
        self.outage.as_deref().map_or(Ok(&self.last), Err)
    }

    pub fn readings(&self, device: &ListedDevice) -> Option<&DeviceValues<'static>> {
        self.present().ok()?.readings(device)
    }

    /// As last listed, with partitions after their parent.
    pub fn devices(&self) -> Vec<&ListedDevice> {
        let mut devices: Vec<_> = self.last.overview.devices.iter().collect();
        devices.sort_by_key(|device| (device.parent.unwrap_or(device.index), device.parent.is_some()));
        devices
    }

    /// A column for each poll, the newest on the right. A missing reading is blank, and zero is the lowest bar.
    pub fn sparkline(&self, device: &ListedDevice, metric: Metric, width: usize) -> String {
        let polls = self.past.get(&device.id);
        let values: Vec<_> = (0..width).rev().map(|age| polls?.get(age)?[metric as usize]).collect();
        let ceiling = self.last.readings(device).and_then(|readings| metric.ceiling(readings));
        let top = values.iter().flatten().copied().chain(ceiling).fold(f64::MIN_POSITIVE, f64::max);
        let bar = |value: f64| BARS[(value / top * (BARS.len() - 1) as f64).round() as usize];
        values.into_iter().map(|value| value.map_or(' ', bar)).collect()
    }
}
