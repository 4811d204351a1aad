//! AMD's ROCm-SMI library, laid over the sysfs driver: as the source of readings, or only for what sysfs lacks.

mod api;
mod counters;
mod driver;
mod events;
mod fields;
mod source;

pub use driver::RocmSmi;

use crate::vendor::{self, Roles};
use accelmon_core::driver::Readings;
use accelmon_core::{Absence, FieldId, PciAddress};
use api::Rsmi;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const ROLES: Roles = Roles { shared: "rocm-smi", apart: "rocm-smi-apart" };

/// Whether `accelmon worker ROLE` must call [`run_worker`].
pub fn has_role(role: &str) -> bool {
    [ROLES.shared, ROLES.apart].contains(&role)
}

/// `[rocm_smi]` in the main config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub library: Option<PathBuf>,
    /// Also take KFD's notices of migrations, evictions and processes, of which a busy GPU has thousands a second.
    pub process_events: bool,
}

#[derive(Serialize, Deserialize)]
enum Question {
    /// Answered with `Result<String, String>`: the library's version, or why it is not used.
    Start {
        may_share_lock: bool,
    },
    /// Answered with `Readings`, like the next. Without a list, it tries every field.
    Read(PciAddress, Option<Vec<FieldId>>),
    Extras {
        gpu: PciAddress,
        process_events: bool,
    },
}

pub fn run_worker() -> anyhow::Result<()> {
    let load = |path: &_| Ok((Rsmi::load(path)?, events::Events::default(), counters::Counters::default()));
    vendor::serve(load, |(rsmi, events, counters), question, daemon| {
        let mut readings = Readings::default();
        match question {
            Question::Start { may_share_lock } => return daemon.send(&rsmi.introduce(may_share_lock)),
            Question::Read(address, wanted) => match rsmi.gpu(address) {
                Some(gpu) => fields::read(gpu, wanted.as_deref(), &mut readings),
                None => wanted.into_iter().flatten().for_each(|field| readings.number(field, Err(Absence::Error))),
            },
            Question::Extras { gpu, process_events } => {
                if let Some(gpu) = rsmi.gpu(gpu) {
                    events.collect(gpu, process_events, &mut readings);
                    counters.read(gpu, &mut readings);
                }
            }
        }
        daemon.send(&readings)
    })
}
