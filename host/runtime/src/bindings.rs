//! Code generated from the WIT: one module for what plugins import, and one for each kind's exports.

pub mod common {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "common",
        imports: {
            "accelmon:plugin/files": async,
            "accelmon:plugin/commands.run": async,
            "accelmon:plugin/endpoints.send": async,
        },
    });
}

macro_rules! world {
    ($module:ident $world:tt $(, imports: $imports:tt, resources: { $($resource:tt: $type:path,)* })?) => {
        pub mod $module {
            wasmtime::component::bindgen!({
                path: "../../wit",
                world: $world,
                exports: { default: async },
                $(imports: $imports,)?
                with: {
                    "accelmon:plugin/types": crate::bindings::types,
                    "accelmon:plugin/smi": crate::bindings::smi,
                    "accelmon:plugin/events": crate::bindings::events,
                    "accelmon:plugin/incidents": crate::bindings::incidents,
                    "accelmon:plugin/owners": crate::bindings::owners,
                    "accelmon:plugin/log": crate::bindings::log,
                    "accelmon:plugin/config": crate::bindings::config,
                    "accelmon:plugin/state": crate::bindings::state,
                    "accelmon:plugin/daemon": crate::bindings::daemon,
                    "accelmon:plugin/files": crate::bindings::files,
                    "accelmon:plugin/commands": crate::bindings::commands,
                    "accelmon:plugin/endpoints": crate::bindings::endpoints,
                    $($($resource: $type,)*)?
                },
            });
        }
    };
}

// Calls that wait for a worker are async, so that they hold no guest thread and end when the run is dropped.
world!(diagnostic_world "diagnostic-plugin",
    imports: {
        "accelmon:plugin/compute": async | trappable,
        "accelmon:plugin/counters": async | trappable,
        "accelmon:plugin/clocks": async,
        "accelmon:plugin/health.bus": async,
        "accelmon:plugin/health.refresh-readings": async,
        "accelmon:plugin/ascend": async | trappable,
    },
    resources: {
        "accelmon:plugin/compute.session": crate::active::ClaimedSession,
        "accelmon:plugin/counters.profiler": crate::active::Profiler,
        "accelmon:plugin/ascend.runtime": crate::active::AscendObject,
        "accelmon:plugin/ascend.buffer": crate::active::AscendObject,
        "accelmon:plugin/ascend.event": crate::active::AscendObject,
        "accelmon:plugin/ascend.notify": crate::active::AscendObject,
        "accelmon:plugin/ascend.label": crate::active::AscendObject,
        "accelmon:plugin/ascend.task-stream": crate::active::AscendObject,
        "accelmon:plugin/ascend.model": crate::active::AscendObject,
        "accelmon:plugin/ascend.tsd": crate::active::AscendObject,
    }
);
world!(derivation_world "derivation-plugin");
world!(sink_world "sink-plugin");

pub use common::accelmon::plugin::{
    commands, config, daemon, endpoints, events, files, incidents, log, owners, smi, state, types,
};
pub use derivation_world::accelmon::plugin::node_fields;
pub use derivation_world::exports::accelmon::plugin::derivation;
pub use diagnostic_world::accelmon::plugin::{ascend, clocks, compute, counters, health, kernel_log, progress};
pub use diagnostic_world::exports::accelmon::plugin::diagnostic;
pub use sink_world::accelmon::plugin::delivery;
pub use sink_world::exports::accelmon::plugin::sink;
