//! Checks the fields that a derivation declares.

use crate::bindings::types::{Field, FieldKind};
use accelmon_core::field::FieldScope;
use accelmon_core::text::clip;
use accelmon_core::{FieldInfo, Kind};
use anyhow::{bail, ensure};

const MAX_LABELS: usize = 8;

pub fn check_output(plugin: &str, field: Field, scope: FieldScope) -> anyhow::Result<FieldInfo> {
    let Field { name, family, mut labels, unit, kind, help } = field;
    check_name("field", &name)?;
    check_name("family", &family)?;
    if !unit.is_empty() {
        check_name("unit", &unit)?;
    }
    ensure!(labels.len() <= MAX_LABELS, "field {name} has more than {MAX_LABELS} labels");
    labels.sort();
    for (position, (label, value)) in labels.iter().enumerate() {
        check_name("label", label)?;
        let taken =
            matches!(label.as_str(), "device" | "uuid") || labels[..position].iter().any(|other| other.0 == *label);
        ensure!(!taken, "field {name} cannot have the label {label}, which is taken");
        ensure!((1..=128).contains(&value.len()), "field {name}: a label's value has from 1 to 128 bytes");
    }
    let kind = match kind {
        FieldKind::Gauge => Kind::Gauge,
        FieldKind::Counter => Kind::Counter,
        FieldKind::Text => bail!("field {name} is text, and a derivation returns numbers"),
    };
    let help = if help.is_empty() { format!("Derived by {plugin}.") } else { clip(&help, 300) };
    Ok(FieldInfo { name, family, labels, unit, kind, scope, help, rdc_id: None, plugin: Some(plugin.into()) })
}

pub fn check_name(what: &str, name: &str) -> anyhow::Result<()> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure!(
        plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "the {what} name {:?} must be a lower-case letter, then up to 63 of those, digits or _",
        clip(name, 80)
    );
    Ok(())
}
