//! What DCMI's return codes mean for a reading, and for `doctor`.

use accelmon_core::Absence;
use accelmon_core::driver::Finding;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status(pub i32);

impl Status {
    const BAD_PARAMETER: Self = Self(-8001);
    const NOT_PERMITTED: Self = Self(-8002);
    const INTERNAL: Self = Self(-8005);
    const BAD_DEVICE: Self = Self(-8007);
    const NO_DEVICE: Self = Self(-8008);
    const NOT_IN_CONTAINER: Self = Self(-8013);
    const OCCUPIED: Self = Self(-8020);
    pub const UNSUPPORTED: Self = Self(-8255);

    /// A function that the library lacks counts as unsupported.
    pub fn check(returned: Option<i32>) -> Result<(), Self> {
        match returned {
            Some(0) => Ok(()),
            other => Err(other.map_or(Self::UNSUPPORTED, Self)),
        }
    }
}

impl From<Status> for Absence {
    fn from(status: Status) -> Self {
        match status {
            // A driver calls a selector bad when it predates it.
            Status::UNSUPPORTED | Status::BAD_PARAMETER => Self::Unsupported,
            Status::NOT_PERMITTED | Status::NOT_IN_CONTAINER => Self::Permission,
            Status::BAD_DEVICE | Status::NO_DEVICE => Self::Lost,
            _ => Self::Error,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match *self {
            Self::OCCUPIED => "another container has claimed the NPUs",
            Self::INTERNAL => "an internal error; often another container holds the NPUs, or they are virtual",
            Self::NOT_PERMITTED => "not permitted",
            Self::NOT_IN_CONTAINER => "not available in a container",
            Self::BAD_DEVICE | Self::NO_DEVICE => "no such device",
            Self::UNSUPPORTED => "not supported",
            _ => "see the DCMI manual",
        };
        write!(f, "error {} ({meaning})", self.0)
    }
}

/// For the text of a worker's failure to start the library or to list its chips.
pub fn finding(failure: String) -> Finding {
    let names = |status: Status| failure.contains(&status.to_string());
    let advice = if names(Status::OCCUPIED) || names(Status::INTERNAL) {
        "an NPU belongs to the first container that opens it: run accelmon in the host's mount namespace or privileged"
    } else if names(Status::NOT_PERMITTED) || names(Status::NOT_IN_CONTAINER) {
        "let accelmon's user, and its container, read and write /dev/davinci*, /dev/devmm_svm and /dev/hisi_hdc"
    } else if failure.starts_with("cannot load") {
        "correct dcmi under [ascend], or add the driver's lib64/driver and lib64/common to LD_LIBRARY_PATH"
    } else {
        "see whether `npu-smi info` works, and look for driver errors in the kernel log"
    };
    Finding::problem(failure, advice)
}
