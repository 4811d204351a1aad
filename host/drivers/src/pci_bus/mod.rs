//! Finds the accelerators on the PCI bus, the bridges above them, and why a driver does not list one.

mod binding;
mod function;

use crate::vendor::{FunctionKind, Vendor};
use accelmon_core::health::{Bus, BusDevice};
use accelmon_core::{Node, PciAddress};
use anyhow::Context;
use function::PciFunction;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct PciBus {
    root: PathBuf,
    node: Arc<Node>,
    vendors: &'static [Vendor],
    /// A server has hundreds of other functions, and each is looked at only once. Held for the whole of a survey.
    others: Mutex<BTreeSet<PciAddress>>,
    /// The bridges above each accelerator and fabric switch ever seen. They are remembered, since a card that has
    /// fallen off the bus is gone from sysfs by the time that its bridge reports it.
    bridges: Mutex<BTreeMap<PciAddress, Vec<PciAddress>>>,
}

impl PciBus {
    pub fn new(root: &Path, node: Arc<Node>, vendors: &'static [Vendor]) -> Arc<Self> {
        let bus = Self { root: root.into(), node, vendors, others: Mutex::default(), bridges: Mutex::default() };
        bus.scan(&mut bus.others.lock());
        Arc::new(bus)
    }

    /// The bridges above each accelerator and fabric switch, the listed devices' among them.
    pub(crate) fn paths(&self, listed: impl Iterator<Item = PciAddress>) -> BTreeMap<PciAddress, Vec<PciAddress>> {
        listed.for_each(|address| self.remember_bridges(address));
        self.bridges.lock().clone()
    }

    fn folder(&self, address: PciAddress) -> PathBuf {
        self.root.join(format!("sys/bus/pci/devices/{address}"))
    }

    fn remember_bridges(&self, address: PciAddress) {
        if !self.bridges.lock().contains_key(&address) {
            let path = self.folder(address).canonicalize().unwrap_or_default();
            let steps = path.iter().filter_map(|part| part.to_str()?.parse().ok());
            self.bridges.lock().insert(address, steps.filter(|&step| step != address).collect());
        }
    }

    /// The accelerators that are on the bus now.
    fn scan(&self, others: &mut BTreeSet<PciAddress>) -> BTreeMap<PciAddress, PciFunction> {
        let entries = fs::read_dir(self.root.join("sys/bus/pci/devices")).into_iter().flatten().flatten();
        let addresses: BTreeSet<_> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        others.retain(|address| addresses.contains(address));
        let mut accelerators = BTreeMap::new();
        for address in &addresses - others {
            let Some(function) = PciFunction::read(&self.folder(address)) else { continue };
            // Virtual functions come and go on purpose, and a card's further functions are not more cards.
            let is_card = address.function == 0 && fs::read_link(self.folder(address).join("physfn")).is_err();
            let kind = function.kind(self.vendors);
            let is_accelerator = is_card && kind == Some(FunctionKind::Accelerator);
            if is_accelerator || kind == Some(FunctionKind::FabricSwitch) {
                self.remember_bridges(address);
            }
            if is_accelerator {
                accelerators.insert(address, function);
            } else {
                others.insert(address);
            }
        }
        accelerators
    }
}

impl Bus for PciBus {
    fn survey(&self) -> anyhow::Result<Vec<BusDevice>> {
        const EARLIER_SURVEY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);
        let mut others = self.others.try_lock_for(EARLIER_SURVEY_TIMEOUT).context("the PCI bus does not answer")?;
        let accelerators = self.scan(&mut others);
        Ok(binding::BusSurvey::new(self, &accelerators).devices())
    }
}
