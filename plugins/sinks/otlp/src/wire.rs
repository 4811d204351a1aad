//! The parts of OTLP's messages that we send. Metrics and logs are wrapped alike, so one set serves both.

use prost::Message;

const CUMULATIVE: i32 = 2;

#[derive(Message)]
pub struct ExportRequest {
    #[prost(message, optional, tag = "1")]
    pub resource_items: Option<ResourceItems>,
}

#[derive(Message)]
pub struct ResourceItems {
    #[prost(message, optional, tag = "1")]
    pub resource: Option<Resource>,
    #[prost(message, optional, tag = "2")]
    pub scope_items: Option<ScopeItems>,
}

#[derive(Message)]
pub struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
pub struct ScopeItems {
    #[prost(message, optional, tag = "1")]
    pub scope: Option<Scope>,
    /// Each an encoded [`Metric`] or [`LogRecord`].
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub items: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Scope {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, Message)]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Text>,
}

#[derive(Clone, Message)]
pub struct Text {
    #[prost(string, optional, tag = "1")]
    pub text: Option<String>,
}

#[derive(Message)]
pub struct Metric {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub unit: String,
    #[prost(message, optional, tag = "5")]
    pub gauge: Option<Points>,
    #[prost(message, optional, tag = "7")]
    pub sum: Option<Points>,
}

/// A gauge, or with the last two fields a sum.
#[derive(Message)]
pub struct Points {
    /// Each an encoded [`Point`].
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub points: Vec<Vec<u8>>,
    #[prost(int32, tag = "2")]
    pub temporality: i32,
    #[prost(bool, tag = "3")]
    pub is_monotonic: bool,
}

#[derive(Message)]
pub struct Point {
    #[prost(fixed64, tag = "3")]
    pub time: u64,
    /// Optional, so that a zero is written too.
    #[prost(double, optional, tag = "4")]
    pub value: Option<f64>,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
pub struct LogRecord {
    #[prost(fixed64, tag = "1")]
    pub time: u64,
    #[prost(int32, tag = "2")]
    pub severity_number: i32,
    #[prost(string, tag = "3")]
    pub severity_text: String,
    #[prost(message, optional, tag = "5")]
    pub body: Option<Text>,
    #[prost(message, repeated, tag = "6")]
    pub attributes: Vec<KeyValue>,
    #[prost(string, tag = "12")]
    pub event_name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Instrument {
    Gauge,
    Counter,
    UpDownCounter,
}

impl Metric {
    pub fn new(name: String, unit: String, instrument: Instrument, points: Vec<Vec<u8>>) -> Self {
        let is_gauge = instrument == Instrument::Gauge;
        let is_monotonic = instrument == Instrument::Counter;
        let data = Some(Points { points, temporality: if is_gauge { 0 } else { CUMULATIVE }, is_monotonic });
        let (gauge, sum) = if is_gauge { (data, None) } else { (None, data) };
        Self { name, unit, gauge, sum }
    }
}

pub fn attribute(key: &str, value: impl Into<String>) -> KeyValue {
    KeyValue { key: key.into(), value: Some(Text { text: Some(value.into()) }) }
}

pub fn nanos(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64 * 1000
}
