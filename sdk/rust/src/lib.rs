//! Write an accelmon plugin: implement [`Diagnostic`], [`Derivation`] or [`Sink`], and name the type in [`export!`].
//!
//! The type is also the plugin's config: the host's JSON is deserialized into it. Built for anything but wasm, the
//! host's functions answer from [`testing`], so plain `cargo test` runs a plugin's logic.

pub mod ascend;
#[doc(hidden)]
pub mod bindings;
pub mod compute;
pub mod derivation;
pub mod diagnostic;
mod findings;
pub mod health;
mod severity;
pub mod sink;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use bindings::common::accelmon::plugin::types::{About, Device, Field, FieldKind};
pub use derivation::Derivation;
pub use diagnostic::{Diagnostic, Outcome, Run, Verdict};
pub use findings::Findings;
pub use severity::Severity;
pub use sink::Sink;

#[cfg(target_family = "wasm")]
use bindings::host;
#[cfg(not(target_family = "wasm"))]
use testing::host;

/// Anything that `?` can convert. Its text is what the operator sees.
pub type Error = Box<dyn std::error::Error>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The index that stands for the node itself, in [`smi`] and in a sink's layout.
pub const NODE: u32 = u32::MAX;

/// Devices and their readings.
pub mod smi {
    pub use crate::bindings::host::smi::{Absence, Fan, Limit, Link, Process, Sample, Series, Status};
    pub use crate::host::smi::{
        describe_device, device_status, devices, fans, fields, history, latest, latest_text, limits, links, processes,
    };

    /// The current value of a numeric field, without its time.
    pub fn value(device: u32, field: &str) -> Result<f64, Absence> {
        latest(device, field).map(|sample| sample.value)
    }

    /// As [`value`], but `None` if the device has no such reading. Any other absence is an error that names the field.
    pub fn read(device: u32, field: &str) -> crate::Result<Option<f64>> {
        match value(device, field) {
            Ok(value) => Ok(Some(value)),
            Err(Absence::Unsupported) => Ok(None),
            Err(why) => Err(format!("{field} cannot be read ({})", why.name()).into()),
        }
    }

    /// A field's values over the last `seconds`, or just its current one if that is older. Never empty.
    pub fn recent(device: u32, field: &str, seconds: f64) -> Result<Vec<f64>, Absence> {
        let current = value(device, field)?;
        let values = history(device, field, seconds).values;
        Ok(if values.is_empty() { vec![current] } else { values })
    }

    /// How far a counter has risen over these readings. A fall, as at a reset, is ignored.
    pub fn rise(readings: &[f64]) -> f64 {
        readings.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).sum()
    }

    /// The share of the last `seconds` that a counter of time has counted. `None` with too few samples.
    pub fn share_of_time(device: u32, field: &str, seconds: f64) -> Option<f64> {
        let series = history(device, field, seconds);
        let span = series.times.last()? - series.times.first()?;
        (span > 0.0).then(|| (rise(&series.values) / span).min(1.0))
    }
}

/// What has happened to the devices.
pub mod events {
    pub use crate::bindings::host::events::{Event, EventCount, FaultClass};
    pub use crate::host::events::{counts, kernel_log, since};
}

/// The open incidents, and the health status of the node and of each device.
pub mod incidents {
    pub use crate::bindings::host::incidents::{CheckMeasurement, Incident, Statuses};
    pub use crate::host::incidents::{current, health, measurements};

    impl Statuses {
        /// A device's status. One that has arrived since these were asked for gets 3, which means not checked.
        pub fn of(&self, device: u32) -> u8 {
            self.devices.get(device as usize).copied().unwrap_or(3)
        }
    }
}

/// The lines of the kernel log and of vendors' libraries, for diagnostics with the grant `kernel-log`.
pub mod kernel_log {
    pub use crate::bindings::host::kernel_log::{Line, NewEvent};
    pub use crate::host::kernel_log::{commit, read, report};

    impl Line {
        /// An event for this line. It belongs to the node, unless you set its `device`.
        pub fn event(&self, kind: &str, fault: crate::events::FaultClass, message: &str) -> NewEvent {
            NewEvent {
                line: self.id,
                device: None,
                kind: kind.into(),
                code: None,
                fault,
                message: message.into(),
                action: None,
                once: false,
            }
        }
    }
}

/// The jobs and containers that the devices are given to.
pub mod owners {
    pub use crate::bindings::host::owners::Owner;
    pub use crate::host::owners::current;

