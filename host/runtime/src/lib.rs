//! Loads, checks, sandboxes, reloads and calls plugins.
//!
//! Each group of modules below uses only the groups before it.

// Plain data, and what needs no plugin.
mod call_error;
mod engine;
mod flow;
mod fresh_readings;
mod policy;
mod threads;

// From a file's bytes to compiled code.
mod load;

// What the runtime is given, and what it shows of itself.
mod active;
mod grants;
mod mounts;
mod services;
mod settings;
mod status;

// The host's side of the WIT.
mod bindings;
mod interfaces;
mod reach;

// One version of one plugin.
mod kinds;
mod plugin;
mod sandbox;

// All plugins together.
mod plugins;
mod registry;
mod reload;
pub mod runs;

pub use active::{ActiveSettings, DeviceAccess};
pub use kinds::sink::{Preview, Recording, Scrape, SinkError};
pub use load::built_ins::{BuiltIns, EmbeddedPlugin};
pub use load::compile::ROLE as COMPILER_ROLE;
pub use load::contract::{API_VERSION, PluginKind};
pub use load::name::{MAX_NAME_BYTES, check_plugin_name, plugin_name};
pub use load::sidecar::Needs;
pub use plugins::Plugins;
pub use policy::PluginPolicy;
pub use services::Services;
pub use settings::{Mode, PluginSource, RuntimeSettings};
pub use status::{LogLine, PluginList, PluginState, PluginStatus};
