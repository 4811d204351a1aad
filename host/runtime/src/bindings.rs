//! Code generated from the WIT: one module for what plugins import, and one for each kind's exports.

pub mod common {
    wasmtime::component::bindgen!({ path: "../../wit", world: "common" });
}

macro_rules! world {
    ($module:ident $world:tt) => {
        pub mod $module {
            wasmtime::component::bindgen!({
                path: "../../wit",
                world: $world,
                exports: { default: async },
                with: {
                    "accelmon:plugin/types": crate::bindings::types,
                    "accelmon:plugin/smi": crate::bindings::smi,
                    "accelmon:plugin/events": crate::bindings::events,
                    "accelmon:plugin/incidents": crate::bindings::incidents,
                    "accelmon:plugin/log": crate::bindings::log,
                    "accelmon:plugin/config": crate::bindings::config,
                    "accelmon:plugin/state": crate::bindings::state,
                    "accelmon:plugin/daemon": crate::bindings::daemon,
                },
            });
        }
    };
}

world!(diagnostic_world "diagnostic-plugin");
world!(derivation_world "derivation-plugin");
world!(sink_world "sink-plugin");

pub use common::accelmon::plugin::{config, daemon, events, incidents, log, smi, state, types};
pub use derivation_world::exports::accelmon::plugin::derivation;
pub use diagnostic_world::accelmon::plugin::{health, progress};
pub use diagnostic_world::exports::accelmon::plugin::diagnostic;
pub use sink_world::accelmon::plugin::delivery;
pub use sink_world::exports::accelmon::plugin::sink;
