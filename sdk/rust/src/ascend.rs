//! For diagnostics of Ascend NPUs. The resources exist only in wasm, so try these with `accelmon plugin test`.

pub use crate::bindings::diagnostic::accelmon::plugin::ascend::*;

use crate::diagnostic::Description;
use crate::{Outcome, Verdict, health};

pub type Result<T> = std::result::Result<T, Fault>;

/// Describes a test of each device that needs the grant `ascend`.
pub fn describe(level: u8, expected_seconds: f64, summary: &str) -> Description {
    let mut description = Description { level, expected_seconds, ..Description::new(summary) };
    description.about.grants.push("ascend".into());
    description
}

impl Fault {
    /// An unsupported call gives a skip, a hardware fault gives a lasting failure, and anything else gives an error.
    pub fn outcome(self) -> Outcome {
        match self.kind {
            FaultKind::Unsupported => Outcome::skip(self.message),
            FaultKind::Hardware => {
                health::mark_lasting();
                Outcome::fail(self.message).action("drain the node and reset the NPU; if it happens again, replace it")
            }
            _ => Outcome::new(Verdict::Error, self.message),
        }
    }
}
