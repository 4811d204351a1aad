//! RDC's indexes: physical devices count from 0, and a partition is encoded with its card.

use super::Rdc;
use super::status::{Code, RdcResult};
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, DeviceState, Node};
use std::sync::Arc;

const INDEX_MASK: u32 = 0x3ff;
const INSTANCE_SHIFT: u32 = 11;
const PARTITION_ROLE: u32 = 1 << 27;

/// The node's devices as RDC numbers them.
#[derive(Default)]
pub struct RdcDevices {
    /// The node's revision from which this was built.
    revision: u64,
    pub cards: Vec<PhysicalDevice>,
}

pub struct PhysicalDevice {
    pub device: Arc<Device>,
    /// Includes the partitions of earlier partitionings, which are now lost.
    known_partitions: Vec<Arc<Device>>,
}

impl PhysicalDevice {
    /// In order of instance number. To RDC, a card that is not partitioned is its own one partition.
    pub fn partitions(&self) -> Vec<&Arc<Device>> {
        let present: Vec<_> =
            self.known_partitions.iter().filter(|part| part.lock().state != DeviceState::Lost).collect();
        if present.is_empty() { vec![&self.device] } else { present }
    }
}

impl RdcDevices {
    fn new(node: &Node) -> Self {
        let revision = node.revision();
        let devices = node.devices();
        let mut identified: Vec<_> = devices.iter().map(|device| (device.identity(), device)).collect();
        identified.sort_by_key(|(identity, device)| (identity.info.partition, device.index));
        let children = |parent| identified.iter().filter(move |(identity, _)| identity.parent == parent);
        let cards = children(None).map(|&(_, device)| PhysicalDevice {
            device: device.clone(),
            known_partitions: children(Some(device.index)).map(|&(_, partition)| partition.clone()).collect(),
        });
        Self { revision, cards: cards.collect() }
    }

    pub fn card(&self, entity: u32) -> RdcResult<&PhysicalDevice> {
        let is_partition = entity & !(INDEX_MASK | INDEX_MASK << INSTANCE_SHIFT) == PARTITION_ROLE;
        self.cards.get(if is_partition { entity & INDEX_MASK } else { entity } as usize).ok_or(Code::NotFound)
    }

    pub fn device(&self, entity: u32) -> RdcResult<&Arc<Device>> {
        let card = self.card(entity)?;
        if entity & PARTITION_ROLE == 0 {
            return Ok(&card.device);
        }
        card.partitions().get((entity >> INSTANCE_SHIFT & INDEX_MASK) as usize).copied().ok_or(Code::NotFound)
    }

    /// RDC's index for one of the node's devices.
    pub fn entity(&self, index: DeviceIndex) -> Option<u32> {
        (0..).zip(&self.cards).find_map(|(position, card)| {
            if card.device.index == index {
                return Some(position);
            }
            let instance = card.partitions().iter().position(|partition| partition.index == index)?;
            Some(position | (instance as u32) << INSTANCE_SHIFT | PARTITION_ROLE)
        })
    }

    pub fn physical(&self) -> Vec<u32> {
        (0..self.cards.len() as u32).collect()
    }
}

impl Rdc {
    pub(super) fn rdc_devices(&self) -> Arc<RdcDevices> {
        let mut rdc_devices = self.rdc_devices.lock();
        if rdc_devices.revision != self.host.node.revision() {
            *rdc_devices = Arc::new(RdcDevices::new(&self.host.node));
        }
        rdc_devices.clone()
    }
}
