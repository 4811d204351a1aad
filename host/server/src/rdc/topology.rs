//! How devices reach each other, and whether their links are up.

use super::proto::{self, LinkState, LinkType};
use super::status::{Code, RdcResult};
use super::{ClientKind, Rdc, devices};
use accelmon_core::device::{Link, Peer, attribute};
use accelmon_core::store::Device;
use accelmon_core::{DeviceInfo, catalog};

/// RDC's library copies these lists into arrays without checking their length.
const LIBRARY_DEVICES: usize = 128;
const LIBRARY_LINKS: usize = 16;
const UNKNOWN: u64 = u64::MAX;

struct LinkStateNumbers {
    down: i32,
    up: i32,
    unknown: i32,
}

const PROTO_STATES: LinkStateNumbers = LinkStateNumbers {
    down: LinkState::RdcLinkStateDown as i32,
    up: LinkState::RdcLinkStateUp as i32,
    unknown: LinkState::RdcLinkStateNotSupported as i32,
};
/// RDC's library casts a state to its C header's enum, which has other numbers than the proto, and none for unknown.
const LIBRARY_STATES: LinkStateNumbers = LinkStateNumbers { down: 0, up: 1, unknown: 3 };

impl Rdc {
    pub(super) fn topology(&self, entity: u32, client: ClientKind) -> RdcResult<proto::TopologyReply> {
        let rdc_devices = self.rdc_devices();
        check_count(rdc_devices.cards.len(), client)?;
        let origin = &rdc_devices.card(entity)?.device;
        let paths = (0..).zip(&rdc_devices.cards).map(|(gpu_index, card)| {
            let is_self = card.device.index == origin.index;
            let path = (!is_self).then(|| path(&origin.identity().info, &card.device.identity().info));
            proto::Path { gpu_index, ..path.unwrap_or_default() }
        });
        let topology = proto::Topology {
            num_of_gpus: rdc_devices.cards.len() as u32,
            link_infos: paths.collect(),
            numa_node: devices::number(origin, attribute::NUMA_NODE).unwrap_or(u32::MAX),
        };
        Ok(proto::TopologyReply { status: 0, toppology: Some(topology) })
    }

    pub(super) fn link_status(&self, client: ClientKind) -> RdcResult<proto::LinkStatusReply> {
        let rdc_devices = self.rdc_devices();
        check_count(rdc_devices.cards.len(), client)?;
        let gpus = (0..).zip(&rdc_devices.cards).map(|(gpu_index, card)| {
            let link_states = link_states(&card.device, client);
            let kind =
                if link_states.is_empty() { LinkType::RdcIolinkTypeUndefined } else { LinkType::RdcIolinkTypeXgmi };
            proto::GpuLinks { gpu_index, num_of_links: link_states.len() as u32, link_types: kind.into(), link_states }
        });
        let links = proto::LinkStatus { num_of_gpus: rdc_devices.cards.len() as u32, gpus: gpus.collect() };
        Ok(proto::LinkStatusReply { status: 0, linkstatus: Some(links) })
    }
}

fn check_count(devices: usize, client: ClientKind) -> RdcResult<()> {
    if client == ClientKind::Library && devices > LIBRARY_DEVICES {
        return Err(Code::LimitReached);
    }
    Ok(())
}

/// The direct link if there is one, else the way through a switch, else through the CPUs.
fn path(from: &DeviceInfo, to: &DeviceInfo) -> proto::Path {
    let link_at_each_end = |is_wanted: fn(&Link) -> bool| {
        [from, to].into_iter().map(|end| end.links.iter().find(|link| is_wanted(link))).collect::<Option<Vec<_>>>()
    };
    let direct = from.links.iter().find(|link| Some(link.peer) == to.pci.map(Peer::Device)).map(|link| vec![link]);
    let peer_to_peer = direct.or_else(|| link_at_each_end(|link| link.peer == Peer::Switch));
    let p2p_accessible = peer_to_peer.is_some();
    let Some(links) = peer_to_peer.or_else(|| link_at_each_end(|link| matches!(link.peer, Peer::Cpu(_)))) else {
        return proto::Path {
            weight: UNKNOWN,
            min_bandwidth: UNKNOWN,
            max_bandwidth: UNKNOWN,
            hops: UNKNOWN,
            ..Default::default()
        };
    };
    let narrowest = |of: fn(&Link) -> Option<f64>| {
        links.iter().map(|link| of(link).map(|bytes| (bytes / 1e6) as u64)).min().flatten().unwrap_or(UNKNOWN)
    };
    let crosses_sockets = links.iter().any(|link| link.peer != links[0].peer);
    // XGMI is RDC's only name for a fabric, so NVLink goes by it too.
    let is_fabric = p2p_accessible && links[0].kind != "pcie";
    proto::Path {
        gpu_index: 0,
        weight: links.iter().map(|link| link.weight.map(u64::from)).sum::<Option<u64>>().unwrap_or(UNKNOWN),
        min_bandwidth: narrowest(|link| link.min_bandwidth),
        max_bandwidth: narrowest(|link| link.max_bandwidth),
        hops: links.len() as u64 + u64::from(crosses_sockets),
        link_type: if is_fabric { LinkType::RdcIolinkTypeXgmi } else { LinkType::RdcIolinkTypePciexpress }.into(),
        p2p_accessible,
    }
}

fn link_states(device: &Device, client: ClientKind) -> Vec<i32> {
    let numbers = if client == ClientKind::Library { LIBRARY_STATES } else { PROTO_STATES };
    let limit = if client == ClientKind::Library { LIBRARY_LINKS } else { usize::MAX };
    let links: Vec<_> = catalog::FABRIC_UP.members().map(|(_, field)| field).collect();
    let count = links.iter().rposition(|&field| device.lock().series(field).is_some()).map_or(0, |last| last + 1);
    let state = |&field| match device.latest(field).ok().and_then(|sample| sample.value.number()) {
        Some(0.0) => numbers.down,
        Some(_) => numbers.up,
        None => numbers.unknown,
    };
    links[..count.min(limit)].iter().map(state).collect()
}
