//! `/api/v1/devices`: what each device is, and who holds it.

use crate::Host;
use accelmon_core::device::{self, LimitKind, Peer};
use accelmon_core::owners::Owner;
use accelmon_core::{DeviceIndex, DeviceState, Moment, Node, store};
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedDevice {
    pub index: DeviceIndex,
    pub id: String,
    pub vendor: String,
    pub model: String,
    pub driver: String,
    pub pci_address: Option<String>,
    pub parent: Option<DeviceIndex>,
    pub simulated: bool,
    pub state: DeviceState,
    pub reason: Option<String>,
    /// It is unreachable because of `accelmon release`.
    #[serde(default)]
    pub released: bool,
    pub attributes: BTreeMap<String, String>,
    pub limits: Vec<ListedLimit>,
    pub links: Vec<ListedLink>,
    /// `None` where they are not known.
    pub processes: Option<Vec<ListedProcess>>,
    pub owners: Vec<Owner>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedLimit {
    pub field: String,
    pub kind: LimitKind,
    pub value: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedLink {
    pub kind: String,
    pub peer_device: Option<DeviceIndex>,
    pub peer_numa_node: Option<u32>,
    pub weight: Option<u32>,
    pub min_bandwidth: Option<f64>,
    pub max_bandwidth: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedProcess {
    pub pid: u32,
    pub memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

pub(super) async fn list(State(host): State<Arc<Host>>) -> Json<Vec<ListedDevice>> {
    let owners = host.node.owners();
    let mut devices: Vec<_> = host.node.devices().iter().map(|device| describe(&host.node, device)).collect();
    for (index, owner) in owners {
        devices[index.0 as usize].owners.push(owner);
    }
    Json(devices)
}

fn describe(node: &Node, device: &store::Device) -> ListedDevice {
    let data = device.lock();
    let identity = data.identity.clone();
    let state = data.state;
    let reason = data.reason.clone();
    let processes = data.processes(Moment::now()).map(<[_]>::to_vec);
    drop(data);

    let info = &identity.info;
    let fields = node.fields();
    let limit = |limit: &device::Limit| {
        Some(ListedLimit { field: fields.get(limit.field)?.name.clone(), kind: limit.kind, value: limit.value })
    };
    let link = |link: &device::Link| ListedLink {
        kind: link.kind.clone(),
        peer_device: node.peer_device(link),
        peer_numa_node: if let Peer::Cpu(numa_node) = link.peer { Some(numa_node) } else { None },
        weight: link.weight,
        min_bandwidth: link.min_bandwidth,
        max_bandwidth: link.max_bandwidth,
    };
    let process = |process: accelmon_core::reading::Process| {
        let names = node.process_names(process.pid);
        ListedProcess { pid: process.pid, memory: process.memory, name: names.name, user: names.user }
    };
    ListedDevice {
        index: device.index,
        id: identity.id.clone(),
        vendor: info.vendor.clone(),
        model: info.model.clone(),
        driver: device.driver.into(),
        pci_address: info.pci.map(|address| address.to_string()),
        parent: identity.parent,
        simulated: info.simulated,
        state,
        reason: Some(reason.to_string()).filter(|reason| !reason.is_empty()),
        released: reason == accelmon_core::StateReason::Released,
        attributes: info.attributes.clone(),
        limits: info.limits.iter().filter_map(limit).collect(),
        links: info.links.iter().map(link).collect(),
        processes: processes.ok().map(|list| list.into_iter().map(process).collect()),
        owners: Vec::new(),
    }
}
