//! RDC's status codes. They travel inside a reply, under gRPC's OK.

use accelmon_core::Absence;
use accelmon_core::jobs::JobError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    NotSupported = 1,
    SmiError = 2,
    BadParameter = 5,
    NotFound = 6,
    Conflict = 7,
    AlreadyExists = 9,
    LimitReached = 10,
    FileError = 12,
    NoData = 13,
    Permission = 14,
}

pub type RdcResult<T> = Result<T, Code>;

impl From<Absence> for Code {
    fn from(absence: Absence) -> Self {
        match absence {
            Absence::Unsupported => Self::NotFound,
            Absence::Permission => Self::Permission,
            Absence::Suspended | Absence::Stale | Absence::Lost | Absence::Error => Self::NoData,
        }
    }
}

impl From<JobError> for Code {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Unknown(_) | JobError::UnknownRun(..) | JobError::Stopped(_) => Self::NotFound,
            JobError::Running(_) => Self::AlreadyExists,
            JobError::NotYours(_) => Self::Permission,
            JobError::TooMany(..) => Self::LimitReached,
            JobError::Invalid(_) => Self::BadParameter,
            JobError::Storage(_) => {
                tracing::error!("an RDC job request failed: {error}");
                Self::FileError
            }
        }
    }
}
