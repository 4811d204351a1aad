//! The KFD topology: each card's compute nodes (one per partition), and the links between cards.

use super::sysfs::{self, SysfsProbe};
use accelmon_core::device::{Link, Peer, attribute};
use accelmon_core::{DeviceInfo, PciAddress};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const FOLDER: &str = "sys/class/kfd/kfd/topology";
const LINK_KINDS: [(u64, &str); 2] = [(2, "pcie"), (11, "xgmi")];

#[derive(Default)]
pub struct Topology {
    cards: HashMap<PciAddress, Vec<ComputeNode>>,
    /// By node number.
    peers: HashMap<u64, Peer>,
}

pub struct ComputeNode {
    folder: PathBuf,
    properties: Properties,
    pub partition: u32,
    /// KFD's name for the node in its files about processes.
    pub gpu_id: Option<u32>,
}

struct Properties(String);

impl Properties {
    fn read(folder: &Path, probe: &SysfsProbe) -> Option<Self> {
        probe.text(&folder.join("properties")).map(Self)
    }

    fn get(&self, key: &str) -> Option<u64> {
        sysfs::value_of(&self.0, key, ' ')?.parse().ok()
    }

    /// KFD writes 0 for what it does not know.
    fn known(&self, key: &str) -> Option<u64> {
        self.get(key).filter(|&value| value != 0)
    }

    fn address(&self) -> Option<PciAddress> {
        let [bus, place] = u16::try_from(self.get("location_id")?).ok()?.to_be_bytes();
        Some(PciAddress { domain: self.get("domain").unwrap_or(0) as u32, bus, slot: place >> 3, function: place & 7 })
    }
}

impl Topology {
    pub fn read(root: &Path, is_card: impl Fn(PciAddress) -> bool) -> anyhow::Result<Self> {
        let nodes = root.join(FOLDER).join("nodes");
        let probe = SysfsProbe::default();
        let mut topology = Self::default();
        for name in probe.list(&nodes) {
            let folder = nodes.join(&name);
            // A container may not read the nodes of devices that it was not given.
            let (Ok(number), Some(properties)) = (name.parse(), Properties::read(&folder, &probe)) else { continue };
            if properties.known("simd_count").is_none() {
                // CPU nodes come first, in NUMA order.
                topology.peers.insert(number, Peer::Cpu(number as u32));
            } else if let Some(address) = properties.address() {
                // KFD puts a partition's number where the PCI function would be.
                let card = if is_card(address) { address } else { PciAddress { function: 0, ..address } };
                let partition = (address.function - card.function).into();
                let gpu_id = probe.number(&folder.join("gpu_id"));
                topology.peers.insert(number, Peer::Device(card));
                topology.cards.entry(card).or_default().push(ComputeNode { folder, properties, partition, gpu_id });
            }
        }
        topology.cards.values_mut().for_each(|nodes| nodes.sort_by_key(|node| node.partition));
        probe.check().map(|()| topology)
    }

    pub fn nodes(&self, card: PciAddress) -> &[ComputeNode] {
        self.cards.get(&card).map_or(&[], Vec::as_slice)
    }

    /// One link per peer, the direct one where there is one. A card's partitions all have the same.
    pub fn links(&self, card: PciAddress, probe: &SysfsProbe) -> Vec<Link> {
        let mut links: Vec<Link> = Vec::new();
        let Some(node) = self.nodes(card).first() else { return links };
        for folder in ["io_links", "p2p_links"].map(|name| node.folder.join(name)) {
            for name in probe.list(&folder) {
                let link = Properties::read(&folder.join(name), probe).and_then(|properties| self.link(&properties));
                let is_new = |link: &Link| links.iter().all(|known| known.peer != link.peer);
                links.extend(link.filter(|link| link.peer != Peer::Device(card) && is_new(link)));
            }
        }
        links
    }

    fn link(&self, properties: &Properties) -> Option<Link> {
        let bandwidth = |key| properties.known(key).map(|megabytes| megabytes as f64 * 1e6);
        Some(Link {
            kind: LINK_KINDS.iter().find(|kind| Some(kind.0) == properties.get("type"))?.1.into(),
            peer: *self.peers.get(&properties.get("node_to")?)?,
            weight: properties.known("weight").and_then(|weight| weight.try_into().ok()),
            min_bandwidth: bandwidth("min_bandwidth"),
            max_bandwidth: bandwidth("max_bandwidth"),
        })
    }
}

impl ComputeNode {
    pub fn render_node(&self) -> Option<String> {
        self.properties.known("drm_render_minor").map(|minor| format!("renderD{minor}"))
    }

    /// How many of the card's compute dies the node has.
    pub fn dies(&self) -> Option<u16> {
        self.properties.known("num_xcc")?.try_into().ok()
    }

    pub fn memory(&self, probe: &SysfsProbe) -> Option<u64> {
        Properties::read(&self.folder.join("mem_banks/0"), probe)?.known("size_in_bytes")
    }

    fn compute_units(&self) -> Option<u64> {
        Some(self.properties.get("simd_count")? / self.properties.known("simd_per_cu")?)
    }
}

/// Describes the device that `nodes` make up together.
pub fn add_attributes(nodes: &[ComputeNode], info: &mut DeviceInfo) {
    let Some(ComputeNode { properties, .. }) = nodes.first() else { return };
    // Two decimal digits each for the minor version and the stepping, which the name has in hexadecimal.
    let architecture = |version: u64| format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
    let compute_units = nodes.iter().try_fold(0_u64, |sum, node| sum.checked_add(node.compute_units()?));
    let dies: Option<u64> = nodes.iter().map(|node| node.dies().map(u64::from)).sum();
    let attributes = [
        (attribute::ARCHITECTURE, properties.known("gfx_target_version").map(architecture)),
        (attribute::COMPUTE_UNITS, compute_units.map(|count| count.to_string())),
        (attribute::COMPUTE_DIES, dies.map(|count| count.to_string())),
        (attribute::KFD_ID, nodes[0].gpu_id.filter(|_| nodes.len() == 1).map(|id| id.to_string())),
        (attribute::HIVE, properties.known("hive_id").map(|hive| hive.to_string())),
    ];
    info.attributes.extend(attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
}
