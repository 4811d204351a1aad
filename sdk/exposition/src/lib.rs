//! Prometheus' data model, for the built-in sinks that speak it. It is built on the public SDK alone.

pub mod native;
pub mod text;

use accelmon_sdk::{Result, smi};
use std::collections::BTreeMap;

/// A name and a value.
pub type Label = (String, String);

pub fn label(name: &str, value: impl Into<String>) -> Label {
    (name.into(), value.into())
}

/// Whether it can name a label or a metric.
pub fn is_name(name: &str) -> bool {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    plain && !name.starts_with("__") && name.starts_with(|first: char| !first.is_ascii_digit())
}

/// Checks the operator's static labels. `taken` holds the names that the sink itself uses.
pub fn static_labels(configured: &BTreeMap<String, String>, taken: &[&str]) -> Result<Vec<Label>> {
    let fields = smi::fields();
    for name in configured.keys() {
        if !is_name(name) {
            return Err(format!("[config] labels: {name:?} is not a valid label name").into());
        }
        if taken.contains(&name.as_str()) || fields.iter().flat_map(|field| &field.labels).any(|(own, _)| own == name) {
            return Err(format!("[config] labels: {name} is already a label of these metrics").into());
        }
    }
    // To Prometheus, an empty label is no label.
    Ok(configured.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| label(name, value)).collect())
}
