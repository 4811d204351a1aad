//! What DCMI's return codes mean for a reading, and for `doctor`.

use accelmon_core::Absence;
use accelmon_core::driver::{Finding, Outage};
use std::fmt;
use std::time::Duration;

/// How long a chip may stay not ready. Huawei's device plugin has this figure as `WaitNpuReadyTime`.
pub const RESET_LIMIT: Duration = Duration::from_secs(30);
const CHECK_LOG: &str = "see whether `npu-smi info` works, and look for driver errors in the kernel log";

/// Why a chip gives no readings at all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DownReason {
    Gone,
    /// A chip that has dropped says the same as one that is being reset.
    NotReady,
    Silent,
}

impl DownReason {
    /// What a failure of the health call may mean. `None` if it says nothing of the chip.
    pub fn of(status: DcmiStatus) -> Option<Self> {
        match (status, Absence::from(status)) {
            (DcmiStatus::NOT_READY, _) => Some(Self::NotReady),
            (DcmiStatus::OCCUPIED, _) => None,
            (_, Absence::Lost) => Some(Self::Gone),
            (_, Absence::Error) => Some(Self::Silent),
            _ => None,
        }
    }

    pub fn outage(self) -> Outage {
        match self {
            Self::Gone => Outage::silent("the driver reports it gone"),
            Self::NotReady => Outage::resetting("DCMI says that it is not ready (error -8012)", RESET_LIMIT),
            Self::Silent => Outage::silent("it does not answer DCMI"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DcmiStatus(pub i32);

impl DcmiStatus {
    const BAD_PARAMETER: Self = Self(-8001);
    const NOT_PERMITTED: Self = Self(-8002);
    pub const INTERNAL: Self = Self(-8005);
    const BAD_DEVICE: Self = Self(-8007);
    const NO_DEVICE: Self = Self(-8008);
    const NOT_READY: Self = Self(-8012);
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

impl From<DcmiStatus> for Absence {
    fn from(status: DcmiStatus) -> Self {
        match status {
            // An older driver reports a selector that it does not know as a bad parameter.
            DcmiStatus::UNSUPPORTED | DcmiStatus::BAD_PARAMETER => Self::Unsupported,
            DcmiStatus::NOT_PERMITTED | DcmiStatus::NOT_IN_CONTAINER => Self::Permission,
            DcmiStatus::BAD_DEVICE | DcmiStatus::NO_DEVICE => Self::Lost,
            _ => Self::Error,
        }
    }
}

impl fmt::Display for DcmiStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match *self {
            Self::OCCUPIED => "another container has claimed the NPUs",
            Self::INTERNAL => "an internal error; often another container holds the NPUs, or they are virtual",
            Self::NOT_READY => "not ready",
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
    let names = |status: DcmiStatus| failure.contains(&status.to_string());
    let advice = if names(DcmiStatus::OCCUPIED) || names(DcmiStatus::INTERNAL) {
        "an NPU belongs to the first container that opens it: run accelmon in the host's mount namespace or privileged"
    } else if names(DcmiStatus::NOT_PERMITTED) || names(DcmiStatus::NOT_IN_CONTAINER) {
        "let accelmon's user, and its container, read and write /dev/davinci*, /dev/devmm_svm and /dev/hisi_hdc"
    } else if failure.starts_with("cannot load") {
        "correct dcmi under [ascend], or add the driver's lib64/driver and lib64/common to LD_LIBRARY_PATH"
    } else {
        CHECK_LOG
    };
    Finding::problem(failure, advice)
}

pub fn failed_card() -> Finding {
    Finding::missing_device("a card failed while DCMI started", CHECK_LOG)
}

pub fn unreachable_card(card: i32, status: DcmiStatus) -> Finding {
    let missing_device = status != DcmiStatus::INTERNAL && DownReason::of(status).is_some();
    Finding { missing_device, ..finding(format!("DCMI cannot reach card {card}: {status}")) }
}
