//! `accelmon:plugin/daemon`.

use crate::bindings::daemon::{ClockReadings, Host, Metric, Reading};
use crate::bindings::types::FieldKind::{self, Counter, Gauge};
use crate::load::contract::API_VERSION;
use crate::status::{ListedPlugin, PluginActivity, PluginListing};
use accelmon_core::Node;
use accelmon_core::clock::WallClock;
use accelmon_core::health::{Health, Verdict};
use accelmon_delivery::DeliveryStatus;
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use tokio::sync::watch;

pub struct DaemonHost<'a> {
    pub node: &'a Node,
    pub health: &'a Health,
    pub listing: &'a watch::Receiver<Arc<PluginListing>>,
    pub boot_id: &'a str,
}

impl Host for DaemonHost<'_> {
    fn hostname(&mut self) -> String {
        super::types::hostname()
    }

    fn boot_id(&mut self) -> String {
        self.boot_id.into()
    }

    fn read_clocks(&mut self) -> ClockReadings {
        let now = self.node.clock().now();
        let boot = clock_gettime(ClockId::Boottime);
        let since_boot = boot.tv_sec as f64 + boot.tv_nsec as f64 / 1e9;
        ClockReadings { unix: WallClock::now().unix_seconds(now), monotonic: now.0 as f64 / 1e6, since_boot }
    }

    fn metrics(&mut self) -> Vec<Metric> {
        let listing = self.listing.borrow().clone();
        let plugins: Vec<_> = listing.plugins.iter().filter(|plugin| plugin.state.is_wanted()).collect();
        let mut metrics = self.node_metrics();
        metrics.extend(plugin_metrics(&plugins));
        metrics.extend(sink_metrics(&plugins));
        metrics
    }
}

impl DaemonHost<'_> {
    fn node_metrics(&self) -> Vec<Metric> {
        let node = self.node;
        let one = |value: f64| vec![Reading { labels: Vec::new(), value }];
        let versions = [("version", env!("CARGO_PKG_VERSION")), ("plugin_api", API_VERSION)];
        let build = Reading { labels: versions.map(|(name, value)| (name.into(), value.into())).into(), value: 1.0 };
        let check_errors = self.health.checks().into_iter().map(|check| Reading {
            value: check.results().filter(|result| result.verdict == Verdict::Error).count() as f64,
            labels: vec![("check".into(), check.name)],
        });
        let missed_ticks = one(node.missed_ticks() as f64);
        let dropped_events = one((node.dropped_events() + self.health.events.dropped()) as f64);
        let history_bytes = one(node.budget().used_bytes() as f64);
        let dropped_samples = one(node.budget().dropped_samples() as f64);
        vec![
            metric("build_info", "", Gauge, "The daemon's version. The value is always 1.", vec![build]),
            metric("devices", "", Gauge, "Devices listed, whether up or down.", one(node.devices().len() as f64)),
            metric("check_errors", "", Gauge, "Results of a health check that could not tell.", check_errors.collect()),
            metric("missed_ticks", "", Counter, "Reads skipped because of a late one.", missed_ticks),
            metric(
                "dropped_events",
                "",
                Counter,
                "Events that came too fast to be recorded, or to wait for a sink.",
                dropped_events,
            ),
            metric("history", "bytes", Gauge, "Memory that holds past samples.", history_bytes),
            metric(
                "history_dropped_samples",
                "",
                Counter,
                "Samples dropped early to stay within the history budget.",
                dropped_samples,
            ),
        ]
    }
}

fn plugin_metrics(plugins: &[&ListedPlugin]) -> Vec<Metric> {
    let each = |read: fn(&PluginActivity) -> f64| {
        let value = |plugin: &ListedPlugin| plugin.activity.as_deref().map_or(0.0, read);
        plugins.iter().map(|plugin| plugin_reading(plugin, value(plugin))).collect()
    };
    let up = plugins.iter().map(|plugin| {
        let works = plugin.activity.as_ref().is_some_and(|activity| !activity.last_call_failed());
        plugin_reading(plugin, (works && plugin.state.error().is_none()).into())
    });
    let info = plugins.iter().filter(|plugin| plugin.activity.is_some()).map(|plugin| {
        let profile = &plugin.profile;
        let mut reading = plugin_reading(plugin, 1.0);
        reading.labels.extend(profile.version.clone().map(|version| ("version".into(), version)));
        reading.labels.extend(profile.digest.as_deref().map(|digest| ("digest".into(), digest.into())));
        reading
    });
    let dropped_lines = each(|activity| activity.log.dropped() as f64);
    vec![
        metric(
            "plugin_info",
            "",
            Gauge,
            "The version and SHA-256 of the wasm that runs. The value is always 1.",
            info.collect(),
        ),
        metric("plugin_up", "", Gauge, "1 while the plugin's file is loaded and its last call worked.", up.collect()),
        metric("plugin_failures", "", Counter, "Calls that failed.", each(|activity| activity.failures() as f64)),
        metric("plugin_cpu", "seconds", Counter, "CPU time spent in the plugin.", each(PluginActivity::cpu_seconds)),
        metric("plugin_dropped_log_lines", "", Counter, "Log lines dropped for coming too fast.", dropped_lines),
    ]
}

fn sink_metrics(plugins: &[&ListedPlugin]) -> Vec<Metric> {
    let sinks: Vec<_> =
        plugins.iter().filter_map(|plugin| Some((plugin, plugin.activity.as_ref()?.delivery()?))).collect();
    let each = |read: fn(&DeliveryStatus) -> u64| {
        sinks.iter().map(|(plugin, delivery)| plugin_reading(plugin, read(delivery) as f64)).collect()
    };
    vec![
        metric("sink_sent_samples", "", Counter, "Samples delivered.", each(|sink| sink.sent_samples)),
        metric("sink_sent_batches", "", Counter, "Batches delivered.", each(|sink| sink.sent_batches)),
        metric("sink_failed_attempts", "", Counter, "Deliveries that failed.", each(|sink| sink.failed_attempts)),
        metric("sink_dropped_samples", "", Counter, "Samples given up.", each(|sink| sink.dropped_samples)),
        metric("sink_dropped_batches", "", Counter, "Batches given up.", each(|sink| sink.dropped_batches)),
        metric("sink_backlog", "bytes", Gauge, "What waits in the spool.", each(|sink| sink.backlog_bytes)),
    ]
}

fn plugin_reading(plugin: &ListedPlugin, value: f64) -> Reading {
    Reading { labels: vec![("plugin".into(), plugin.name.clone())], value }
}

fn metric(name: &str, unit: &str, kind: FieldKind, help: &str, readings: Vec<Reading>) -> Metric {
    Metric { name: name.into(), unit: unit.into(), kind, help: help.into(), readings }
}
