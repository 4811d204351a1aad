//! Puts a card's devices together: the whole card, then its partitions.

use super::discovery::Site;
use super::fast::FastSource;
use super::identity::{self, Uevent};
use super::metrics::Table;
use super::pcie::{self, Throughput};
use super::processes::{Census, Target};
use super::ras::{BadPages, Ecc};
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

const FILES: [(FieldId, &str, Format); 10] = [
    (UTILIZATION, "gpu_busy_percent", Format::Integer(Unit::PERCENT)),
    (MEMORY_ACTIVITY, "mem_busy_percent", Format::Integer(Unit::PERCENT)),
    (ENGINE_UTILIZATION.of("video"), "vcn_busy_percent", Format::Integer(Unit::PERCENT)),
    (MEMORY_USED, "mem_info_vram_used", Format::Integer(Unit::COUNT)),
    (GTT_USED, "mem_info_gtt_used", Format::Integer(Unit::COUNT)),
    (PCIE_REPLAYS, "pcie_replay_count", Format::Integer(Unit::COUNT)),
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
}

impl<'a> Assembly<'a> {
    pub fn new(site: &'a Site, topology: &'a Topology, census: &'a Census, probe: &'a Probe) -> anyhow::Result<Self> {
        if sleep::is_asleep(&site.device, probe) {
            probe.let_sleep();
        }
        probe.check()?;
        Ok(Self { site, topology, census, probe, table: Table::open(&site.device, site.device_id, probe) })
    }

    pub fn devices(&self) -> anyhow::Result<Vec<OpenDevice>> {
        let nodes = self.topology.nodes(self.site.address);
        let mut devices = vec![self.whole_card(nodes)];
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
        Ok(devices)
    }

    fn whole_card(&self, nodes: &[ComputeNode]) -> OpenDevice {
        let (Site { root, device, address, device_id, outline }, probe) = (self.site, self.probe);
        let mut info = DeviceInfo { links: self.topology.links(*address, probe), ..outline.clone() };
        identity::add_attributes(device, *device_id, probe, &mut info);
        topology::add_attributes(nodes, &mut info);
        let fast = self.card_readings(&mut info);
        // hwmon has the SoC's rail only on an APU.
        let has_soc_rail = hwmon::folder(device, probe).is_some_and(|folder| folder.join("in1_input").exists());
        let attributes = [
            (attribute::DRIVER_VERSION, identity::driver_version(root, probe)),
            (attribute::INTEGRATED, (has_soc_rail || *device_id == MI300A).then(|| "true".into())),
            ("gpu_metrics_version", self.table.as_ref().and_then(Table::version)),
        ];
        info.attributes.extend(attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));

        let (mut target, drm_nodes) = (Target::new(Some(*address), nodes), probe.list(&device.join("drm")));
        name(&mut info, drm_nodes.iter().cloned().chain(nodes.first().and_then(ComputeNode::render_node)));
        target.drm_nodes.extend(drm_nodes);
        let mut sources = self.with_processes(fast, target);
        sources.extend(Throughput::open(device, probe).map(|source| Box::new(source) as _));
        OpenDevice { info, sources }
    }

    /// Offers the origins from best to worst: hwmon measures a clock, where `pp_dpm_*` only names its level.
    fn card_readings(&self, info: &mut DeviceInfo) -> FastSource {
        let (device, probe) = (&self.site.device, self.probe);
        let mut source = FastSource::new(SleepGuard::new(device, probe));
        hwmon::add(device, probe, &mut source, info);
        pcie::add_link(device, probe, &mut source);
        for (field, name, format) in FILES {
            source.offer_file(probe, field, &device.join(name), format);
        }
        for (field, name, format) in FIXED_FILES {
            source.offer_fixed_file(probe, field, &device.join(name), format);
        }
        if let Some((file, _)) = probe.try_out(&device.join("power_dpm_force_performance_level")) {
            source.offer_group(PerformanceLevel::new(file));
        }
        if let Some(ecc) = Ecc::open(device, probe) {
            source.offer_group(ecc);
        }
        if let Some(bad_pages) = BadPages::open(device, probe) {
            source.offer_group(bad_pages);
        }
        if let Some(table) = &self.table {
            table.offer_card(&info.limits, &mut source);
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
        let mut source = FastSource::new(SleepGuard::new(&self.site.device, self.probe));
        if let Some(bytes) = node.memory(self.probe) {
            source.offer_constant(MEMORY_TOTAL, bytes as f64);
        }
        if let (Some(table), Some(dies)) = (&self.table, node.dies()) {
            table.offer_partition(node.partition as usize, dies.into(), &mut source);
        }
        OpenDevice { info, sources: self.with_processes(source, Target::new(None, nodes)) }
    }

    /// A partition's DRM nodes belong to a platform device of its own, or for the first partition to the card.
    fn names_beside(&self, render_node: String) -> Vec<String> {
        let device = self.site.root.join("sys/class/drm").join(&render_node).join("device");
        let platform = device.read_link().ok().and_then(|target| Some(target.file_name()?.to_str()?.to_owned()));
        self.probe.list(&device.join("drm")).into_iter().chain(platform).chain([render_node]).collect()
    }

    fn with_processes(&self, fast: FastSource, target: Target) -> Vec<Box<dyn Source>> {
        std::iter::once(Box::new(fast) as _).chain(self.census.source(target)).collect()
    }
}

fn name(info: &mut DeviceInfo, names: impl Iterator<Item = String>) {
    let is_wanted = |name: &String| ["card", "renderD", "amdgpu_xcp"].iter().any(|kind| name.starts_with(kind));
    let names = Vec::from_iter(BTreeSet::from_iter(names.filter(is_wanted)));
    info.attributes.remove(attribute::KERNEL_NAMES);
    info.attributes.extend((!names.is_empty()).then(|| (attribute::KERNEL_NAMES.into(), names.join(","))));
}
