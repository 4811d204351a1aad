//! Puts a card's devices together: the whole card, then its partitions.

use super::discovery::CardLocation;
use super::firmware::{CardSource, FirmwareHistory, PartitionSource, SharedOutage};
use super::identity::{self, Uevent};
use super::metrics::Table;
use super::pcie::{Port, Throughput};
use super::processes::{DeviceHandles, ProcessLister};
use super::ras::{BadPages, Ecc, RasEvents};
use super::router::Router;
use super::sensor::{Format, PerformanceLevel};
use super::sleep::{self, SleepGuard};
use super::sysfs::SysfsProbe;
use super::topology::{self, ComputeNode, Topology};
use super::{hwmon, unit::Unit};
use accelmon_core::catalog::*;
use accelmon_core::device::attribute;
use accelmon_core::driver::{OpenDevice, Source};
use accelmon_core::{DeviceInfo, FieldId};
use anyhow::ensure;
use std::collections::BTreeSet;

const FILES: [(FieldId, &str, Format); 9] = [
    (UTILIZATION, "gpu_busy_percent", Format::Integer(Unit::PERCENT)),
    (MEMORY_ACTIVITY, "mem_busy_percent", Format::Integer(Unit::PERCENT)),
    (ENGINE_UTILIZATION.of("video"), "vcn_busy_percent", Format::Integer(Unit::PERCENT)),
    (MEMORY_USED, "mem_info_vram_used", Format::Integer(Unit::COUNT)),
    (GTT_USED, "mem_info_gtt_used", Format::Integer(Unit::COUNT)),
    (CLOCK_CORE, "pp_dpm_sclk", Format::CurrentLevel),
    (CLOCK_MEMORY, "pp_dpm_mclk", Format::CurrentLevel),
    (CLOCK.of("soc"), "pp_dpm_socclk", Format::CurrentLevel),
    (CLOCK.of("video"), "pp_dpm_vclk", Format::CurrentLevel),
];

const FIXED_FILES: [(FieldId, &str, Format); 4] = [
    (MEMORY_TOTAL, "mem_info_vram_total", Format::Integer(Unit::SIZE)),
    (GTT_TOTAL, "mem_info_gtt_total", Format::Integer(Unit::SIZE)),
    (CLOCK_MAX.of("core"), "pp_dpm_sclk", Format::TopLevel),
    (CLOCK_MAX.of("memory"), "pp_dpm_mclk", Format::TopLevel),
];

const MI300A: u16 = 0x74a0;

pub struct CardBuilder<'a> {
    location: &'a CardLocation,
    topology: &'a Topology,
    processes: &'a ProcessLister,
    probe: &'a SysfsProbe,
    table: Option<Table>,
    outage: SharedOutage,
}

pub struct BuiltCard {
    pub devices: Vec<OpenDevice>,
    pub has_answered: bool,
}

impl<'a> CardBuilder<'a> {
    pub fn new(
        location: &'a CardLocation,
        topology: &'a Topology,
        processes: &'a ProcessLister,
        probe: &'a SysfsProbe,
    ) -> anyhow::Result<Self> {
        if sleep::is_asleep(&location.device, probe) {
            probe.assume_asleep();
        }
        probe.check()?;
        let table = Table::open(&location.device, location.device_id, probe);
        Ok(Self { location, topology, processes, probe, table, outage: SharedOutage::default() })
    }

    pub fn build(&self) -> anyhow::Result<BuiltCard> {
        let nodes = self.topology.nodes(self.location.address);
        let (card, router) = self.whole_card(nodes);
        let mut devices = vec![card];
        let mode = devices[0].info.attributes.get(attribute::COMPUTE_PARTITION);
        // A container may see just one of several partitions, so the mode counts as well as the number of nodes.
        if nodes.len() > 1 || mode.is_some_and(|mode| mode.ends_with("PX") && mode != "SPX") {
            let partitions: Vec<_> = nodes.iter().map(|node| self.partition(&devices[0].info, node)).collect();
            devices.extend(partitions);
        }
        // The card's presence is checked last, since a card that left meanwhile would look like one with few sensors.
        let uevent = Uevent::read(&self.location.device, self.probe);
        self.probe.check()?;
        let is_there = uevent.is_ok_and(|now| now.is_bound_to_amdgpu() && now.address == Some(self.location.address));
        ensure!(is_there, "it is gone from the bus or from amdgpu; look in `dmesg` for the cause");
        let fast = CardSource::open(router, self.history(&devices[0].info), self.outage.clone())?;
        let has_answered = fast.has_answered();
        devices[0].sources.insert(0, Box::new(fast));
        Ok(BuiltCard { devices, has_answered })
    }

    fn history(&self, card: &DeviceInfo) -> FirmwareHistory {
        if self.location.has_answered {
            FirmwareHistory::HasAnswered
        } else if card.attributes.contains_key(attribute::VIRTUAL_FUNCTION) {
            FirmwareHistory::MayBeWithheld
        } else {
            FirmwareHistory::Unknown
        }
    }

