//! Loads, checks, sandboxes, reloads and calls plugins.

mod active;
mod bindings;
mod idle;
mod interfaces;
mod kinds;
mod load;
mod plugin;
mod plugins;
mod reload;
mod sandbox;
mod settings;
mod status;
mod threads;

pub use active::{Access, ActiveSettings};
pub use kinds::{diagnostic, sink};
pub use load::built_ins::{BuiltIns, EmbeddedPlugin};
pub use load::compile::{ROLE as COMPILER_ROLE, run_worker as run_compiler};
pub use load::contract::{API_VERSION, PluginKind};
pub use plugins::{Plugins, Services};
pub use reload::BUILT_IN;
pub use reload::{MAX_NAME_BYTES, check_plugin_name, plugin_name};
pub use settings::{Policy, Settings, Source};
pub use status::{Needs, PluginList, PluginState, PluginStatus};
