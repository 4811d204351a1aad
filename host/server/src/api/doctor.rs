//! `/api/v1/doctor`: what was found, what was not, and what to do about it.

use crate::Host;
use accelmon_core::driver::Finding;
use accelmon_core::owners::Pods;
use accelmon_core::state::STATE_CHECK;
use accelmon_core::{Absence, DeviceState, Moment, Node};
use accelmon_runtime::{PluginList, PluginState};
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Debug, Serialize, Deserialize)]
pub struct DoctorReport {
    pub version: String,
    pub sections: Vec<Section>,
    pub stored_samples: usize,
    pub history_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Section {
    /// A driver, `devices`, `kernel log`, `state`, `kubelet`, `config` or `plugins`.
    pub name: String,
    pub findings: Vec<Finding>,
}

pub(super) async fn report(State(host): State<Arc<Host>>) -> Json<DoctorReport> {
    host.let_writes_finish().await;
    let drivers =
        host.node.drivers().into_iter().map(|driver| Section { name: driver.name, findings: driver.findings });
    let last_reload = host.last_reload.lock().clone();
    let own = [
        ("devices", examine_devices(&host.node)),
        ("kernel log", examine_kernel_log(&host)),
        ("state", examine_state(&host)),
        ("kubelet", examine_pods(host.node.pods())),
        ("config", Vec::from_iter(last_reload)),
        ("plugins", examine_plugins(&host.plugins.list())),
    ];
    Json(DoctorReport {
        version: env!("CARGO_PKG_VERSION").into(),
        sections: drivers.chain(own.map(|(name, findings)| Section { name: name.into(), findings })).collect(),
        stored_samples: host.node.devices().iter().map(|device| device.lock().stored_samples()).sum(),
        history_bytes: host.node.budget().used_bytes(),
    })
}

fn examine_devices(node: &Node) -> Vec<Finding> {
    let devices = node.devices();
    let table = node.fields();
    let now = Moment::now();
    if devices.is_empty() {
        return vec![Finding::problem("no driver found a device", "see each driver above, or try --demo")];
    }
    let mut findings = Vec::new();
    let mut denied = BTreeSet::new();
    let mut failing = BTreeSet::new();
    for device in devices.iter() {
        let data = device.lock();
        if !data.state.is_up() {
            let advice = match data.state {
                DeviceState::Unreachable => "see its driver above",
                _ => "look in the kernel log; the device comes back by itself once it answers",
            };
            findings
                .push(Finding::problem(format!("device {} is {}: {}", device.index, data.state, data.reason), advice));
            continue;
        }
        for (id, field) in table.iter() {
            match data.latest(id, now) {
                Err(Absence::Permission) => denied.insert(field.name.as_str()),
                Err(Absence::Error) => failing.insert(field.name.as_str()),
                _ => false,
            };
        }
    }
    let up = devices.len() - findings.len();
    if up > 0 {
        findings.insert(0, Finding::ok(format!("{up} of {} up", devices.len())));
    }
    for (fields, what, advice) in [
        (denied, "no permission to read", "run as root, or with CAP_DAC_READ_SEARCH and CAP_SYS_PTRACE, to get these"),
        (failing, "reads fail for", "`accelmon fields` shows on which devices; look in the kernel log"),
    ] {
        let names = Vec::from_iter(fields).join(", ");
        if !names.is_empty() {
            findings.push(Finding::problem(format!("{what} {names}"), advice));
        }
    }
    findings
}

fn examine_kernel_log(host: &Host) -> Vec<Finding> {
    // Simulated devices report their own events, and need no kernel log.
    if host.injector.is_some() {
        return Vec::new();
    }
    let finding = match host.health.events.kernel_log() {
        Ok(()) => Finding::ok("it is followed for faults"),
        Err(Absence::Unsupported) => {
            Finding::absent("there is no dev/kmsg", "in a container, mount the host's /dev/kmsg")
        }
        Err(Absence::Permission) => {
            Finding::problem("no permission to read /dev/kmsg", "run as root, or with CAP_SYSLOG")
        }
        Err(_) => Finding::problem("/dev/kmsg cannot be read", "see the daemon's log"),
    };
    vec![finding]
}

fn examine_state(host: &Host) -> Vec<Finding> {
    let advice = "free or mend the state's disk; until then new incidents and jobs may not outlast a reboot";
    let problem = host.saved.problem().map(|problem| Finding::problem(problem, advice));
    let losses = host.health.incidents.open().into_iter().filter(|incident| incident.check == STATE_CHECK);
    let losses = losses
        .map(|loss| Finding::problem(loss.problem.reason, format!("see incident {} in `accelmon health`", loss.id)));
    problem.into_iter().chain(losses).collect()
}

fn examine_pods(pods: Pods) -> Vec<Finding> {
    let advice = "run as root to see pods; until then they get no labels, and tests count every device as busy";
    match pods {
        Pods::NoKubelet => Vec::new(),
        Pods::Known(pods) => vec![Finding::ok(format!("it answers; devices in containers: {}", pods.len()))],
        Pods::Unknown(why) => vec![Finding::problem(why, advice)],
    }
}

fn examine_plugins(list: &PluginList) -> Vec<Finding> {
    let running = list.plugins.iter().filter(|plugin| plugin.state == PluginState::Running).count();
    let folder = list.folder_error.iter().map(|error| Finding::problem(error, "plugins stay as they are until then"));
    let troubled = list.plugins.iter().filter_map(|plugin| {
        let undelivered =
            plugin.delivery.as_ref().filter(|sink| sink.failing).and_then(|sink| sink.last_error.as_ref());
        let cause = plugin.load_error.as_ref().or(plugin.call_error.as_ref()).or(undelivered)?.lines().next()?;
        Some(Finding::problem(format!("{} is {}: {cause}", plugin.name, plugin.state), "see `accelmon plugin list`"))
    });
    std::iter::once(Finding::ok(format!("{running} running"))).chain(folder).chain(troubled).collect()
}
