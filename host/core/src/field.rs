//! Field descriptions, and the table that holds the catalog's and the plugins' together.

use crate::catalog::{self, HARDWARE_FIELDS};
use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// Ids are never reused for another name, so this bounds the names that one run of the host can see.
const MAX_DERIVED_FIELDS: usize = 4096;

/// Exporters give these to metrics that are not fields.
const RESERVED_NAMES: [&str; 6] =
    ["check_measurement", "events_total", "health_status", "incidents", "info", "owner_info"];

/// A position in the [`FieldTable`]. It means nothing outside this run of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FieldId(pub u16);

impl FieldId {
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn is_derived(self) -> bool {
        self.index() >= HARDWARE_FIELDS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Gauge,
    /// Only grows, until the driver or device is reset.
    Counter,
    Text,
}

/// Whose a field's values are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldScope {
    #[default]
    Device,
    Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldInfo {
    pub name: String,
    /// Shared by fields that differ only in their labels.
    pub family: String,
    pub labels: Vec<(String, String)>,
    /// A base unit in the plural, or empty for a plain number.
    pub unit: String,
    pub kind: Kind,
    pub scope: FieldScope,
    pub help: String,
    pub rdc_id: Option<u32>,
    /// The derivation that computes it; none for hardware.
    pub plugin: Option<String>,
}

impl FieldInfo {
    pub fn is_of_node(&self) -> bool {
        self.scope == FieldScope::Node
    }

    /// The family with its unit, and `_total` for a counter: what exporters name it by, so it must be unique.
    fn exported_name(&self) -> String {
        let suffix = match self.kind {
            Kind::Gauge => "",
            Kind::Counter => "total",
            Kind::Text => "info",
        };
        let parts = [self.family.as_str(), &self.unit, suffix];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
    }
}

/// The fields that exist at one time.
#[derive(Clone, Debug)]
pub struct FieldTable {
    fields: Vec<Option<Arc<FieldInfo>>>,
    ids: HashMap<String, FieldId>,
}

impl Default for FieldTable {
    fn default() -> Self {
        let fields = catalog::hardware_fields();
        Self {
            ids: fields.iter().map(|field| field.name.clone()).zip((0..).map(FieldId)).collect(),
            fields: fields.into_iter().map(|field| Some(Arc::new(field))).collect(),
        }
    }
}

impl FieldTable {
    pub fn get(&self, id: FieldId) -> Option<&FieldInfo> {
        self.fields.get(id.index())?.as_deref()
    }

    pub fn find(&self, name: &str) -> Option<FieldId> {
        self.ids.get(name).copied().filter(|&id| self.get(id).is_some())
    }

    /// Finds what a user typed: a field, a family for all of its members, or `node` for whatever fields the node has.
    pub fn select(&self, name: &str) -> anyhow::Result<Vec<FieldId>> {
        let name = name.trim().to_lowercase();
        let ids: Vec<_> = match self.find(&name) {
            Some(id) => vec![id],
            None if name == "node" => {
                return Ok(self.iter().filter(|(_, field)| field.is_of_node()).map(|(id, _)| id).collect());
            }
            None => self.iter().filter(|(_, field)| field.family == name).map(|(id, _)| id).collect(),
        };
        ensure!(!ids.is_empty(), "there is no field named {name:?}; `accelmon fields` lists them");
        Ok(ids)
    }

    pub fn iter(&self) -> impl Iterator<Item = (FieldId, &FieldInfo)> {
        self.fields.iter().enumerate().filter_map(|(id, field)| Some((FieldId(id as u16), field.as_deref()?)))
    }

    /// Lists the fields in an order that does not depend on which plugin loaded first, with each family together.
    pub fn listed(&self) -> impl Iterator<Item = (FieldId, &FieldInfo)> {
        let mut fields: Vec<_> = self.iter().collect();
        let mut first_of_family = HashMap::new();
        fields.iter().for_each(|(id, field)| _ = first_of_family.entry(&field.family).or_insert(*id));
        fields.sort_by_key(|(_, field)| (&field.plugin, first_of_family[&field.family]));
        fields.into_iter()
    }

    /// This table with `fields` in place of those that `plugin` had, and their ids.
    pub(crate) fn with_derived(&self, plugin: &str, fields: Vec<FieldInfo>) -> anyhow::Result<(Self, Vec<FieldId>)> {
        let mut table = self.clone();
        for slot in &mut table.fields {
            slot.take_if(|field| field.plugin.as_deref() == Some(plugin));
        }
        let mut ids = Vec::new();
        for field in fields {
            table.check_clash(&field)?;
            let next = FieldId(table.fields.len() as u16);
            let id = *table.ids.entry(field.name.clone()).or_insert(next);
            if id == next {
                ensure!(id.index() < HARDWARE_FIELDS + MAX_DERIVED_FIELDS, "over {MAX_DERIVED_FIELDS} derived fields");
                table.fields.push(None);
            }
            table.fields[id.index()] = Some(Arc::new(field));
            ids.push(id);
        }
        Ok((table, ids))
    }

    fn check_clash(&self, new: &FieldInfo) -> anyhow::Result<()> {
        let exported = new.exported_name();
        ensure!(!RESERVED_NAMES.contains(&exported.as_str()), "the field name {exported:?} is reserved");
        for (_, old) in self.iter() {
            let owner = || old.plugin.as_ref().map_or("the hardware catalog".into(), |name| format!("plugin {name}"));
            if old.family == new.family && old.plugin == new.plugin && old.name != new.name {
                let alike =
                    old.unit == new.unit && old.kind == new.kind && old.scope == new.scope && old.labels != new.labels;
                ensure!(alike, "fields {} and {} share a family, so only their labels may differ", old.name, new.name);
            } else if old.name == new.name || old.family == new.family || old.exported_name() == exported {
                bail!("field {} clashes with {} of {}", new.name, old.name, owner());
            }
        }
        Ok(())
    }
}
