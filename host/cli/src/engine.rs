//! Wires drivers, the node and plugins together, for the daemon and for commands that run without one.

use crate::config::Settings;
use crate::drivers;
use accelmon_core::gate::Gate;
use accelmon_core::health::{Bus, Health};
use accelmon_core::jobs::Jobs;
use accelmon_core::leases::Leases;
use accelmon_core::node::{NodeSettings, Watch};
use accelmon_core::owners::Pods;
use accelmon_core::state::SavedState;
use accelmon_core::store::Device;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{Absence, Clock, DeviceState, FieldId, Moment, Node, catalog};
use accelmon_drivers::kernel_log;
use accelmon_drivers::pci_bus::PciBus;
use accelmon_drivers::simulator::SimulatedFault;
use accelmon_runtime::{BuiltIns, DeviceAccess, Mode, PluginSource, Plugins, RuntimeSettings, Services};
use accelmon_server::{Host, Injector, kubelet};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// NVML takes seconds to start on a node of eight GPUs without persistence mode.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(1);
/// The slowest read, `pcie_bw`, counts for a second.
const SLOW_READ_TIMEOUT: Duration = Duration::from_secs(3);
/// A device that gives errors is lost within this time, and one that hangs fails `presence`.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(9);
/// Every user can write here on every distribution, and a service with a private `/tmp` still shares it.
const DEFAULT_LOCKS: &str = "/dev/shm";

/// Saves the jobs, and stops sampling, workers and plugins, when dropped.
pub struct Engine {
    pub host: Arc<Host>,
    watches: Vec<Watch>,
    pods: Option<kubelet::Follower>,
}

impl Engine {
    /// Returns once devices have been found and read. Plugins go on loading.
    pub fn start(
        settings: &Settings,
        saved: SavedState,
        source: PluginSource,
        cache: PathBuf,
        mode: Mode,
    ) -> anyhow::Result<Self> {
        // Every sensor's file stays open, and the usual soft limit of 1024 is soon reached.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();

        // `plugin test` takes simulated devices through simulated time.
        let is_rehearsal = settings.demo && matches!(source, PluginSource::File(_));
        let clock = if is_rehearsal { Clock::manual(Moment::now()) } else { Clock::system()? };
        let node = Node::new(node_settings(settings), clock);
        let watches = configured_watches(&node, settings);
        let attached = drivers::attach_all(&node, settings);
        node.start(DISCOVERY_TIMEOUT);
        node.refresh(false, FIRST_READ_TIMEOUT);

        let runtime = RuntimeSettings {
            mode,
            built_ins: BuiltIns::new(crate::parts().built_ins),
            source,
            cache,
            root: settings.root.clone(),
            boot_id: kernel_log::boot_id(&settings.root),
            policy: settings.config.plugin_policy.clone(),
            credentials: settings.credentials.clone(),
            commands: settings.commands.clone(),
            output: settings.output.clone(),
        };
        let host =
            start_host(settings, runtime, node.clone(), Arc::new(saved), attached).inspect_err(|_| node.stop())?;
        Ok(Self { host: Arc::new(host), watches, pods: None })
    }

    /// Takes up the settings that can change while it runs.
    pub fn reconfigure(&mut self, settings: &Settings) {
        let Host { node, jobs, health, .. } = &*self.host;
        node.reconfigure(node_settings(settings));
        self.watches = configured_watches(node, settings);
        *jobs.limits.lock() = settings.config.jobs;
        *health.incidents.clear_after.lock() = settings.config.health.clear_after;
    }

    /// Call before any test can run, since a pod's device is busy.
    pub async fn follow_pods(&mut self, settings: &Settings) {
        self.pods = None;
        match settings.kubelet.clone() {
            Some(socket) => {
                let names = crate::parts().vendors.iter().map(|vendor| vendor.kubernetes).collect();
                self.pods = Some(kubelet::follow(self.host.node.clone(), socket, names).await);
            }
            None => self.host.node.set_pods(Pods::NoKubelet),
        }
    }

