//! What happens to the simulated devices during `plugin test`, step by step.

use super::assignment::{Assignment, FieldValues, define_node_fields};
use accelmon_core::{Absence, Moment, catalog, units};
use accelmon_drivers::kernel_log;
use accelmon_drivers::simulator::SimulatedFault;
use accelmon_server::Host;
use accelmon_server::device_list::DeviceList;
use anyhow::{Context, ensure};
use std::sync::Arc;
use std::time::Duration;

/// Enough for a hung device to be noticed, and for its readings to go stale.
const DEFAULT_STEPS: usize = 6;
const MAX_STEP: Duration = Duration::from_secs(365 * 24 * 3600);
/// Real time, for a device that hangs.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How often the clock moves while a diagnostic runs.
const FLOW_PERIOD: Duration = Duration::from_millis(50);
/// Derived fields are then renewed about once a second.
const MOVES_PER_DERIVATION: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "What happens to the simulated devices")]
pub struct ScenarioOptions {
    /// Plant a fault, such as 3:hot or 0-1:ecc, after the first step; without devices it goes to all. May be repeated
    #[arg(long = "fault", value_name = "[DEVICES:]FAULT", value_parser = parse_fault)]
    faults: Vec<(DeviceList, SimulatedFault)>,
    /// Set a field in base units, such as 3:power=700 or node:inlet=30, or for each step, such as energy=0,300,stale. May be repeated
    #[arg(long = "set", value_name = "[DEVICES:]FIELD=VALUE,...")]
    fields: Vec<Assignment>,
    /// Set an attribute, the model or the vendor, such as 2:firmware_version=1.1; an empty value removes it. May be repeated
    #[arg(long = "attribute", value_name = "[DEVICES:]NAME=VALUE")]
    attributes: Vec<Assignment>,
    /// Add a line to the kernel log after the first step. May be repeated
    #[arg(long = "kernel-line", value_name = "[DEVICES:]TEXT")]
    lines: Vec<String>,
    /// Take this many steps, and run the plugin at each [default: one for each value in a list]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    steps: Option<u32>,
    /// The simulated time between two steps
    #[arg(long, default_value = "1s", value_name = "DURATION")]
    step: units::Span,
}

pub struct Scenario<'a> {
    options: &'a ScenarioOptions,
    host: Arc<Host>,
    fields: Vec<FieldValues>,
    pub steps: usize,
    /// The user has chosen the steps, and so wants to see each of them.
    pub shows_each_step: bool,
    /// The step that was last taken, counted from 1.
    current: usize,
    began: Moment,
}

impl<'a> Scenario<'a> {
    /// `expected_steps` is the length of the longest list of expectations.
    pub fn prepare(options: &'a ScenarioOptions, host: Arc<Host>, expected_steps: usize) -> anyhow::Result<Self> {
        let ScenarioOptions { faults, fields, attributes, lines, steps, step } = options;
        let clock = host.node.clock();
        let is_planting = !faults.is_empty() || !fields.is_empty() || !attributes.is_empty() || !lines.is_empty();
        ensure!(clock.is_manual() || !is_planting, "faults and settings need simulated devices; add --demo to --root");
        ensure!((Duration::from_millis(1)..=MAX_STEP).contains(&(*step).into()), "--step: it is from 1ms to a year");
        attributes.iter().try_for_each(|attribute| set_attribute(&host, attribute).context("--attribute"))?;
        define_node_fields(&host.node, fields).context("--set")?;
        let mut resolved = Vec::new();
        for assignment in fields {
            resolved.extend(assignment.to_fields(&host.node).context("--set")?);
        }
        ensure!(resolved.iter().all(|set| set.id != catalog::UP), "--set: up follows the device; use --fault lost");
        if !resolved.is_empty() {
            // The readings from before the first step must have left the history.
            let gap = host.node.settings().history + Duration::from_secs(1);
            for FieldValues { id, holders, .. } in &resolved {
                let at = clock.now() + gap;
                holders.iter().for_each(|holder| host.node.plant_reading(holder, *id, at, Err(Absence::Stale)));
            }
            clock.advance(gap);
            host.node.refresh(true, READ_TIMEOUT);
        }
        let longest_list = resolved.iter().map(|set| set.values.len()).chain([expected_steps]).max().unwrap_or(1);
        let chosen_steps = steps.map(|steps| steps as usize).or((longest_list > 1).then_some(longest_list));
        let default_steps = if clock.is_manual() { DEFAULT_STEPS } else { 2 };
        let steps = chosen_steps.unwrap_or(default_steps);
        ensure!(longest_list <= steps, "a list has {longest_list} values, and there are only {steps} steps");
        let began = clock.now();
        Ok(Self { options, fields: resolved, steps, shows_each_step: chosen_steps.is_some(), current: 0, began, host })
    }

