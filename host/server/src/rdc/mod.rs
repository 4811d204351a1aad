//! The gRPC protocol of AMD's rdcd, answered from the store, the jobs and the diagnostic plugins.

mod api;
mod config;
mod devices;
mod diagnostics;
mod entities;
mod fields;
mod groups;
mod health;
mod jobs;
mod listener;
mod numbering;
mod policies;
mod rsmi;
mod status;
mod topology;
mod values;
mod watches;

pub use listener::serve;
pub use numbering::TestNumbers;

use crate::Host;
use accelmon_core::policies::PolicyCheck;
use entities::RdcDevices;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// The generated messages and services.
pub mod proto {
    tonic::include_proto!("rdc");

    pub(super) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rdc.descriptors"));
}

/// What every client shares. As in rdcd, groups and watches outlive connections and end with the daemon.
struct Rdc {
    host: Arc<Host>,
    test_numbers: Option<TestNumbers>,
    rdc_devices: Mutex<Arc<RdcDevices>>,
    groups: Mutex<groups::RdcGroups>,
    watches: Arc<Mutex<watches::RdcWatches>>,
    /// The components that each group watches.
    health_watches: Mutex<HashMap<u32, u32>>,
    policies: Mutex<policies::Policies>,
    /// Locked while devices are written to.
    configs: Arc<tokio::sync::Mutex<HashMap<u32, config::GroupConfig>>>,
    diagnostic_runs: Semaphore,
    is_authenticated: bool,
}

impl Rdc {
    /// Also starts the check of its policies, which ends with it.
    fn start(host: Arc<Host>, test_numbers: Option<TestNumbers>, is_authenticated: bool) -> std::io::Result<Arc<Self>> {
        let (rule_added, added_rules) = std::sync::mpsc::sync_channel(1);
        let check =
            PolicyCheck::new(host.node.clone(), host.health.clone(), host.access.gate.clone(), host.controls.clone());
        let rdc = Arc::new(Self {
            host,
            test_numbers,
            rdc_devices: Mutex::default(),
            groups: Mutex::default(),
            watches: Arc::default(),
            health_watches: Mutex::default(),
            policies: Mutex::new(policies::Policies::new(rule_added)),
            configs: Arc::default(),
            diagnostic_runs: Semaphore::new(diagnostics::MAX_RUNS),
            is_authenticated,
        });
        check.start(Arc::<Self>::downgrade(&rdc), added_rules)?;
        Ok(rdc)
    }

    /// Never for a port that anyone can use.
    fn may_write_hardware(&self) -> bool {
        self.is_authenticated && self.host.controls.is_some()
    }
}

/// RDC's own library has fixed arrays, and numbers some things differently from its proto.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ClientKind {
    Library,
    Generated,
}

impl ClientKind {
    fn of<T>(request: &tonic::Request<T>) -> Self {
        let agent = request.metadata().get("user-agent").and_then(|agent| agent.to_str().ok());
        if agent.is_some_and(|agent| agent.contains("grpc-c++")) { Self::Library } else { Self::Generated }
    }
}

/// What fits a C string of `capacity` bytes, cut between characters.
fn fit(text: &str, capacity: usize) -> String {
    text[..text.floor_char_boundary(capacity - 1)].into()
}

/// The capacity of a name or a value in RDC's library.
const SHORT_TEXT: usize = 256;
