//! What is fixed about a GPU or a MIG instance: its attributes, limits and links.

use super::call::nonzero;
use super::survey::{FoundGpu, MigInstance, address};
use super::{Gpu, raw};
use accelmon_core::DeviceInfo;
use accelmon_core::catalog::{FABRIC_UP, POWER_LIMIT, TEMPERATURE_EDGE, TEMPERATURE_MEMORY};
use accelmon_core::device::{Limit, LimitKind, Link, Peer, attribute};
use nvml_wrapper::enum_wrappers::device::{GpuVirtualizationMode, TemperatureThreshold};
use nvml_wrapper_sys::bindings::NVML_AFFINITY_SCOPE_NODE;
use nvml_wrapper_sys::bindings::field_id::{NVML_FI_DEV_NVLINK_GET_SPEED, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON};
use std::collections::BTreeMap;

pub fn gpu(found: &FoundGpu) -> DeviceInfo {
    let gpu = &*found.gpu;
    let numa_node = numa_node(gpu);
    let capability = gpu.cuda_compute_capability().ok();
    let is_virtual = matches!(gpu.virtualization_mode(), Ok(GpuVirtualizationMode::Vgpu));
    let minor = gpu.minor_number().ok();
    let attributes = known([
        (attribute::DRIVER_VERSION, gpu.nvml().sys_driver_version().ok()),
        (attribute::FIRMWARE_VERSION, gpu.vbios_version().ok()),
        (attribute::SERIAL, gpu.serial().ok()),
        (attribute::ARCHITECTURE, capability.map(|version| format!("sm_{}{}", version.major, version.minor))),
        (attribute::NUMA_NODE, numa_node.map(|node| node.to_string())),
        // The low half is the vendor.
        (attribute::PCI_DEVICE_ID, gpu.pci_info().ok().map(|pci| format!("{:#06x}", pci.pci_device_id >> 16))),
        (attribute::MODULE_ID, raw::module_id(gpu).ok().map(|id| id.to_string())),
        (attribute::COMPUTE_PARTITION, found.mig_enabled.then(|| "MIG".into())),
        (attribute::VIRTUAL_FUNCTION, is_virtual.then(|| "true".into())),
        (attribute::KERNEL_NAMES, minor.map(|minor| format!("nvidia{minor}"))),
        ("part_number", gpu.board_part_number().ok()),
        ("minor_number", minor.map(|minor| minor.to_string())),
    ]);
    let mut links = nvlinks(gpu);
    links.extend(numa_node.map(|node| link("pcie", Peer::Cpu(node), None)));
    DeviceInfo { attributes, limits: limits(gpu), links, ..found.card.outline.clone() }
}

pub fn instance(instance: &MigInstance, parent: &DeviceInfo) -> DeviceInfo {
    let inherited = |name| (name, parent.attributes.get(name).cloned());
    let ids = raw::instance_ids(&instance.gpu).ok();
    let attributes = known([
        inherited(attribute::DRIVER_VERSION),
        inherited(attribute::ARCHITECTURE),
        inherited(attribute::NUMA_NODE),
        inherited(attribute::COMPUTE_PARTITION),
        (attribute::COMPUTE_UNITS, instance.gpu.attributes().ok().map(|size| size.multiprocessor_count.to_string())),
        (
            attribute::KERNEL_NAMES,
            parent.attributes.get(attribute::KERNEL_NAMES).zip(ids).map(|(gpu, ids)| format!("{gpu}/gi{}", ids.0)),
        ),
        ("gpu_instance", ids.map(|ids| ids.0.to_string())),
        ("compute_instance", ids.map(|ids| ids.1.to_string())),
    ]);
    DeviceInfo {
        vendor: parent.vendor.clone(),
        model: instance.gpu.name().unwrap_or_else(|_| parent.model.clone()),
        uuid: Some(instance.uuid.clone()),
        pci: parent.pci,
        partition: Some(instance.index),
        attributes,
        ..DeviceInfo::default()
    }
}

fn known<const N: usize>(attributes: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    let with_value =
        |(name, value): (&str, Option<String>)| Some((name.into(), value.filter(|text| !text.is_empty())?));
    attributes.into_iter().filter_map(with_value).collect()
}

/// The node of the nearest CPUs. NVML's own "NUMA node id" is something else: that of the GPU's memory.
fn numa_node(gpu: &Gpu) -> Option<u32> {
    const WORDS: usize = 16;
    let mask = gpu.memory_affinity(WORDS, NVML_AFFINITY_SCOPE_NODE).ok()?;
    (0..).zip(mask).find(|&(_, bits)| bits != 0).map(|(word, bits)| word * u64::BITS + bits.trailing_zeros())
}

fn limits(gpu: &Gpu) -> Vec<Limit> {
    let celsius = |threshold| gpu.temperature_threshold(threshold).ok().and_then(nonzero);
    let watts = |milliwatts| Some(nonzero(milliwatts)? / 1e3);
    let cap = gpu.power_management_limit_constraints().ok();
    let limits = [
        (TEMPERATURE_EDGE, LimitKind::Max, celsius(TemperatureThreshold::GpuMax)),
        (TEMPERATURE_EDGE, LimitKind::Critical, celsius(TemperatureThreshold::Slowdown)),
        (TEMPERATURE_EDGE, LimitKind::Emergency, celsius(TemperatureThreshold::Shutdown)),
        (TEMPERATURE_MEMORY, LimitKind::Max, celsius(TemperatureThreshold::MemoryMax)),
        (POWER_LIMIT, LimitKind::Min, cap.as_ref().and_then(|cap| watts(cap.min_limit))),
        (POWER_LIMIT, LimitKind::Max, cap.as_ref().and_then(|cap| watts(cap.max_limit))),
    ];
    limits.into_iter().filter_map(|(field, kind, value)| Some(Limit { field, kind, value: value? })).collect()
}

/// One link for each peer, with the bandwidth of all the NVLinks that lead there.
fn nvlinks(gpu: &Gpu) -> Vec<Link> {
    let mut links: Vec<Link> = Vec::new();
    for index in 0..FABRIC_UP.members().count() as u32 {
        let Some(peer) = nvlink_peer(gpu, index) else { continue };
        let speeds = [(NVML_FI_DEV_NVLINK_GET_SPEED, index), (NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0)];
        let megabytes = speeds.into_iter().find_map(|(id, scope)| raw::field(gpu, id, scope).ok().and_then(nonzero));
        let bandwidth = megabytes.map(|megabytes| megabytes * 1e6);
        match links.iter_mut().find(|link| link.peer == peer) {
            Some(link) => link.max_bandwidth = link.max_bandwidth.zip(bandwidth).map(|(sum, more)| sum + more),
            None => links.push(link("nvlink", peer, bandwidth)),
        }
    }
    links
}

fn nvlink_peer(gpu: &Gpu, index: u32) -> Option<Peer> {
    let nvlink = gpu.link_wrapper_for(index);
    if !nvlink.is_active().ok()? {
        None
    } else if raw::link_ends_at_switch(gpu, index).unwrap_or(false) {
        Some(Peer::Switch)
    } else {
        address(&nvlink.remote_pci_info().ok()?).map(Peer::Device)
    }
}

fn link(kind: &str, peer: Peer, max_bandwidth: Option<f64>) -> Link {
    Link { kind: kind.into(), peer, weight: None, min_bandwidth: None, max_bandwidth }
}
