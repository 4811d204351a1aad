//! Health check: the kernel and the drivers have reported no fault. It classes their lines, and then judges the events.

mod attribution;
mod table;
mod verdict;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::events;
use accelmon_sdk::smi::Absence;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, Verdict, export, health, kernel_log, smi};
use attribution::Attribution;
use table::{SiteRule, Table};
use verdict::{Repeat, Severities, VerdictRules};

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    rules: Vec<SiteRule>,
    repeats: Vec<Repeat>,
    /// How long an event whose cause is unclear keeps its incident open.
    suspect_seconds: u32,
    severity: Severities,
}

impl Default for Config {
    fn default() -> Self {
        Self { rules: Vec::new(), repeats: Vec::new(), suspect_seconds: 3600, severity: Severities::default() }
    }
}

#[derive(serde::Deserialize)]
#[serde(try_from = "Config")]
struct KernelEvents {
    table: Table,
    verdict_rules: VerdictRules,
}

impl TryFrom<Config> for KernelEvents {
    type Error = String;

    fn try_from(config: Config) -> Result<Self, String> {
        let verdict_rules = VerdictRules::new(config.severity, config.suspect_seconds, config.repeats)?;
        Ok(Self { table: Table::new(config.rules)?, verdict_rules })
    }
}

impl Diagnostic for KernelEvents {
    fn describe(&mut self) -> Result<Description> {
        health::check_node_too();
        let mut description = health::every(10.0, "The driver and the kernel log report no hardware fault");
        description.about.grants.push("kernel-log".into());
        Ok(description)
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        self.classify_new_lines()?;
        let events = health::unacknowledged_events(run.devices.first().copied());
        if let Some(outcome) = self.verdict_rules.judge(&events) {
            return Ok(outcome);
        }
        Ok(match events::kernel_log() {
            Ok(()) if smi::devices().is_empty() => Outcome::skip("the node has no devices"),
            Ok(()) => Outcome::pass("no hardware fault has been reported"),
            Err(Absence::Unsupported) => Outcome::skip("there is no kernel log, and the driver has reported no fault"),
            Err(why) => Outcome::new(Verdict::Error, format!("the kernel log cannot be read ({})", why.name())),
        })
    }
}

impl KernelEvents {
    fn classify_new_lines(&self) -> Result<()> {
        let mut attribution = Attribution::default();
        for line in kernel_log::read()? {
            if let Some(finding) = self.table.classify(&line.text) {
                for event in attribution.events(&line, &finding) {
                    kernel_log::report(&event)?;
                }
            }
        }
        kernel_log::commit();
        Ok(())
    }
}

export!(diagnostic: KernelEvents);

#[cfg(test)]
mod tests;