    /// Moves on in time, reads the devices and runs the derivations. Returns the step's number, or `None` after the last.
    pub async fn next_step(&mut self) -> anyhow::Result<Option<usize>> {
        if self.current == self.steps {
            return Ok(None);
        }
        self.current += 1;
        // The first step shows the node as it was before, which a check of growth needs.
        if self.current == self.steps.min(2) {
            self.plant_faults_and_lines()?;
        }
        let due = self.began + Duration::from(self.options.step).saturating_mul(self.current as u32);
        let clock = self.host.node.clock();
        if clock.is_manual() {
            self.advance(due.since(clock.now()).max(Duration::from_micros(1)));
        } else {
            clock.sleep_until(due).await;
        }
        self.host.node.refresh(true, READ_TIMEOUT);
        self.host.health.events.flush();
        self.host.plugins.derive_now().await;
        Ok(Some(self.current))
    }

    /// Lets the simulated time keep pace with the real one during `work`, since a test of a device takes real time.
    pub async fn while_time_passes<T>(&self, work: impl Future<Output = T>) -> T {
        let passing = async {
            loop {
                for _ in 0..MOVES_PER_DERIVATION {
                    tokio::time::sleep(FLOW_PERIOD).await;
                    if self.host.node.clock().is_manual() {
                        self.advance(FLOW_PERIOD);
                    }
                }
                self.host.plugins.derive_now().await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = passing => never,
        }
    }

    /// The set values are stored first, so that they take the place of what the devices read at that moment.
    fn advance(&self, span: Duration) {
        let node = &self.host.node;
        let at = node.clock().now() + span;
        // Of two settings for one device the first stays, so the user's last goes first.
        for FieldValues { id, holders, values, .. } in self.fields.iter().rev() {
            let value = &values[self.current.clamp(1, values.len()) - 1];
            holders.iter().for_each(|holder| node.plant_reading(holder, *id, at, value.clone()));
        }
        node.clock().advance(span);
    }

    fn plant_faults_and_lines(&self) -> anyhow::Result<()> {
        let Host { node, health, injector, .. } = &*self.host;
        for (devices, fault) in &self.options.faults {
            let inject = injector.as_ref().context("faults need simulated devices")?;
            let devices = node.choose_devices(devices.0.as_deref())?;
            devices.into_iter().try_for_each(|device| inject(device, &fault.to_string()))?;
        }
        for line in &self.options.lines {
            let (devices, text) = match split_devices(line) {
                Some((devices, text)) => (node.choose_devices(devices.0.as_deref())?, text),
                None => (Vec::new(), line.as_str()),
            };
            kernel_log::plant_line(node, &health.events, text, &devices);
        }
        Ok(())
    }
}

fn set_attribute(host: &Host, assignment: &Assignment) -> anyhow::Result<()> {
    let Assignment { name, value, .. } = assignment;
    for device in assignment.chosen_devices(&host.node)? {
        let mut data = device.lock();
        let info = &mut Arc::make_mut(&mut data.identity).info;
        match name.as_str() {
            "model" => info.model = value.clone(),
            "vendor" => info.vendor = value.clone(),
            _ if value.is_empty() => drop(info.attributes.remove(name)),
            _ => drop(info.attributes.insert(name.clone(), value.clone())),
        }
    }
    Ok(())
}

/// A line may also begin with a PCI address, whose domain has leading zeros.
fn split_devices(line: &str) -> Option<(DeviceList, &str)> {
    let (devices, text) = line.split_once(':').filter(|_| !line.starts_with("00"))?;
    Some((devices.parse().ok()?, text))
}

fn parse_fault(text: &str) -> anyhow::Result<(DeviceList, SimulatedFault)> {
    let (devices, fault) = text.split_once([':', '=']).unwrap_or(("all", text));
    Ok((devices.parse()?, SimulatedFault::named(fault)?))
}
