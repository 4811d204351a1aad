//! Prints each figure with its floor, its peer's, their ratio and its target.

use std::collections::BTreeMap;
use std::sync::Mutex;

const MAX_GROWTH: f64 = 1.5;

/// The figures that should not grow with the node, by what they measure and the number of devices.
static UNIT_COSTS: Mutex<BTreeMap<String, BTreeMap<usize, f64>>> = Mutex::new(BTreeMap::new());

/// Printed when dropped.
pub struct Row {
    what: String,
    devices: usize,
    value: f64,
    unit: &'static str,
    floor: Option<f64>,
    peer: Option<(&'static str, f64)>,
    verdict: String,
}

pub fn heading(name: &str) {
    println!("\n{name:<52}{:>8}{:>11}{:>18}{:>11}{:>8}", "devices", "ours", "floor", "peer", "ratio");
}

pub fn row(what: impl Into<String>, devices: usize, value: f64, unit: &'static str) -> Row {
    Row { what: what.into(), devices, value, unit, floor: None, peer: None, verdict: String::new() }
}

impl Row {
    pub fn floor(mut self, floor: f64) -> Self {
        self.floor = Some(floor);
        self
    }

    pub fn peer(mut self, name: &'static str, value: Option<f64>) -> Self {
        self.peer = value.map(|value| (name, value));
        self
    }

    /// Targets are for a node of eight.
    pub fn at_most(self, target: f64) -> Self {
        let is_met = (self.devices == 8).then_some(self.value <= target);
        self.judge(&format!("at most {target}"), is_met)
    }

    pub fn times_less(self, target: f64) -> Self {
        let is_met = self.peer.filter(|_| self.devices == 8).map(|(_, peer)| peer / self.value >= target);
        self.judge(&format!("{target}x"), is_met)
    }

    /// Marks it as a cost for each of this many series or samples.
    pub fn shared_by(self, units: usize) -> Self {
        UNIT_COSTS
            .lock()
            .unwrap()
            .entry(self.what.clone())
            .or_default()
            .insert(self.devices, self.value / units as f64);
        self
    }

    fn judge(mut self, target: &str, is_met: Option<bool>) -> Self {
        self.verdict.extend(is_met.map(|is_met| format!("  {target}: {}", if is_met { "met" } else { "MISSED" })));
        self
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        let Self { what, devices, value, unit, verdict, .. } = &*self;
        let floor = self.floor.map(|floor| format!("{floor:.2}")).unwrap_or_default();
        let peer = self.peer.map(|(name, peer)| format!("{peer:>11.2}{:>7.1}x {name}", peer / value));
        let line =
            format!("  {what:<50}{devices:>8}{value:>11.2} {unit:<8}{floor:>9}{}{verdict}", peer.unwrap_or_default());
        println!("{}", line.trim_end());
    }
}

pub fn growth() {
    let costs = UNIT_COSTS.lock().unwrap().clone();
    let ratios: Vec<_> =
        costs.into_iter().filter_map(|(what, costs)| Some((what, costs.get(&512)? / costs.get(&8)?))).collect();
    if !ratios.is_empty() {
        heading("cost per series, over that with 8 devices");
    }
    for (what, ratio) in ratios {
        row(what, 512, ratio, "x").judge(&format!("at most {MAX_GROWTH}"), Some(ratio <= MAX_GROWTH));
    }
}
