//! Made-up devices for `--demo` and for testing plugins, with faults on request.

pub mod compute;
pub mod counters;
mod model;

use accelmon_core::controls::{Controls, Knob};
use accelmon_core::device::{Limit, LimitKind, Link, Peer, attribute};
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Readings, Scan, Source};
use accelmon_core::store::Device;
use accelmon_core::{Absence, Clock, DeviceIndex, DeviceInfo, FieldId, Node, PciAddress, catalog};
use accelmon_worker::Runnable;
use anyhow::{Context, ensure};
use model::Model;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use strum::VariantNames;

pub const WORKERS: &[&dyn Runnable] = &[&compute::ROLE, &counters::ROLE];

const HIVE_SIZE: usize = 8;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum SimulatedFault {
    /// Every sensor is past its critical limit.
    Hot,
    /// A burst of corrected errors, and an uncorrected one that retires a page.
    Ecc,
    /// The board holds its clocks down.
    Throttled,
    /// The link runs at a quarter of its width and a low speed, with replays.
    PcieDowngrade,
    /// Reads never return.
    Hung,
    Lost,
    /// A process holds the device, and does not step aside for diagnostics.
    Busy,
    /// One bit of memory is always 1.
    StuckBit,
    /// Two pages of memory share their cells.
    AliasedAddresses,
    /// One number in every kernel's result is wrong.
    WrongProduct,
    /// Copies to and from the host crawl, over a link that looks sound.
    SlowLink,
    /// Work that is given to the device never ends.
    ComputeHang,
    /// Its timestamps and performance counters stand still.
    FrozenCounters,
    /// Ends every fault. Counters keep what they have counted, save for ECC, which starts again as after a reset.
    Clear,
}

impl SimulatedFault {
    pub fn named(name: &str) -> anyhow::Result<Self> {
        let unknown = || format!("there is no fault named {name:?}; there are: {}", Self::VARIANTS.join(", "));
        name.trim().parse().ok().with_context(unknown)
    }
}

pub struct Simulator {
    devices: Vec<Arc<Simulated>>,
}

struct Simulated {
    model: Mutex<Model>,
    unhung: Condvar,
    clock: Clock,
}

pub struct Pause(Vec<Arc<Simulated>>);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.iter().for_each(|device| device.model.lock().pauses -= 1);
    }
}

impl Simulator {
    pub fn new(devices: usize, clock: &Clock) -> Self {
        let device = |position| {
            let model = Mutex::new(Model::new(position, clock.now()));
            Arc::new(Simulated { model, unhung: Condvar::new(), clock: clock.clone() })
        };
        Self { devices: (0..devices).map(device).collect() }
    }

    pub fn inject(&self, device: DeviceIndex, fault: SimulatedFault) -> anyhow::Result<()> {
        let simulated = self.devices.get(device.0 as usize);
        let simulated =
            simulated.with_context(|| format!("there is no device {device}; the demo has {}", self.devices.len()))?;
        simulated.model.lock().inject(fault, simulated.clock.now());
        simulated.unhung.notify_all();
        Ok(())
    }

    pub fn faults(&self, device: DeviceIndex) -> Vec<SimulatedFault> {
        self.devices.get(device.0 as usize).map(|device| device.model.lock().faults.clone()).unwrap_or_default()
    }

    /// Takes the made-up work off these devices until the result is dropped, as draining a node would.
    pub fn pause_work(&self, devices: &[DeviceIndex]) -> Pause {
        let paused: Vec<_> = devices.iter().filter_map(|device| self.devices.get(device.0 as usize)).cloned().collect();
        paused.iter().for_each(|device| device.model.lock().pauses += 1);
        Pause(paused)
    }