    impl Owner {
        pub fn fact(&self, name: &str) -> Option<&str> {
            self.facts.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
        }
    }
}

/// For sinks that the host pushes.
pub mod delivery {
    pub use crate::bindings::host::delivery::{IncidentChange, JobReport, News};
    pub use crate::host::delivery::{main_path, no_samples, node_samples, push_only, send_also, take_news};
}

/// Performance counters around a dispatch. They exist only in wasm, so try them with `accelmon plugin test`.
pub mod counters {
    pub use crate::bindings::diagnostic::accelmon::plugin::counters::*;
}

/// Holds a device's clocks steady for a run. It exists only in wasm, so try it with `accelmon plugin test`.
pub mod clocks {
    pub use crate::bindings::diagnostic::accelmon::plugin::clocks::{Mode, Ratios, set_mode};
}

/// The programs under `[commands]` in the sidecar.
pub mod commands {
    pub use crate::bindings::host::commands::Output;
    pub use crate::host::commands::{names, run};
}

/// The URLs under `[endpoints]` in the sidecar.
pub mod endpoints {
    pub use crate::bindings::host::endpoints::{Request, Response};
    pub use crate::host::endpoints::{names, send};

    /// Sends a `GET` for a path below the endpoint's URL.
    pub fn get(name: &str, path: &str) -> Result<Response, String> {
        send(name, &Request { method: "GET".into(), path: path.into(), content_type: String::new(), body: Vec::new() })
    }
}

/// The folders under `read` in the sidecar. `std::fs` reads them too, but unit tests can make up only these.
pub mod files {
    pub use crate::host::files::{entries, read};
}

/// The host's log.
pub mod log {
    pub use crate::bindings::host::log::Level;
    pub use crate::host::log::write;
}

/// Values that outlast reloads and restarts.
pub mod state {
    pub use crate::host::state::{get, remove, set};
}

/// The host's figures about itself.
pub mod daemon {
    pub use crate::bindings::host::daemon::{ClockReadings, Metric, Reading};
    pub use crate::host::daemon::{boot_id, hostname, metrics, read_clocks};
}

impl About {
    /// The version is filled in from the crate's.
    pub fn new(summary: &str) -> Self {
        Self { version: String::new(), summary: summary.into(), grants: Vec::new(), paths: Vec::new() }
    }
}

impl events::FaultClass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Notice => "notice",
            Self::Application => "application",
            Self::Suspect => "suspect",
            Self::Hardware => "hardware",
        }
    }
}

impl Device {
    /// Whether this entry of a sink's layout stands for the node itself.
    pub fn is_node(&self) -> bool {
        self.index == NODE
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl Field {
    pub fn gauge(name: &str, unit: &str, help: &str) -> Self {
        let name = String::from(name);
        let unit = unit.into();
        let help = help.into();
        Self { family: name.clone(), name, labels: Vec::new(), unit, kind: FieldKind::Gauge, help }
    }

    pub fn counter(name: &str, unit: &str, help: &str) -> Self {
        Self { kind: FieldKind::Counter, ..Self::gauge(name, unit, help) }
    }

    /// Makes this a member of a family: its name gains `_` and the value.
    pub fn labelled(mut self, label: &str, value: &str) -> Self {
        self.name = format!("{}_{value}", self.name);
        self.labels.push((label.into(), value.into()));
        self
    }
}

/// Makes a type the plugin: `export!(diagnostic: MyCheck)`, or likewise `derivation` or `sink`.
#[macro_export]
macro_rules! export {
    (diagnostic: $plugin:ty) => { $crate::export!(@ diagnostic export_diagnostic $plugin); };
    (derivation: $plugin:ty) => { $crate::export!(@ derivation export_derivation $plugin); };
    (sink: $plugin:ty) => { $crate::export!(@ sink export_sink $plugin); };
    (@ $kind:ident $export:ident $plugin:ty) => {
        const _: () = {
            struct Glue;

            impl $crate::bindings::Glue for Glue {
                type Plugin = $plugin;
                const VERSION: &str = env!("CARGO_PKG_VERSION");
            }

            // A native build exports nothing, and would take the whole plugin for dead code.
            #[allow(dead_code)]
            type Exported = $crate::$kind::Exported<Glue>;

            #[cfg(target_family = "wasm")]
            $crate::bindings::$kind::$export!(Exported with_types_in $crate::bindings::$kind);
        };
    };
}
