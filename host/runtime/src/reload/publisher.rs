//! Shows the reloader's slots to everybody else, as values that never change.

use super::slot::Slot;
use crate::flow;
use crate::kinds::derivation::Derivation;
use crate::registry::Registry;
use crate::status::PluginListing;
use accelmon_core::health::Health;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;

pub struct Publisher {
    pub registry: watch::Sender<Arc<Registry>>,
    /// Guests read this part. It holds no plugin, so that no plugin keeps itself alive through it.
    pub listing: watch::Sender<Arc<PluginListing>>,
    pub health: Arc<Health>,
}

impl Publisher {
    pub fn publish(&self, slots: &BTreeMap<String, Slot>, folder_error: Option<String>, has_scanned: bool) {
        let plugins = slots.iter().map(|(name, slot)| slot.listed(name)).collect();
        let listing = Arc::new(PluginListing { plugins, folder_error });
        let serving = slots.iter().filter_map(|(name, slot)| Some((name.clone(), slot.plugin()?.clone())));
        let loading_built_ins = slots.iter().filter(|(_, slot)| slot.is_loading_built_in());
        let registry = Registry {
            listing: listing.clone(),
            serving: serving.collect(),
            derivations: order_derivations(slots),
            loading_built_ins: loading_built_ins.map(|(name, _)| name.clone()).collect(),
            built_ins_are_settled: has_scanned && !slots.values().any(Slot::is_loading_built_in),
            all_are_settled: has_scanned && slots.values().all(Slot::is_settled),
        };
        // The registry comes last, since those who wait for it go on to read the other two.
        self.health.set_installed_checks(slots.iter().filter_map(|(name, slot)| slot.installed_check(name)).collect());
        self.listing.send_replace(listing);
        self.registry.send_replace(Arc::new(registry));
    }
}

impl Drop for Publisher {
    /// Lets go of the plugins when the reloader ends.
    fn drop(&mut self) {
        self.registry.send_replace(Arc::default());
    }
}

/// Sorts the derivations by their dependencies, and gives each its place in the clock's ticks.
fn order_derivations(slots: &BTreeMap<String, Slot>) -> Vec<Arc<Derivation>> {
    let mut derivations = Vec::new();
    let mut flows = Vec::new();
    for (name, slot) in slots {
        if let Some(derivation) = slot.plugin().and_then(|plugin| plugin.as_derivation()) {
            derivations.push(derivation.clone());
            flows.push((name.as_str(), &slot.profile().flow));
        }
    }
    let mut by_depth: Vec<_> = flow::depths(&flows).into_iter().zip(derivations).collect();
    by_depth.sort_by_key(|&(depth, _)| depth);
    for (depth, derivation) in &by_depth {
        derivation.set_depth(*depth);
    }
    by_depth.into_iter().map(|(_, derivation)| derivation).collect()
}
