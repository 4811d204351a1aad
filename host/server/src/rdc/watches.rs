//! RDC's watches. Each keeps fields sampled, and opens a window on their history.

use super::fields::{self, FieldSource};
use super::status::{Code, RdcResult};
use super::{Rdc, proto};
use crate::blocking;
use accelmon_core::node::Watch;
use accelmon_core::watch::{MIN_PERIOD, Retention, WatchSpec};
use accelmon_core::{DeviceIndex, FieldId, Moment};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// Watches are limited, since changing one takes time in proportion to their number.
const MAX_WATCHES: usize = 512;
/// How long samples outlast their watch, at most.
const MAX_LINGER: Duration = Duration::from_secs(3600);
const FIRST_READ_TIMEOUT: Duration = Duration::from_millis(500);
/// The slowest read, `pcie_bw`, counts for a second.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(3);

/// The part of a series that one watch asked for. The store may hold more, for other readers.
#[derive(Clone, Copy)]
pub struct Window {
    pub period: Duration,
    pub retention: Retention,
    pub opened: Moment,
    pub closed: Option<Moment>,
}

struct RdcWatch {
    pair: proto::GroupPair,
    /// RDC's field ids, sorted.
    ids: Vec<u32>,
    /// Sorted.
    devices: Vec<DeviceIndex>,
    fields: Vec<FieldId>,
    window: Window,
    _watch: Watch,
    /// Removes a closed entry once its samples have aged out.
    expiry: JoinSet<()>,
}

#[derive(Default)]
pub struct RdcWatches(Vec<RdcWatch>);

impl RdcWatches {
    pub fn windows(&self, device: DeviceIndex, id: u32) -> impl Iterator<Item = Window> {
        let covers = move |entry: &&RdcWatch| {
            entry.ids.binary_search(&id).is_ok() && entry.devices.binary_search(&device).is_ok()
        };
        self.0.iter().filter(covers).map(|entry| entry.window)
    }

    pub fn forget(&mut self, which: impl Fn(proto::GroupPair) -> bool) {
        self.0.retain(|entry| !which(entry.pair));
    }

    fn open(&self) -> impl Iterator<Item = &RdcWatch> {
        self.0.iter().filter(|entry| entry.window.closed.is_none())
    }

    fn make_room(&mut self, pair: proto::GroupPair) -> RdcResult<()> {
        if self.open().any(|entry| entry.pair == pair) {
            return Err(Code::Conflict);
        }
        self.forget(|other| other == pair);
        if self.0.len() >= MAX_WATCHES {
            let oldest_closed = self.0.iter().position(|entry| entry.window.closed.is_some());
            self.0.remove(oldest_closed.ok_or(Code::LimitReached)?);
        }
        Ok(())
    }
}

impl Rdc {
    pub(super) async fn watch(&self, request: proto::NewWatch) -> RdcResult<()> {
        self.add_watch(request)?;
        // Sample at once, so that a client that asks straight after this call gets a value.
        self.refresh(false, FIRST_READ_TIMEOUT).await;
        Ok(())
    }

    fn add_watch(&self, request: proto::NewWatch) -> RdcResult<()> {
        let node = &self.host.node;
        let proto::NewWatch { group_id, field_group_id, max_keep_age, .. } = request;
        let mut devices = self.group_devices(group_id)?;
        let mut ids = self.field_group(field_group_id)?.field_ids;
        if max_keep_age.is_nan() || max_keep_age < 0.0 {
            return Err(Code::BadParameter);
        }
        let age = Duration::try_from_secs_f64(max_keep_age).unwrap_or(Duration::MAX);
        let period = period(request.update_freq);
        let samples = request.max_keep_samples as usize;
        let pair = proto::GroupPair { group_id, field_group_id };
        let mut watches = self.watches.lock();
        watches.make_room(pair)?;
        devices.sort_unstable();
        ids.sort_unstable();
        let stored = ids.iter().filter_map(|&id| match fields::meaning(node, id) {
            Ok(FieldSource::Stored(field, _)) => Some(field),
            _ => None,
        });
        let fields: Vec<_> = stored.collect();
        // A slow watch shows one of the node's samples in each period, and the store must keep those between too.
        let stored_per_period = period.div_duration_f64(node.settings().period).ceil() as usize;
        let retention = Retention { age, samples: samples.saturating_mul(stored_per_period) };
        let window = Window { period, retention: Retention { age, samples }, opened: Moment::now(), closed: None };
        let _watch =
            node.watch(WatchSpec { devices: Some(devices.clone()), fields: fields.clone(), period, retention });
        watches.0.push(RdcWatch { pair, ids, devices, fields, window, _watch, expiry: JoinSet::new() });
        Ok(())
    }

    /// Sampling stops, and what was sampled can be read until it ages out.
    pub(super) fn unwatch(&self, pair: proto::GroupPair) -> RdcResult<()> {
        let mut watches = self.watches.lock();
        let now = Moment::now();
        let entry = watches.0.iter_mut().find(|entry| entry.pair == pair).ok_or(Code::NotFound)?;
        if entry.window.closed.is_some() {
            return Ok(());
        }
        entry.window.closed = Some(now);
        let Window { period, retention: Retention { age, samples }, .. } = entry.window;
        let linger = age.min(MAX_LINGER);
        let span = period.saturating_mul(samples as u32);
        let devices = Some(entry.devices.clone());
        let fields = entry.fields.clone();
        let retention = Retention::for_age(age.min(span.saturating_add(linger)));
        entry._watch = self.host.node.watch(WatchSpec { devices, fields, period: Duration::MAX, retention });
        let all = Arc::downgrade(&self.watches);
        entry.expiry.spawn(async move {
            tokio::time::sleep(linger).await;
            if let Some(watches) = all.upgrade() {
                watches.lock().forget(|other| other == pair);
            }
        });
        Ok(())
    }

    pub(super) async fn update_all(&self, request: proto::Update) -> RdcResult<()> {
        if request.wait_for_update == 1 {
            let is_slow = |index, field| {
                self.host
                    .node
                    .device(index)
                    .is_some_and(|device| device.lock().series(field).is_some_and(|series| series.is_slow()))
            };
            let has_slow = |entry: &RdcWatch| {
                entry.devices.iter().any(|&index| entry.fields.iter().any(|&field| is_slow(index, field)))
            };
            let slow = self.watches.lock().open().any(has_slow);
            self.refresh(slow, UPDATE_TIMEOUT).await;
        }
        Ok(())
    }

    /// Samples and derives the watched fields now. A field that misses the time limit keeps its previous sample.
    async fn refresh(&self, slow: bool, time_limit: Duration) {
        let node = self.host.node.clone();
        let refresh = async {
            blocking::run(move || node.refresh(slow, time_limit)).await.ok();
            let has_derived = |entry: &RdcWatch| entry.fields.iter().any(|field| field.is_derived());
            let needs_deriving = self.watches.lock().open().any(has_derived);
            if needs_deriving {
                self.host.plugins.derive_now().await;
            }
        };
        timeout(time_limit, refresh).await.ok();
    }
}

/// RDC's `update_freq` is a period in microseconds, of which whole milliseconds count.
pub fn period(update_freq: u64) -> Duration {
    Duration::from_millis(update_freq / 1000).max(MIN_PERIOD)
}
