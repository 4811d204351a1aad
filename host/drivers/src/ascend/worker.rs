//! The workers that load the CANN toolkit. A route's options are the toolkit's folder, if the config names one.

use super::runtime::{self, RuntimeSession};
use super::tsd::Tsd;
use accelmon_protocols::ascend::{AscendService, Start};
use accelmon_protocols::compute::{self, ComputeService};
use accelmon_worker::{Handler, Role, Started};

/// It serves the `ascend` interface, with either the runtime or TSD.
pub const ROLE: Role<AscendService> = Role::new("ascend", start);
pub const COMPUTE_ROLE: Role<ComputeService> =
    Role::new("ascend-compute", |opening| compute::start(|| runtime::open_memory(opening)));

fn start(start: Start) -> Started<AscendService> {
    match start {
        Start::Runtime { opening, host_memory } => {
            let mut session = RuntimeSession::open(&opening, host_memory)?;
            Ok((session.api_name().into(), Handler::serial(move |request| session.handle(request))))
        }
        Start::Tsd(opening) => {
            let mut tsd = Tsd::load(&opening)?;
            Ok(("tsd".into(), Handler::serial(move |request| tsd.handle(request))))
        }
    }
}
