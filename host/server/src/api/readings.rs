//! `/api/v1/fields`, `latest` and `history`.

use super::reply::ApiResult;
use crate::Host;
use crate::device_list::DeviceList;
use accelmon_core::clock::WallClock;
use accelmon_core::field::FieldTable;
use accelmon_core::store::Device;
use accelmon_core::watch::Retention;
use accelmon_core::{Absence, DeviceIndex, DeviceState, FieldId, FieldInfo, Kind, Moment, Node, Sample, Value};
use anyhow::{Context, anyhow};
use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// History is served in pages, since a device cannot be sampled while its samples are being copied.
const MAX_PAGE_SAMPLES: usize = 100_000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadingsQuery {
    pub devices: DeviceList,
    /// Fields or families, with commas between them.
    pub fields: Option<String>,
}

/// A [`ReadingsQuery`] whose names have been resolved. `None` stands for all.
pub(super) struct ResolvedQuery {
    pub devices: Option<Vec<DeviceIndex>>,
    pub fields: Option<Vec<FieldId>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LatestReadings<'a> {
    pub time: f64,
    pub devices: Vec<DeviceValues<'a>>,
    /// Those of the chosen fields that are the node's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node: BTreeMap<String, NodeValue>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeValue {
    pub unit: String,
    #[serde(flatten)]
    pub reading: NodeReading,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NodeReading {
    Present { value: f64, time: f64 },
    Absent { absent: Absence },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeviceValues<'a> {
    pub index: DeviceIndex,
    pub id: String,
    pub simulated: bool,
    pub state: DeviceState,
    pub values: BTreeMap<Cow<'a, str>, TimedValue>,
    /// Unsupported fields are here only if they were asked for by name.
    pub absent: BTreeMap<Cow<'a, str>, Absence>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TimedValue {
    pub value: serde_json::Value,
    pub time: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    /// A field of the node's needs none.
    device: Option<DeviceIndex>,
    field: String,
    since: Option<f64>,
    #[serde(default, with = "humantime_serde")]
    last: Option<Duration>,
}

#[derive(Serialize)]
pub(super) struct HistoryPage {
    device: Option<DeviceIndex>,
    field: String,
    unit: String,
    times: Vec<f64>,
    values: Vec<f64>,
    /// The `since` of the next page, if this one is full.
    next: Option<f64>,
}

impl ReadingsQuery {
    pub(super) fn resolve(&self, node: &Node) -> anyhow::Result<ResolvedQuery> {
        let devices = self.devices.0.as_deref().map(|named| node.choose_devices(Some(named))).transpose()?;
        let fields = self.fields.as_deref().map(|names| select_fields(&node.fields(), names)).transpose()?;
        Ok(ResolvedQuery { devices, fields })
    }
}

/// The fields that a list of names and families stands for, each once and in the order given.
pub fn select_fields(table: &FieldTable, names: &str) -> anyhow::Result<Vec<FieldId>> {
    let mut fields = Vec::new();
    let mut seen = HashSet::new();
    for name in names.split(',') {
        fields.extend(table.select(name)?.into_iter().filter(|&field| seen.insert(field)));
    }
    Ok(fields)
}

impl ResolvedQuery {
    pub fn latest<'a>(&self, node: &Node, table: &'a FieldTable) -> LatestReadings<'a> {
        let now = node.clock().now();
        let clock = WallClock::now();
        let fields: Vec<_> = match &self.fields {
            Some(ids) => ids.iter().filter_map(|&id| Some((id, table.get(id)?))).collect(),
            None => table.iter().collect(),
        };
        let (of_node, fields): (Vec<_>, Vec<_>) = fields.into_iter().partition(|(_, field)| field.is_of_node());
        let read_own = |(id, field): (FieldId, &FieldInfo)| {
            let reading = match node.own().latest(id) {
                Ok(Sample { at, value }) => {
                    NodeReading::Present { value: value.number().unwrap_or_default(), time: clock.unix_seconds(at) }
                }
                Err(absent) => NodeReading::Absent { absent },
            };
            (field.name.clone(), NodeValue { unit: field.unit.clone(), reading })
        };
        let read = |device: &Arc<Device>| {
            let data = device.lock();
            let mut values = Vec::new();
            let mut absent = Vec::new();
            for &(id, field) in &fields {
                let name = Cow::from(&field.name);
                match data.latest(id, now) {
                    Ok(sample) => values
                        .push((name, TimedValue { value: to_json(sample.value), time: clock.unix_seconds(sample.at) })),
                    Err(Absence::Unsupported) if self.fields.is_none() => {}
                    Err(why) => absent.push((name, why)),
                }
            }
            let id = data.identity.id.clone();
            let simulated = data.identity.info.simulated;
            let state = data.state;
            drop(data);
            DeviceValues {
                index: device.index,
                id,
                simulated,
                state,
                values: values.into_iter().collect(),
                absent: absent.into_iter().collect(),
            }
        };
        let chosen =
            |device: &&Arc<Device>| self.devices.as_ref().is_none_or(|list| list.binary_search(&device.index).is_ok());
        LatestReadings {
            time: clock.unix_seconds(now),
            devices: node.devices().iter().filter(chosen).map(read).collect(),
            node: of_node.into_iter().map(read_own).collect(),
        }
    }
}