    /// The card with its slow sources, and what its fast source is to read.
    fn whole_card(&self, nodes: &[ComputeNode]) -> (OpenDevice, Router) {
        let CardLocation { root, device, address, device_id, outline, .. } = self.location;
        let probe = self.probe;
        let mut info = DeviceInfo { links: self.topology.links(*address, probe), ..outline.clone() };
        identity::add_attributes(device, *device_id, probe, &mut info);
        topology::add_attributes(nodes, &mut info);
        let fast = self.fast_readings(&mut info);
        let slow = self.slow_readings(&mut info);
        // hwmon has the SoC's rail only on an APU.
        let has_soc_rail = hwmon::folder(device, probe).is_some_and(|folder| folder.join("in1_input").exists());
        let attributes = [
            (attribute::DRIVER_VERSION, identity::driver_version(root, probe)),
            (attribute::INTEGRATED, (has_soc_rail || *device_id == MI300A).then(|| "true".into())),
            ("gpu_metrics_version", self.table.as_ref().and_then(Table::version)),
        ];
        info.attributes.extend(attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));

        let mut target = DeviceHandles::new(Some(*address), nodes);
        let drm_nodes = probe.list(&device.join("drm"));
        set_kernel_names(&mut info, drm_nodes.iter().cloned().chain(nodes.first().and_then(ComputeNode::render_node)));
        target.drm_nodes.extend(drm_nodes);
        let mut sources = Vec::from_iter(self.processes.source(target));
        if !slow.fields().is_empty() {
            sources.push(Box::new(slow));
        }
        sources.extend(Throughput::open(device, probe).map(|source| Box::new(source) as _));
        (OpenDevice { info, sources }, fast)
    }

    /// Offers the origins from best to worst: hwmon measures a clock, where `pp_dpm_*` only names its level.
    fn fast_readings(&self, info: &mut DeviceInfo) -> Router {
        let device = &self.location.device;
        let probe = self.probe;
        let mut source = Router::fast(SleepGuard::new(device, probe));
        hwmon::add(device, probe, &mut source, info);
        let port = Port::find(device, probe);
        if !port.is_inner {
            port.offer(probe, &mut source);
        }
        for (field, name, format) in FILES {
            source.offer_file(probe, field, &device.join(name), format);
        }
        for (field, name, format) in FIXED_FILES {
            source.offer_fixed_file(probe, field, &device.join(name), format);
        }
        if let Some((file, _)) = probe.open_and_read(&device.join("power_dpm_force_performance_level")) {
            source.offer_group(PerformanceLevel::new(file));
        }
        if let Some(table) = self.table.as_ref().filter(|table| table.was_read()) {
            table.offer_card(&info.limits, &mut source);
        }
        if port.is_inner {
            port.offer(probe, &mut source);
        }
        // Linux 6.12 gives an MI300 this file too, where it is always 0.
        source.offer_file(probe, PCIE_REPLAYS, &device.join("pcie_replay_count"), Format::Integer(Unit::COUNT));
        // A table that could not be read claims every field that any version has, so it comes last.
        if let Some(table) = self.table.as_ref().filter(|table| !table.was_read()) {
            table.offer_card(&info.limits, &mut source);
        }
        source
    }

    fn slow_readings(&self, info: &mut DeviceInfo) -> Router {
        let device = &self.location.device;
        let mut source = Router::slow(SleepGuard::new(device, self.probe));
        hwmon::add_power_cap(device, self.probe, &mut source, info);
        if let Some(ecc) = Ecc::open(device, self.probe) {
            source.offer_group(ecc);
        }
        if let Some(events) = RasEvents::open(device, self.probe) {
            source.offer_group(events);
        }
        if let Some(bad_pages) = BadPages::open(device, self.probe) {
            source.offer_group(bad_pages);
        }
        source
    }

    fn partition(&self, card: &DeviceInfo, node: &ComputeNode) -> OpenDevice {
        let mut info = DeviceInfo {
            partition: Some(node.partition),
            attributes: card.attributes.clone(),
            ..self.location.outline.clone()
        };
        let nodes = std::slice::from_ref(node);
        topology::add_attributes(nodes, &mut info);
        set_kernel_names(&mut info, node.render_node().into_iter().flat_map(|render| self.names_beside(render)));
        let mut source = Router::fast(SleepGuard::new(&self.location.device, self.probe));
        if let Some(bytes) = node.memory(self.probe) {
            source.offer_constant(MEMORY_TOTAL, bytes as f64);
        }
        if let (Some(table), Some(dies)) = (&self.table, node.dies()) {
            table.offer_partition(node.partition as usize, dies.into(), &mut source);
        }
        let fast: Box<dyn Source> = Box::new(PartitionSource { router: source, outage: self.outage.clone() });
        let sources = std::iter::once(fast).chain(self.processes.source(DeviceHandles::new(None, nodes)));
        OpenDevice { info, sources: sources.collect() }
    }

    /// A partition's DRM nodes belong to a platform device of its own, or for the first partition to the card.
    fn names_beside(&self, render_node: String) -> Vec<String> {
        let device = self.location.root.join("sys/class/drm").join(&render_node).join("device");
        let platform = device.read_link().ok().and_then(|target| Some(target.file_name()?.to_str()?.to_owned()));
        self.probe.list(&device.join("drm")).into_iter().chain(platform).chain([render_node]).collect()
    }
}

fn set_kernel_names(info: &mut DeviceInfo, names: impl Iterator<Item = String>) {
    let is_wanted = |name: &String| ["card", "renderD", "amdgpu_xcp"].iter().any(|kind| name.starts_with(kind));
    let names = Vec::from_iter(BTreeSet::from_iter(names.filter(is_wanted)));
    if names.is_empty() {
        info.attributes.remove(attribute::KERNEL_NAMES);
    } else {
        info.attributes.insert(attribute::KERNEL_NAMES.into(), names.join(","));
    }
}
