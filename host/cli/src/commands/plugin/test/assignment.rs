//! `[DEVICES:]NAME=VALUE,...`, with which `plugin test` is told what to set and what to expect.

use accelmon_core::field::FieldScope;
use accelmon_core::store::Device;
use accelmon_core::{Absence, DeviceIndex, FieldId, FieldInfo, Kind, Node, Value};
use accelmon_server::device_list::DeviceList;
use anyhow::{Context, ensure};
use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

#[derive(Clone)]
pub struct Assignment {
    pub devices: DeviceList,
    /// It has `node:` in place of devices.
    pub is_of_node: bool,
    pub name: String,
    pub value: String,
}

/// An assignment to a field that exists.
pub struct FieldValues {
    pub id: FieldId,
    pub field: FieldInfo,
    /// The devices, or the holder of the node's own fields.
    pub holders: Vec<Arc<Device>>,
    /// One for each step.
    pub values: Vec<Result<Value, Absence>>,
}

impl FromStr for Assignment {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (target, value) = text.split_once('=').context("write NAME=VALUE, or DEVICES:NAME=VALUE")?;
        let (devices, name) = target.split_once(':').unwrap_or(("all", target));
        ensure!(!name.trim().is_empty(), "a name must come before the =");
        let is_of_node = devices.trim().eq_ignore_ascii_case("node");
        let devices = if is_of_node { "all" } else { devices }.parse()?;
        Ok(Self { devices, is_of_node, name: name.trim().to_lowercase(), value: value.trim().into() })
    }
}

impl Assignment {
    pub fn chosen_devices(&self, node: &Node) -> anyhow::Result<Vec<Arc<Device>>> {
        ensure!(!self.is_of_node, "{} is each device's, and not the node's", self.name);
        let indexes = node.choose_devices(self.devices.0.as_deref())?;
        Ok(indexes.into_iter().filter_map(|index| node.device(index)).collect())
    }

    /// One for the field that it names, or for each member of the family.
    pub fn to_fields(&self, node: &Node) -> anyhow::Result<Vec<FieldValues>> {
        let table = node.fields();
        let mut resolved = Vec::new();
        for id in table.select(&self.name)? {
            let field = table.get(id).context("the field has gone")?.clone();
            ensure!(!field.is_of_node() || self.devices.0.is_none(), "{} is the node's, and no device's", field.name);
            let holders = if field.is_of_node() { vec![node.own().clone()] } else { self.chosen_devices(node)? };
            let values = self.value.split(',').map(|word| parse_value(word.trim(), &field));
            resolved.push(FieldValues { id, holders, values: values.collect::<anyhow::Result<_>>()?, field });
        }
        Ok(resolved)
    }
}

/// Stands in for the derivations that would give the node these fields.
pub fn define_node_fields(node: &Node, assignments: &[Assignment]) -> anyhow::Result<()> {
    const OWNER: &str = "plugin test";
    let table = node.fields();
    let of_node = assignments.iter().filter(|assignment| assignment.is_of_node);
    let names: BTreeSet<_> = of_node.map(|assignment| &assignment.name).collect();
    let unknown = names.into_iter().filter(|name| table.select(name).is_err());
    let fields = unknown.map(|name| FieldInfo {
        name: name.clone(),
        family: name.clone(),
        labels: Vec::new(),
        unit: String::new(),
        kind: Kind::Gauge,
        scope: FieldScope::Node,
        help: "Set for this test.".into(),
        rdc_id: None,
        plugin: Some(OWNER.into()),
    });
    node.define_fields(OWNER, fields.collect()).map(drop)
}

fn parse_value(word: &str, field: &FieldInfo) -> anyhow::Result<Result<Value, Absence>> {
    let lower_case = word.to_lowercase();
    if lower_case == "absent" {
        return Ok(Err(Absence::Unsupported));
    } else if let Ok(why) = lower_case.parse() {
        return Ok(Err(why));
    } else if field.kind == Kind::Text {
        return Ok(Ok(Value::Text(word.into())));
    }
    let number = word.parse().ok().filter(|number: &f64| number.is_finite());
    let number = number.with_context(|| {
        format!("{}: {word:?} is neither a number in base units nor absent, stale, error or the like", field.name)
    })?;
    Ok(Ok(Value::Number(number)))
}

/// Such as `device 3`.
pub fn holder_name(holder: &Device) -> String {
    if holder.index == DeviceIndex::NODE { "the node".into() } else { format!("device {}", holder.index) }
}
