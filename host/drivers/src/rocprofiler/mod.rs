//! Counters of whole Instinct GPUs, through rocprofiler-sdk. It is off unless the config turns it on.
//!
//! The kernel lets one process profile a GPU until that process ends, so each round of counting has a worker of its own.

mod driver;
mod kfd;
mod rounds;
mod sdk;
mod table;

pub use driver::Profiled;
pub use table::CounterName;

use accelmon_core::units;
use accelmon_worker::{Handler, NoRequests, Role, Service};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const ROLE: Role<RoundService> = Role::new("rocprofiler", |request| Ok((count(request)?, Handler::none())));

/// A worker counts one round when it starts, and is then stopped.
pub struct RoundService;

impl Service for RoundService {
    type Start = RoundRequest;
    type Hello = CountsByGpu;
    type Refusal = RoundError;
    type Request = NoRequests;
}

/// `[rocprofiler]` in the main config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RocprofilerSettings {
    pub enabled: bool,
    pub library: Option<PathBuf>,
    /// `None` for all but those of the command processor.
    pub counters: Option<Vec<CounterName>>,
    #[serde(deserialize_with = "units::duration")]
    pub every: Duration,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
}

impl Default for RocprofilerSettings {
    fn default() -> Self {
        let every = Duration::from_secs(10);
        let timeout = Duration::from_secs(30);
        Self { enabled: false, library: None, counters: None, every, timeout }
    }
}

/// KFD's number for a GPU or a partition.
type GpuId = u32;

#[derive(Serialize, Deserialize)]
pub struct RoundRequest {
    library: OsString,
    kfd: OsString,
    gpus: Vec<GpuId>,
    /// The counters of one pass count over the same time.
    passes: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Count {
    /// Over all of its instances.
    sum: f64,
    seconds: f64,
}

/// Leaves out the counters that the GPU lacks.
type Counts = BTreeMap<String, Count>;

#[derive(Debug, Serialize, Deserialize)]
pub enum RoundError {
    Permission(String),
    Unsupported(String),
    Error(String),
}

/// Leaves out the GPUs that another profiler holds, or that the library does not list.
type CountsByGpu = BTreeMap<GpuId, Counts>;

fn count(request: RoundRequest) -> Result<CountsByGpu, RoundError> {
    let (_lock, locked) = kfd::lock(Path::new(&request.kfd), &request.gpus)?;
    if locked.is_empty() {
        return Ok(BTreeMap::new());
    }
    sdk::count(Path::new(&request.library), &locked, &request.passes).map_err(RoundError::Error)
}
