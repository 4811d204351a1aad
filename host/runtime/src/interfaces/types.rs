//! `accelmon:plugin/types`: the core's devices and fields as guests see them.

use crate::bindings::types::{Device, Field, FieldKind, Host};
use accelmon_core::{DeviceIndex, FieldInfo, Kind, store};

/// The interface has no functions.
pub struct TypesHost;

impl Host for TypesHost {}

pub fn device(device: &store::Device) -> Device {
    let identity = device.identity();
    let info = &identity.info;
    let attributes = info.attributes.iter().map(|(name, value)| (name.clone(), value.clone()));
    let driver = ("driver".to_string(), device.driver.into());
    let partition = info.partition.map(|number| ("partition".into(), number.to_string()));
    let chip = info.chip.map(|number| ("chip".into(), number.to_string()));
    // `plugin test` can set these as attributes too.
    let implied =
        [driver].into_iter().chain(partition).chain(chip).filter(|(name, _)| !info.attributes.contains_key(name));
    Device {
        index: device.index.0,
        id: identity.id.clone(),
        vendor: info.vendor.clone(),
        model: info.model.clone(),
        pci_address: info.pci.map(|address| address.to_string()),
        parent: identity.parent.map(|parent| parent.0),
        simulated: info.simulated,
        attributes: attributes.chain(implied).collect(),
    }
}

/// The entry of a sink's layout that stands for the node.
pub fn node(is_simulated: bool) -> Device {
    Device {
        index: DeviceIndex::NODE.0,
        id: hostname(),
        vendor: String::new(),
        model: String::new(),
        pci_address: None,
        parent: None,
        simulated: is_simulated,
        attributes: Vec::new(),
    }
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn field(field: &FieldInfo) -> Field {
    Field {
        name: field.name.clone(),
        family: field.family.clone(),
        labels: field.labels.clone(),
        unit: field.unit.clone(),
        kind: match field.kind {
            Kind::Gauge => FieldKind::Gauge,
            Kind::Counter => FieldKind::Counter,
            Kind::Text => FieldKind::Text,
        },
        help: field.help.clone(),
    }
}
