//! A watched field's latest value, and its history one sample at a time.

use super::fields::{self, Conversion, FieldSource, RdcValue};
use super::proto::{self, FieldType, latest_value, since_value};
use super::status::{Code, RdcResult};
use super::watches::Window;
use super::{Rdc, SHORT_TEXT, fit};
use accelmon_core::clock::WallClock;
use accelmon_core::health::kind::XID;
use accelmon_core::store::{Device, DeviceData, Series};
use accelmon_core::watch::Retention;
use accelmon_core::{FieldId, Moment, Sample, Value, catalog};

impl Rdc {
    pub(super) fn latest(&self, query: &proto::LatestQuery) -> RdcResult<proto::LatestValue> {
        let meaning = fields::meaning(&self.host.node, query.field_id)?;
        let rdc_devices = self.rdc_devices();
        let device = rdc_devices.device(query.gpu_index)?;
        let now = Moment::now();
        let watches = self.watches.lock();
        let ends = watches.windows(device.index, query.field_id).map(|window| window.end(Moment::NEVER));
        let until = ends.max().ok_or(Code::NotFound)?;
        drop(watches);
        let (at, value) = match meaning {
            FieldSource::Unread => return Err(Code::NotFound),
            FieldSource::Events(kind, xid) => {
                let windows: Vec<_> = self.watches.lock().windows(device.index, query.field_id).collect();
                self.events(device, kind, xid, &windows).pop().ok_or(Code::NotFound)?
            }
            FieldSource::Fixed(constant) => (now.min(until), constant.read(&rdc_devices, query.gpu_index)?),
            FieldSource::Stored(field, conversion) => {
                let data = self.host.node.holder_of(field, device).lock();
                let sample = last_until(&data, data.stand_in(field), until, now)?;
                (sample.at, convert(conversion, sample.value, &data, now)?)
            }
        };
        use latest_value::Value::*;
        let (r#type, value) = value.encode(LInt, Dbl, Str);
        let ts = unix_millis(WallClock::now(), at);
        Ok(proto::LatestValue { status: 0, field_id: query.field_id, rdc_status: 0, ts, r#type, value })
    }

    pub(super) fn since(&self, query: &proto::SinceQuery) -> RdcResult<proto::SinceValue> {
        let meaning = fields::meaning(&self.host.node, query.field_id)?;
        let rdc_devices = self.rdc_devices();
        let device = rdc_devices.device(query.gpu_index)?;
        let now = Moment::now();
        let clock = WallClock::now();
        let windows: Vec<_> = self.watches.lock().windows(device.index, query.field_id).collect();
        let moment = |millis: u64| clock.at_unix_micros(millis.saturating_mul(1000).try_into().unwrap_or(i64::MAX));
        let since = moment(query.since_time_stamp);
        let (at, next, value) = match meaning {
            FieldSource::Unread => return Err(Code::NotFound),
            FieldSource::Events(kind, xid) => {
                let mut events = self.events(device, kind, xid, &windows).into_iter();
                let (at, text) = events.find(|&(at, _)| at >= since).ok_or(Code::NotFound)?;
                (at, None, text)
            }
            // A constant has no history, so it is given as one sample, taken at the start of the current period.
            FieldSource::Fixed(constant) => {
                let at = windows.iter().map(|window| window.period_start(window.end(now)).max(window.opened)).max();
                (
                    at.filter(|&at| at >= since).ok_or(Code::NotFound)?,
                    None,
                    constant.read(&rdc_devices, query.gpu_index)?,
                )
            }
            FieldSource::Stored(field, conversion) => {
                let data = self.host.node.holder_of(field, device).lock();
                let first = |since| first_since(&data, data.stand_in(field), &windows, since, now);
                let sample = first(since).ok_or(Code::NotFound)?;
                // Timestamps are whole milliseconds, so a second sample within one is passed over.
                let next = first(moment(unix_millis(clock, sample.at) + 1)).map(|next| next.at);
                (sample.at, next, convert(conversion, sample.value, &data, now)?)
            }
        };
        use since_value::Value::*;
        let (r#type, value) = value.encode(LInt, Dbl, Str);
        let ts = unix_millis(clock, at);
        let next_since_time_stamp = next.map_or(ts + 1, |next| unix_millis(clock, next));
        Ok(proto::SinceValue {
            status: 0,
            next_since_time_stamp,
            field_id: query.field_id,
            rdc_status: 0,
            ts,
            r#type,
            value,
        })
    }

    /// The events that fell in any of the windows, oldest first.
    fn events(&self, device: &Device, kind: &str, xid: Option<u32>, windows: &[Window]) -> Vec<(Moment, RdcValue)> {
        let id = Some(device.identity().id.clone());
        let clock = WallClock::now();
        let is_watched = |at| windows.iter().any(|window| (window.opened..=window.end(Moment::NEVER)).contains(&at));
        let found = self.host.health.events.find(|event| {
            let is_kind = event.what.kind == kind || event.what.kind == XID && event.what.code == xid;
            event.device_id == id && is_kind && is_watched(clock.at_unix_seconds(event.time))
        });
        found
            .iter()
            .map(|event| (clock.at_unix_seconds(event.time), RdcValue::Text(fit(&event.what.message, SHORT_TEXT))))
            .collect()
    }
}

/// The current sample. If the watch ended at `until`, it is the last sample before that, until it goes stale.
fn last_until(data: &DeviceData, field: FieldId, until: Moment, now: Moment) -> RdcResult<Sample> {
    let current = data.latest(field, now)?;
    if current.at <= until {
        return Ok(current);
    }
    let series = data.series(field).ok_or(Code::NotFound)?;
    let recent = series.history(now - series.lifetime(), Retention::ALL, now);
    recent.take_while(|&(at, _)| at <= until).last().map(number_sample).ok_or(Code::NotFound)
}

/// The oldest sample from `since` on that any window shows.
///
/// A field that is watched but has no history, such as text, gives its latest sample.
fn first_since(data: &DeviceData, field: FieldId, windows: &[Window], since: Moment, now: Moment) -> Option<Sample> {
    let series = data.series(field)?;
    let newest = data.latest(field, now).map_or(now, |sample| sample.at);
    let first =
        |since| windows.iter().filter_map(|window| window.first(series, since, newest, now)).min_by_key(|&(at, _)| at);
    first(since).map(number_sample).or_else(|| {
        let has_no_history = windows.iter().any(|window| window.closed.is_none()) && first(Moment::DAWN).is_none();
        data.latest(field, now).ok().filter(|latest| has_no_history && latest.at >= since)
    })
}

impl Window {
    fn end(&self, now: Moment) -> Moment {
        self.closed.unwrap_or(now)
    }

    fn period_start(&self, at: Moment) -> Moment {
        at.next_tick(self.period) - self.period
    }

    /// The oldest sample from `since` on that this window shows. It takes binary searches, however long the history is.
    fn first(&self, series: &Series, since: Moment, newest: Moment, now: Moment) -> Option<(Moment, f64)> {
        let is_fastest_watch = series.period().is_some_and(|period| period >= self.period);
        if is_fastest_watch && self.closed.is_none() {
            return series.history(since.max(self.opened), self.retention, now).next();
        }
        // The store samples faster, or for longer, than this watch asked. So show only the first sample of each of
        // the watch's periods, and only as many periods as it keeps samples.
        let earlier_periods = u32::try_from(self.retention.samples.checked_sub(1)?).unwrap_or(u32::MAX);
        let oldest = self.period_start(self.end(newest)) - self.period.saturating_mul(earlier_periods);
        let from = |since: Moment| series.history(since.max(self.opened), Retention::ALL, now).next();
        let since = since.max(oldest).max(now - self.retention.age).max(self.opened);
        let sample = from(self.period_start(since))
            .filter(|&(at, _)| at >= since)
            .or_else(|| from(since.next_tick(self.period)));
        sample.filter(|&(at, _)| at <= self.end(Moment::NEVER))
    }
}

impl RdcValue {
    /// The type and the value, as either reply holds them.
    fn encode<T>(self, integer: fn(u64) -> T, double: fn(f64) -> T, text: fn(String) -> T) -> (i32, Option<T>) {
        let (kind, value) = match self {
            Self::Integer(value) => (FieldType::Integer, integer(value as u64)),
            Self::Double(value) => (FieldType::Double, double(value)),
            Self::Text(value) => (FieldType::String, text(value)),
        };
        (kind.into(), Some(value))
    }
}

fn convert(conversion: Conversion, value: Value, data: &DeviceData, now: Moment) -> RdcResult<RdcValue> {
    conversion.apply(value, || data.latest(catalog::MEMORY_BANDWIDTH_MAX, now)?.value.number().ok_or(Code::NoData))
}

fn number_sample((at, number): (Moment, f64)) -> Sample {
    Sample { at, value: Value::Number(number) }
}

fn unix_millis(clock: WallClock, at: Moment) -> u64 {
    clock.unix_micros(at).max(0) as u64 / 1000
}