fn to_json(value: Value) -> serde_json::Value {
    match value {
        Value::Number(number) => number.into(),
        Value::Text(text) => (*text).into(),
    }
}

pub(super) async fn fields(State(host): State<Arc<Host>>) -> Json<Vec<FieldInfo>> {
    let table = host.node.fields();
    Json(table.listed().map(|(_, field)| field.clone()).collect())
}

pub(super) async fn latest(
    State(host): State<Arc<Host>>,
    query: Result<Query<ReadingsQuery>, QueryRejection>,
) -> ApiResult<Response> {
    Ok(Json(query?.resolve(&host.node)?.latest(&host.node, &host.node.fields())).into_response())
}

pub(super) async fn history(
    State(host): State<Arc<Host>>,
    query: Result<Query<HistoryQuery>, QueryRejection>,
) -> ApiResult<Json<HistoryPage>> {
    let Query(query) = query?;
    let table = host.node.fields();
    let clock = WallClock::now();
    let numeric_field = match table.select(&query.field)?[..] {
        [id] => table.get(id).filter(|field| field.kind != Kind::Text).map(|field| (id, field)),
        _ => None,
    };
    let (id, field) = numeric_field.with_context(|| format!("{:?} is not one numeric field", query.field))?;
    let holder = match query.device {
        _ if field.is_of_node() => host.node.own().clone(),
        Some(index) => host.node.device(index).with_context(|| format!("there is no device {index}"))?,
        None => return Err(anyhow!("{} is a field of each device, so name one with device=INDEX", field.name).into()),
    };
    let since = match query.since {
        None => Moment::DAWN,
        Some(seconds) if seconds.is_finite() => clock.at_unix_seconds(seconds),
        Some(_) => return Err(anyhow!("since is a time in Unix seconds").into()),
    };
    let view = query.last.map_or(Retention::ALL, Retention::for_age);
    let data = holder.lock();
    let stored = data.series(id).into_iter().flat_map(|series| series.history(since, view, Moment::now()));
    let mut samples = stored.map(|(at, value)| (clock.unix_seconds(at), value));
    let (times, values) = samples.by_ref().take(MAX_PAGE_SAMPLES).unzip();
    let next = samples.next().map(|(time, _)| time);
    Ok(Json(HistoryPage {
        device: query.device.filter(|_| !field.is_of_node()),
        field: field.name.clone(),
        unit: field.unit.clone(),
        times,
        values,
        next,
    }))
}