    fn info(&self, position: usize) -> DeviceInfo {
        let hive = position / HIVE_SIZE;
        let numa_node = (position % HIVE_SIZE / 4) as u32;
        let attributes = [
            (attribute::DRIVER_VERSION, "1.0".to_string()),
            (attribute::FIRMWARE_VERSION, "1.0".into()),
            (attribute::COMPUTE_UNITS, "128".into()),
            (attribute::KERNEL_NAMES, format!("simulated{position}")),
            (attribute::NUMA_NODE, numa_node.to_string()),
            (attribute::HIVE, hive.to_string()),
            (attribute::MODULE_ID, (position % HIVE_SIZE).to_string()),
            (attribute::FAN_DUTY_SCALE, "255".into()),
        ];
        let limits = model::CRITICAL_TEMPERATURES.into_iter().flat_map(|(field, critical)| {
            [(LimitKind::Critical, critical), (LimitKind::Emergency, critical + 10.0)].map(|(kind, value)| Limit {
                field,
                kind,
                value,
            })
        });
        let link = |kind: &str, peer, weight, bandwidth| Link {
            kind: kind.into(),
            peer,
            weight: Some(weight),
            min_bandwidth: Some(bandwidth),
            max_bandwidth: Some(bandwidth),
        };
        let peers = (hive * HIVE_SIZE..self.devices.len()).take(HIVE_SIZE).filter(|&peer| peer != position);
        let fabric = peers.map(|peer| link("xgmi", Peer::Device(address(peer)), 15, 64e9));
        DeviceInfo {
            vendor: "simulated".into(),
            model: "Simulated GPU 64GB".into(),
            uuid: Some(format!("SIM-{position:04}")),
            pci: Some(address(position)),
            simulated: true,
            attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            limits: limits.collect(),
            links: std::iter::once(link("pcie", Peer::Cpu(numa_node), 20, 32e9)).chain(fabric).collect(),
            ..DeviceInfo::default()
        }
    }
}

/// In a PCI domain that real devices do not use.
fn address(position: usize) -> PciAddress {
    PciAddress { domain: 0xde00 + (position / 128) as u32, bus: 0x10 + (position % 128) as u8, slot: 0, function: 0 }
}

impl Controls for Simulator {
    fn reset_reaches(&self, _: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>> {
        Ok(vec![device.index])
    }

    fn reset(&self, device: &Device) -> anyhow::Result<()> {
        self.inject(device.index, SimulatedFault::Clear)
    }

    fn setting(&self, device: &Device, knob: Knob) -> anyhow::Result<String> {
        ensure!(knob == Knob::PerformanceLevel, "a simulated device has no {knob}");
        Ok(self.devices[device.index.0 as usize].model.lock().level.clone())
    }

    fn set(&self, device: &Device, _: Knob, value: &str) -> anyhow::Result<()> {
        self.devices[device.index.0 as usize].model.lock().level = value.into();
        Ok(())
    }
}

impl Driver for Simulator {
    fn scan(&self) -> Scan {
        let card = |position: usize| Card { key: position.to_string(), revision: 0, outline: self.info(position) };
        let finding = Finding::ok(format!("{} simulated devices; no hardware is read", self.devices.len()));
        Scan::new((0..self.devices.len()).map(card).collect(), vec![finding])
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let device = self.devices[card.key.parse::<usize>()?].clone();
        ensure!(!device.model.lock().has(SimulatedFault::Lost), "it has fallen off the bus");
        Ok(vec![OpenDevice { info: card.outline.clone(), sources: vec![Box::new(Sensors(device))] }])
    }
}

struct Sensors(Arc<Simulated>);

impl Source for Sensors {
    fn fields(&self) -> Vec<FieldId> {
        let mut readings = Readings::default();
        self.0.model.lock().read(self.0.clock.now(), &mut readings);
        readings.values.into_iter().map(|(field, _)| field).collect()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let mut model = self.0.model.lock();
        self.0.unhung.wait_while(&mut model, |model| model.has(SimulatedFault::Hung));
        if model.has(SimulatedFault::Lost) {
            return Err(Absence::Lost);
        }
        model.read(self.0.clock.now(), readings);
        readings.events.append(&mut model.events);
        readings.values.retain(|(field, _)| wanted.binary_search(field).is_ok());
        readings.processes.take_if(|_| !wanted.contains(&catalog::PROCESSES));
        Ok(())
    }
}
