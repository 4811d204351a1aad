//! Owners as labels on a device's own series.

use crate::table::Dialect;
use accelmon_exposition::text;
use accelmon_sdk::owners;
use accelmon_sdk::sink::Layout;
use std::collections::{BTreeMap, BTreeSet};

/// Each device's labels. Several owners share one series, with commas between their names, so that a sum counts it once.
pub fn labels(dialect: &Dialect, layout: &Layout, statics: &BTreeMap<String, String>) -> Vec<String> {
    let mut by_device = BTreeMap::<_, Vec<_>>::new();
    for owner in owners::current() {
        by_device.entry(owner.device).or_default().push(owner);
    }
    let labels = layout.devices.iter().map(|device| {
        // A card's readings may be shown for its partitions.
        let owners =
            || [Some(device.index), device.parent].into_iter().filter_map(|index| by_device.get(&index?)).flatten();
        let joined = |&(fact, name): &(&str, &str)| {
            let values: BTreeSet<_> = owners().filter_map(|owner| owner.fact(fact)).collect();
            let is_shown = !values.is_empty() && !statics.contains_key(name);
            is_shown.then(|| text::label(name, &Vec::from_iter(values).join(",")))
        };
        dialect.owner_labels.iter().filter_map(joined).collect()
    });
    labels.collect()
}
