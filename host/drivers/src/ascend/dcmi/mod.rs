//! Telemetry through libdcmi. The sampler runs in the daemon, and asks workers that hold the library.

mod api;
mod chip;
mod describe;
mod driver;
mod faults;
mod fields;
mod source;
mod status;

pub use driver::DcmiDriver;

use crate::vendor::{self, Roles};
use accelmon_core::FieldId;
use api::Dcmi;
use chip::{Chip, Family};
use serde::{Deserialize, Serialize};

const READING_ROLES: Roles = Roles { shared: "dcmi", apart: "dcmi-apart" };
/// The network's health is known to block after a card drops.
const NETWORK_ROLES: Roles = Roles { shared: "dcmi-network", apart: "dcmi-network" };

/// Whether `accelmon worker ROLE` must call [`run_worker`].
pub fn has_role(role: &str) -> bool {
    [READING_ROLES.shared, READING_ROLES.apart, NETWORK_ROLES.shared].contains(&role)
}

#[derive(Serialize, Deserialize)]
enum Question {
    List,
    Describe(Chip),
    Read(Chip, Family, Vec<FieldId>),
    Network(Chip),
}

pub fn run_worker() -> anyhow::Result<()> {
    vendor::serve(Dcmi::start, |dcmi, question, daemon| match question {
        Question::List => daemon.send(&dcmi.list()),
        Question::Describe(chip) => daemon.send(&describe::describe(dcmi.npu(chip))),
        Question::Read(chip, family, wanted) => {
            let npu = dcmi.npu(chip);
            let mut report = fields::Report::default();
            report.down = fields::read(npu, family, &wanted, &mut report).err();
            report.faults = faults::take(npu);
            daemon.send(&report)
        }
        Question::Network(chip) => daemon.send(&fields::network_up(dcmi.npu(chip))),
    })
}
