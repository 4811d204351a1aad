//! What a read gives: a value, or the reason why there is none.

use crate::Moment;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Why a field has no current value.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Absence {
    /// The device has no such reading.
    Unsupported,
    /// Reading it needs rights that this process lacks.
    Permission,
    /// The device is asleep, and is left so.
    Suspended,
    /// There is no sample from the last three periods.
    Stale,
    /// The device is gone.
    Lost,
    /// The read failed or gave nonsense.
    Error,
}

/// A reading in its field's base unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Number(f64),
    Text(Arc<str>),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(*number),
            Value::Text(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub at: Moment,
    pub value: Value,
}

/// A process that holds a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Device memory in bytes, where the driver tells.
    pub memory: Option<u64>,
}
