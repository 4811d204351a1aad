//! Each plugin's own saved keys and values, within a quota.

use super::{SavedState, StateTable, Urgency};
use anyhow::ensure;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

const MAX_KEYS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;
/// How long a removed plugin's values are kept, so that removing it by mistake or to replace it loses nothing.
const ORPHAN_SECONDS: u64 = 30 * 24 * 3600;

/// By plugin.
pub(super) type PluginValues = BTreeMap<String, Values>;

#[derive(Default)]
pub(super) struct Values {
    by_key: BTreeMap<String, String>,
    bytes: usize,
    /// In Unix seconds. `None` while the plugin is installed.
    orphaned_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct SavedValue {
    plugin: String,
    key: String,
    value: String,
}

impl SavedState {
    pub(super) fn load_plugin_values(&self) -> anyhow::Result<()> {
        let mut plugins = PluginValues::new();
        for SavedValue { plugin, key, value } in self.load(StateTable::PluginValues)? {
            let values = plugins.entry(plugin).or_default();
            values.bytes += key.len() + value.len();
            values.by_key.insert(key, value);
        }
        for (plugin, time) in self.load::<(String, u64)>(StateTable::OrphanedPlugins)? {
            plugins.entry(plugin).or_default().orphaned_at = Some(time);
        }
        *self.plugin_values.lock() = plugins;
        Ok(())
    }

    pub fn plugin_value(&self, plugin: &str, key: &str) -> Option<String> {
        self.plugin_values.lock().get(plugin)?.by_key.get(key).cloned()
    }

    /// Saves a value, or with `None` removes it. It fails only past the quota.
    pub fn set_plugin_value(&self, plugin: &str, key: &str, value: Option<&str>) -> anyhow::Result<()> {
        let mut plugins = self.plugin_values.lock();
        let values = plugins.entry(plugin.into()).or_default();
        let old = values.by_key.get(key).map(String::as_str);
        if old == value {
            return Ok(());
        }
        let is_new = old.is_none();
        let size = |value: Option<&str>| value.map_or(0, |value| key.len() + value.len());
        let bytes = values.bytes - size(old) + size(value);
        ensure!(!is_new || values.by_key.len() < MAX_KEYS, "a plugin may save {MAX_KEYS} keys");
        ensure!(bytes <= MAX_BYTES, "a plugin may save {MAX_BYTES} bytes");
        values.bytes = bytes;
        match value {
            Some(value) => values.by_key.insert(key.into(), value.into()),
            None => values.by_key.remove(key),
        };
        // The write is not urgent, since a plugin that saves in a tight loop would make the disk sync without pause.
        self.write(Urgency::Soon, |changes| match value {
            Some(value) => {
                let record = SavedValue { plugin: plugin.into(), key: key.into(), value: value.into() };
                if is_new {
                    changes.insert(StateTable::PluginValues, &(plugin, key), &record);
                } else {
                    changes.put(StateTable::PluginValues, &(plugin, key), &record);
                }
            }
            None => changes.remove(StateTable::PluginValues, &(plugin, key)),
        });
        Ok(())
    }

    /// Notes which plugins exist, and forgets the values of those that have been gone for 30 days.
    pub fn keep_plugin_values(&self, is_installed: impl Fn(&str) -> bool) {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut plugins = self.plugin_values.lock();
        self.write(Urgency::Soon, |changes| {
            plugins.retain(|plugin, values| {
                let orphaned_at = (!is_installed(plugin)).then(|| values.orphaned_at.unwrap_or(now));
                let is_expired = orphaned_at.is_some_and(|time| time + ORPHAN_SECONDS < now);
                if is_expired {
                    for key in values.by_key.keys() {
                        changes.remove(StateTable::PluginValues, &(plugin, key));
                    }
                    changes.remove(StateTable::OrphanedPlugins, plugin);
                } else if orphaned_at != values.orphaned_at {
                    match orphaned_at {
                        Some(time) => changes.put(StateTable::OrphanedPlugins, plugin, &(plugin, time)),
                        None => changes.remove(StateTable::OrphanedPlugins, plugin),
                    }
                }
                values.orphaned_at = orphaned_at;
                !is_expired
            });
        });
    }
}
