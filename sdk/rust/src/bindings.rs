//! Code generated from the WIT, and what the three kinds share in using it.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use crate::{About, Result};
use serde::de::DeserializeOwned;
use std::any::Any;
use std::cell::RefCell;

pub mod common {
    wit_bindgen::generate!({ path: "wit", world: "common", generate_unused_types: true, additional_derives: [PartialEq] });
}

// The modules `diagnostic`, `derivation` and `sink`, which build.rs writes.
include!(concat!(env!("OUT_DIR"), "/worlds.rs"));

pub mod host {
    pub use super::common::accelmon::plugin::{
        commands, config, daemon, endpoints, events, files, incidents, log, owners, smi, state,
    };
    pub use super::derivation::accelmon::plugin::node_fields;
    pub use super::diagnostic::accelmon::plugin::{health, kernel_log, progress};
    pub use super::sink::accelmon::plugin::delivery;
}

/// `export!` implements this, to tell the SDK the plugin's type and its crate's version.
pub trait Glue {
    type Plugin: DeserializeOwned + 'static;
    const VERSION: &str;
}

thread_local! {
    static PLUGIN: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Builds the plugin from its config, keeps it for later calls, and returns its description.
pub(crate) fn start<G: Glue, D>(
    config: &str,
    describe: impl FnOnce(&mut G::Plugin) -> Result<D>,
    about: impl FnOnce(&mut D) -> &mut About,
) -> Result<D, String> {
    let mut plugin: G::Plugin = serde_json::from_str(config).map_err(|error| explain(config, &error))?;
    let mut description = describe(&mut plugin).map_err(|error| error.to_string())?;
    let about = about(&mut description);
    if about.version.is_empty() {
        about.version = G::VERSION.into();
    }
    PLUGIN.set(Some(Box::new(plugin)));
    Ok(description)
}

/// Words an error in the config. serde gives a position in JSON that the operator never saw, so this names the key.
fn explain(config: &str, error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    let key = config.get(..error.column()).and_then(|read| read.rsplit_once("\":")?.0.rsplit('"').next());
    match key.filter(|_| cause.starts_with("invalid")) {
        Some(key) => format!("[config]: {key}: {cause}"),
        None => format!("[config]: {cause}"),
    }
}

pub(crate) fn with_plugin<G: Glue, T>(call: impl FnOnce(&mut G::Plugin) -> T) -> T {
    PLUGIN.with_borrow_mut(|plugin| {
        call(plugin.as_mut().and_then(|plugin| plugin.downcast_mut()).expect("the host calls start first"))
    })
}
