//! `accelmon:plugin/config`.

use crate::bindings::config::Host;

use accelmon_core::text::clip;
use serde_json::Value;

pub struct ConfigHost<'a> {
    pub config: &'a Value,
    /// What the caller of the run in progress has passed for it.
    pub run_config: Option<&'a str>,
}

impl ConfigHost<'_> {
    fn setting<T>(&self, key: &str, kind: &str, convert: fn(&Value) -> Option<T>) -> Result<Option<T>, String> {
        let value = self.config.get(key);
        value
            .map(|value| convert(value).ok_or_else(|| format!("[config]: {} must be {kind}", clip(key, 80))))
            .transpose()
    }
}

impl Host for ConfigHost<'_> {
    fn keys(&mut self) -> Vec<String> {
        self.config.as_object().into_iter().flat_map(|table| table.keys().cloned()).collect()
    }

    fn number(&mut self, key: String) -> Result<Option<f64>, String> {
        self.setting(&key, "a number", Value::as_f64)
    }

    fn text(&mut self, key: String) -> Result<Option<String>, String> {
        self.setting(&key, "a string", |value| value.as_str().map(Into::into))
    }

    fn for_this_run(&mut self) -> Option<String> {
        self.run_config.map(Into::into)
    }

    fn boolean(&mut self, key: String) -> Result<Option<bool>, String> {
        self.setting(&key, "true or false", Value::as_bool)
    }
}