    /// Waits for the first readings of slow sources too.
    pub async fn read_everything(&self) {
        let is_read = || {
            self.host.node.devices().iter().all(|device| {
                let data = device.lock();
                let now = self.host.node.clock().now();
                let mut fields = (0..catalog::HARDWARE_FIELDS as u16).map(FieldId);
                !data.state.is_up() || fields.all(|field| data.latest(field, now) != Err(Absence::Stale))
            })
        };
        let deadline = Instant::now() + SLOW_READ_TIMEOUT;
        while !is_read() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits until each device that does not answer has come back, or has been silent for long enough to be judged.
    pub async fn await_silent_devices(&self) {
        let is_undecided = |device: &Arc<Device>| {
            let data = device.lock();
            data.state != DeviceState::Lost && data.down_since.is_some()
        };
        let deadline = Instant::now() + SILENCE_TIMEOUT;
        while self.host.node.devices().iter().any(is_undecided) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.host.jobs.close();
        self.host.access.leases.close();
        self.host.plugins.stop();
        self.host.access.gate.close();
        self.host.node.stop();
        self.host.health.events.flush();
        self.host.saved.close();
    }
}

/// Starts everything that builds on a node whose devices have been found.
fn start_host(
    settings: &Settings,
    runtime: RuntimeSettings,
    node: Arc<Node>,
    saved: Arc<SavedState>,
    attached: drivers::Attached,
) -> anyhow::Result<Host> {
    let config = &settings.config;
    let drivers::Attached { controls, compute, simulator } = attached;
    let health = Health::start(&node, saved.clone(), config.health.clear_after)?;
    let mut bus: Option<Arc<dyn Bus>> = None;
    if !settings.demo {
        let pci_bus = PciBus::new(&settings.root, node.clone(), crate::parts().vendors);
        kernel_log::follow(&settings.root, node.clone(), pci_bus.clone(), &health.events)?;
        bus = Some(pci_bus);
    }
    let jobs = Jobs::open(node.clone(), saved.clone(), runtime.boot_id.clone(), config.jobs)?;
    // Simulated devices are this process's alone, so they need no lock files.
    let default_locks = (!settings.demo).then(|| DEFAULT_LOCKS.into());
    let gate = Gate::new(node.clone(), jobs.clone(), config.diagnostics.locks.clone().or(default_locks));
    let forbidden = why_settings_cannot_change(settings, &runtime.mode);
    let leases = Leases::open(node.clone(), saved.clone(), controls.clone(), runtime.boot_id.clone(), forbidden);
    let access =
        Arc::new(DeviceAccess { node: node.clone(), gate, leases, compute, settings: config.diagnostics.clone() });
    let services = Services {
        node: node.clone(),
        saved: saved.clone(),
        health: health.clone(),
        bus,
        jobs: jobs.clone(),
        access: access.clone(),
    };
    let plugins = Plugins::start(runtime, services).inspect_err(|_| jobs.close())?;
    let controls = config.hardware_writes.then_some(controls);
    let injector = simulator.map(|simulator| -> Injector {
        Box::new(move |device, fault| simulator.inject(device, SimulatedFault::named(fault)?))
    });
    Ok(Host { node, saved, health, plugins, jobs, access, controls, injector, last_reload: None.into() })
}

fn why_settings_cannot_change(settings: &Settings, mode: &Mode) -> Option<&'static str> {
    if !settings.config.hardware_writes {
        Some("changing a device needs hardware_writes = true in the config")
    } else if !mode.is_daemon() && !settings.demo {
        Some("only the daemon changes devices, since it restores them")
    } else {
        None
    }
}

fn node_settings(settings: &Settings) -> NodeSettings {
    let sampling = &settings.config.sampling;
    NodeSettings {
        period: sampling.every.0,
        history: sampling.history,
        history_bytes: sampling.history_memory.0 as usize,
        process_names_from: settings.config.process_names.then(|| settings.root.clone()),
    }
}

fn configured_watches(node: &Arc<Node>, settings: &Settings) -> Vec<Watch> {
    let watches = settings.config.sampling.watch.iter().map(|watch| {
        let fields = watch.fields.iter().flat_map(|fields| &fields.0).copied().collect();
        let devices = watch.devices.0.clone();
        let period = watch.every.0;
        node.watch_as_configured(WatchSpec { devices, fields, period, retention: Retention::LATEST })
    });
    watches.collect()
}
