//! Puts a card's devices together: the whole card, then its partitions.

use super::discovery::Site;
use super::firmware::{CardSource, History, PartitionSource, SharedOutage};
use super::identity::{self, Uevent};
use super::metrics::Table;
use super::pcie::{Port, Throughput};
use super::processes::{Census, Target};
use super::ras::{BadPages, Ecc, Events};
use super::router::Router;
use super::sensor::{Format, PerformanceLevel};
use super::sleep::{self, SleepGuard};
use super::sysfs::Probe;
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

pub struct Assembly<'a> {
    site: &'a Site,
    topology: &'a Topology,
    census: &'a Census,
    probe: &'a Probe,
    table: Option<Table>,
    outage: SharedOutage,
}

pub struct Assembled {
    pub devices: Vec<OpenDevice>,
    pub has_answered: bool,
}

impl<'a> Assembly<'a> {
    pub fn new(site: &'a Site, topology: &'a Topology, census: &'a Census, probe: &'a Probe) -> anyhow::Result<Self> {
        if sleep::is_asleep(&site.device, probe) {
            probe.let_sleep();
        }
        probe.check()?;
        let table = Table::open(&site.device, site.device_id, probe);
        Ok(Self { site, topology, census, probe, table, outage: SharedOutage::default() })
    }

    pub fn assemble(&self) -> anyhow::Result<Assembled> {
        let nodes = self.topology.nodes(self.site.address);
        let (card, router) = self.whole_card(nodes);
        let mut devices = vec![card];
        let mode = devices[0].info.attributes.get(attribute::COMPUTE_PARTITION);
        // A container may see just one of several partitions.
        if nodes.len() > 1 || mode.is_some_and(|mode| mode.ends_with("PX") && mode != "SPX") {
            let partitions: Vec<_> = nodes.iter().map(|node| self.partition(&devices[0].info, node)).collect();
            devices.extend(partitions);
        }
        // Checked last, since a card that left meanwhile would look like one with few sensors.
        let uevent = Uevent::read(&self.site.device, self.probe);
        self.probe.check()?;
        let is_there = uevent.is_ok_and(|now| now.is_bound_to_amdgpu() && now.address == Some(self.site.address));
        ensure!(is_there, "it is gone from the bus or from amdgpu; look in `dmesg` for the cause");
        let fast = CardSource::open(router, self.history(&devices[0].info), self.outage.clone())?;
        let has_answered = fast.has_answered();
        devices[0].sources.insert(0, Box::new(fast));
        Ok(Assembled { devices, has_answered })
    }

    fn history(&self, card: &DeviceInfo) -> History {
        if self.site.has_answered {
            History::HasAnswered
        } else if card.attributes.contains_key(attribute::VIRTUAL_FUNCTION) {
            History::MayBeWithheld
        } else {
            History::Unknown
        }
    }

    /// The card with its slow sources, and what its fast source is to read.
    fn whole_card(&self, nodes: &[ComputeNode]) -> (OpenDevice, Router) {
        let Site { root, device, address, device_id, outline, .. } = self.site;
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

        let mut target = Target::new(Some(*address), nodes);
        let drm_nodes = probe.list(&device.join("drm"));
        name(&mut info, drm_nodes.iter().cloned().chain(nodes.first().and_then(ComputeNode::render_node)));
        target.drm_nodes.extend(drm_nodes);
        let mut sources = Vec::from_iter(self.census.source(target));
        sources.extend((!slow.fields().is_empty()).then(|| Box::new(slow) as _));
        sources.extend(Throughput::open(device, probe).map(|source| Box::new(source) as _));
        (OpenDevice { info, sources }, fast)
    }

    /// Offers the origins from best to worst: hwmon measures a clock, where `pp_dpm_*` only names its level.
    fn fast_readings(&self, info: &mut DeviceInfo) -> Router {
        let device = &self.site.device;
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
        if let Some((file, _)) = probe.try_out(&device.join("power_dpm_force_performance_level")) {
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
        let device = &self.site.device;
        let mut source = Router::slow(SleepGuard::new(device, self.probe));
        hwmon::add_power_cap(device, self.probe, &mut source, info);
        if let Some(ecc) = Ecc::open(device, self.probe) {
            source.offer_group(ecc);
        }
        if let Some(events) = Events::open(device, self.probe) {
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
            ..self.site.outline.clone()
        };
        let nodes = std::slice::from_ref(node);
        topology::add_attributes(nodes, &mut info);
        name(&mut info, node.render_node().into_iter().flat_map(|render| self.names_beside(render)));
        let mut source = Router::fast(SleepGuard::new(&self.site.device, self.probe));
        if let Some(bytes) = node.memory(self.probe) {
            source.offer_constant(MEMORY_TOTAL, bytes as f64);
        }
        if let (Some(table), Some(dies)) = (&self.table, node.dies()) {
            table.offer_partition(node.partition as usize, dies.into(), &mut source);
        }
        let fast: Box<dyn Source> = Box::new(PartitionSource { router: source, outage: self.outage.clone() });
        let sources = std::iter::once(fast).chain(self.census.source(Target::new(None, nodes)));
        OpenDevice { info, sources: sources.collect() }
    }

    /// A partition's DRM nodes belong to a platform device of its own, or for the first partition to the card.
    fn names_beside(&self, render_node: String) -> Vec<String> {
        let device = self.site.root.join("sys/class/drm").join(&render_node).join("device");
        let platform = device.read_link().ok().and_then(|target| Some(target.file_name()?.to_str()?.to_owned()));
        self.probe.list(&device.join("drm")).into_iter().chain(platform).chain([render_node]).collect()
    }
}

fn name(info: &mut DeviceInfo, names: impl Iterator<Item = String>) {
    let is_wanted = |name: &String| ["card", "renderD", "amdgpu_xcp"].iter().any(|kind| name.starts_with(kind));
    let names = Vec::from_iter(BTreeSet::from_iter(names.filter(is_wanted)));
    info.attributes.remove(attribute::KERNEL_NAMES);
    info.attributes.extend((!names.is_empty()).then(|| (attribute::KERNEL_NAMES.into(), names.join(","))));
}
