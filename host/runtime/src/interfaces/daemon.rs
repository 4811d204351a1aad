//! `accelmon:plugin/daemon`.

use crate::bindings::daemon::{ClockReadings, Host, Metric, Reading};
use crate::bindings::types::FieldKind::{self, Counter, Gauge};
use crate::diagnostic::Verdict;
use crate::sandbox::Guest;
use crate::{API_VERSION, PluginState, PluginStatus};
use accelmon_core::Moment;
use accelmon_core::clock::WallClock;
use accelmon_delivery::DeliveryStatus;
use rustix::time::{ClockId, clock_gettime};

impl Host for Guest {
    fn hostname(&mut self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    fn boot_id(&mut self) -> String {
        self.sandbox.shared.settings.boot_id.clone()
    }

    fn read_clocks(&mut self) -> ClockReadings {
        let now = Moment::now();
        let boot = clock_gettime(ClockId::Boottime);
        let since_boot = boot.tv_sec as f64 + boot.tv_nsec as f64 / 1e9;
        ClockReadings { unix: WallClock::now().unix_seconds(now), monotonic: now.0 as f64 / 1e6, since_boot }
    }

    fn metrics(&mut self) -> Vec<Metric> {
        let shared = &self.sandbox.shared;
        let node = &shared.node;
        let budget = shared.node.budget();
        let mut plugins = shared.list().plugins;
        plugins.retain(|plugin| {
            !matches!(plugin.state, PluginState::Disabled | PluginState::Idle | PluginState::Available)
        });
        let one = |value: f64| vec![Reading { labels: Vec::new(), value }];
        let each = |read: fn(&PluginStatus) -> f64| {
            let labels = |plugin: &PluginStatus| vec![("plugin".into(), plugin.name.clone())];
            plugins.iter().map(|plugin| Reading { labels: labels(plugin), value: read(plugin) }).collect()
        };
        let each_sink = |read: fn(&DeliveryStatus) -> u64| {
            let reading = |plugin: &PluginStatus| {
                Some(Reading {
                    labels: vec![("plugin".into(), plugin.name.clone())],
                    value: read(plugin.delivery.as_ref()?) as f64,
                })
            };
            plugins.iter().filter_map(reading).collect()
        };
        let versions = [("version", env!("CARGO_PKG_VERSION")), ("plugin_api", API_VERSION)];
        let build = Reading { labels: versions.map(|(name, value)| (name.into(), value.into())).into(), value: 1.0 };
        let check_errors = shared.checks().into_iter().map(|check| Reading {
            value: check.results().filter(|result| result.verdict == Verdict::Error).count() as f64,
            labels: vec![("check".into(), check.name)],
        });
        vec![
            metric("build_info", "", Gauge, "The daemon's version. The value is always 1.", vec![build]),
            metric("devices", "", Gauge, "Devices listed, whether up or down.", one(node.devices().len() as f64)),
            metric("check_errors", "", Gauge, "Results of a health check that could not tell.", check_errors.collect()),
            metric(
                "missed_ticks",
                "",
                Counter,
                "Reads skipped because of a late one.",
                one(node.missed_ticks() as f64),
            ),
            metric(
                "dropped_events",
                "",
                Counter,
                "Events that came too fast to be recorded, or to wait for a sink.",
                one((node.dropped_events() + shared.health.events.dropped()) as f64),
            ),
            metric("history", "bytes", Gauge, "Memory that holds past samples.", one(budget.used_bytes() as f64)),
            metric(
                "history_dropped_samples",
                "",
                Counter,
                "Samples dropped early to stay within the history budget.",
                one(budget.dropped_samples() as f64),
            ),
            metric(
                "plugin_up",
                "",
                Gauge,
                "1 while the plugin's file is loaded and its last call worked.",
                each(|plugin| (plugin.serving && plugin.load_error.is_none() && plugin.call_error.is_none()).into()),
            ),
            metric("plugin_failures", "", Counter, "Calls that failed.", each(|plugin| plugin.failures as f64)),
            metric(
                "plugin_cpu",
                "seconds",
                Counter,
                "CPU time spent in the plugin.",
                each(|plugin| plugin.cpu_seconds),
            ),
            metric(
                "plugin_dropped_log_lines",
                "",
                Counter,
                "Log lines dropped for coming too fast.",
                each(|plugin| plugin.dropped_log_lines as f64),
            ),
            metric("sink_sent_samples", "", Counter, "Samples delivered.", each_sink(|sink| sink.sent_samples)),
            metric("sink_sent_batches", "", Counter, "Batches delivered.", each_sink(|sink| sink.sent_batches)),
            metric(
                "sink_failed_attempts",
                "",
                Counter,
                "Deliveries that failed.",
                each_sink(|sink| sink.failed_attempts),
            ),
            metric("sink_dropped_samples", "", Counter, "Samples given up.", each_sink(|sink| sink.dropped_samples)),
            metric("sink_dropped_batches", "", Counter, "Batches given up.", each_sink(|sink| sink.dropped_batches)),
            metric("sink_backlog", "bytes", Gauge, "What waits in the spool.", each_sink(|sink| sink.backlog_bytes)),
        ]
    }
}

fn metric(name: &str, unit: &str, kind: FieldKind, help: &str, readings: Vec<Reading>) -> Metric {
    Metric { name: name.into(), unit: unit.into(), kind, help: help.into(), readings }
}
