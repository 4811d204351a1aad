//! `accelmon:plugin/state`.

use crate::bindings::state::Host;
use accelmon_core::state::SavedState;

pub struct StateHost<'a> {
    pub saved: &'a SavedState,
    pub plugin: &'a str,
}

impl StateHost<'_> {
    fn save(&self, key: &str, value: Option<&str>) -> Result<(), String> {
        self.saved.set_plugin_value(self.plugin, key, value).map_err(|error| format!("{error:#}"))
    }
}

impl Host for StateHost<'_> {
    fn get(&mut self, key: String) -> Result<Option<String>, String> {
        Ok(self.saved.plugin_value(self.plugin, &key))
    }

    fn set(&mut self, key: String, value: String) -> Result<(), String> {
        self.save(&key, Some(&value))
    }

    fn remove(&mut self, key: String) -> Result<(), String> {
        self.save(&key, None)
    }
}
