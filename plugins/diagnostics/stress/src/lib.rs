//! A sustained matrix product stays right, holds its rate and raises no ECC error.

mod conditions;
mod product;
mod rvs;

use accelmon_sdk::compute::{self, Session};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export};
use conditions::Conditions;
use product::{Kernels, Product, Shape, Wrong};
use rvs::{Action, MAX_SECONDS, Plan};
use std::time::{Duration, Instant};

/// The run after the ramp is cut into this many stretches, whose rates are compared.
const STRETCHES: usize = 8;
/// Clocks settle from their boost during this part of a run.
const DEFAULT_RAMP: f64 = 0.2;
const COOLING: &str = "check its cooling, its power supply and its clock settings";

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stress {
    /// RVS's YAML. A run that brings its own uses that instead.
    rvs: Option<String>,
    /// Of the fastest stretch's rate, what the slowest must keep.
    min_held_percent: u8,
}

impl Default for Stress {
    fn default() -> Self {
        Self { rvs: None, min_held_percent: 75 }
    }
}

impl Diagnostic for Stress {
    fn describe(&mut self) -> Result<Description> {
        if self.min_held_percent > 100 {
            return Err("[config]: min_held_percent must be from 0 to 100".into());
        }
        if let Some(text) = &self.rvs {
            Plan::parse(text).map_err(|why| format!("[config]: rvs: {why}"))?;
        }
        Ok(compute::describe(2, MAX_SECONDS, "A sustained matrix product stays right and holds its rate"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let unconfigured = || Ok(Plan { actions: vec![Action::default()], ..Plan::default() });
        let plan = run.config().or(self.rvs.clone()).map_or_else(unconfigured, |text| Plan::parse(&text));
        let plan = plan.and_then(|plan| {
            match plan.actions.iter().map(|action| length(action, run) + action.wait_seconds).sum() {
                total @ ..=MAX_SECONDS => Ok((plan, total)),
                total => Err(format!("its actions take {total} s, and may take {MAX_SECONDS}")),
            }
        });
        Ok(match plan {
            Ok((plan, seconds)) => compute::test(run, |session| self.run_plan(&plan, seconds, session, run)),
            Err(why) => Outcome::new(Verdict::Error, format!("the RVS config cannot be used: {why}")),
        })
    }
}

fn length(action: &Action, run: &Run) -> f64 {
    action.seconds.unwrap_or_else(|| run.duration(10.0, 45.0, 420.0))
}

enum Ending {
    /// `mean` is in operations a second by the device's clock, and `held` is the slowest stretch's rate over the fastest's.
    Finished {
        mean: f64,
        held: f64,
    },
    Wrong(Wrong),
    Cancelled,
}

impl Stress {
    fn run_plan(&self, plan: &Plan, seconds: f64, session: &Session, run: &Run) -> compute::Result<Outcome> {
        let kernels = Kernels::build(session)?;
        let began = Instant::now();
        let mut findings = Findings::on(run.device());
        let mut conditions = Conditions::before(run.device());
        let mut products = 0;
        let mut summary = Vec::new();
        for action in &plan.actions {
            std::thread::sleep(Duration::from_secs_f64(action.wait_seconds));
            let product = action.shape.map_or_else(|| kernels.prepare_fitting(), |shape| kernels.prepare(shape))?;
            let name =
                |separator| if action.name.is_empty() { String::new() } else { format!("{}{separator}", action.name) };
            let outcome = sustain(&product, action, length(action, run), || {
                products += 1;
                conditions.sample();
                run.progress(began.elapsed().as_secs_f64() / seconds, "multiplying");
                conditions.new_ecc_errors().uncorrected == 0
            })?;
            let (mean, held) = match outcome {
                Ending::Finished { mean, held } => (mean, held),
                Ending::Cancelled => break,
                Ending::Wrong(Wrong { rows, example }) => {
                    let example = example.map(|row| format!(", such as row {row}")).unwrap_or_default();
                    let reason = format!(
                        "{}product {products} is wrong in {rows} of its {} rows{example}",
                        name(": "),
                        product.shape.m
                    );
                    findings.add(compute::hardware_fault(
                        reason,
                        "drain the device and replace it: it gives wrong answers",
                    ));
                    break;
                }
            };
            let rate = format!("{}{:.0} GFLOP/s", name(": "), mean / 1e9);
            let Shape { m, n, k } = product.shape;
            if mean < action.least_rate {
                let reason = format!("{rate} is below the {:.0} that the target allows", action.least_rate / 1e9);
                findings.add(Outcome::fail(reason).action(COOLING));
            }
            if held * 100.0 < self.min_held_percent.into() {
                let reason = format!("{}the rate fell to {:.0}% of its best", name(": "), held * 100.0);
                findings.add(Outcome::warn(reason).action(COOLING));
            }
            findings.measure(&format!("{}rate", name(" ")), mean, "flops");
            findings.measure(&format!("{}rate_held", name(" ")), held, "ratio");
            summary.push(format!("{rate} at {m}x{n}x{k}"));
        }
        summary.extend(conditions.report(&mut findings));
        let mut outcome = findings.conclude(&format!("{products} products are right"), "");
        if !summary.is_empty() {
            outcome.reason += &format!("; {}", summary.join(", "));
        }
        if !plan.unused_keys.is_empty() {
            let keys: Vec<_> = plan.unused_keys.iter().map(String::as_str).collect();
            outcome.reason += &format!("; keys not used: {}", keys.join(", "));
        }
        Ok(outcome)
    }
}

/// Multiplies and verifies for about this long, until a product is wrong, or until `should_continue` says no.
fn sustain(
    product: &Product,
    action: &Action,
    seconds: f64,
    mut should_continue: impl FnMut() -> bool,
) -> compute::Result<Ending> {
    let ramp = action.ramp_seconds.unwrap_or(seconds * DEFAULT_RAMP).min(seconds / 2.0);
    let began = Instant::now();
    let mut stretches = [(0.0, 0.0); STRETCHES + 1];
    for (position, (operations, device_seconds)) in stretches.iter_mut().enumerate() {
        let end = ramp + (seconds - ramp) * position as f64 / STRETCHES as f64;
        while *operations == 0.0 || began.elapsed().as_secs_f64() < end {
            *device_seconds += product.multiply()?;
            *operations += product.operations();
            if !should_continue() {
                return Ok(Ending::Cancelled);
            }
            if let Some(wrong) = product.verify()? {
                return Ok(Ending::Wrong(wrong));
            }
        }
    }
    let counted = &stretches[1..];
    let rates = || counted.iter().map(|(operations, seconds)| operations / seconds);
    let operations: f64 = counted.iter().map(|(operations, _)| operations).sum();
    let seconds: f64 = counted.iter().map(|(_, seconds)| seconds).sum();
    let held = rates().fold(f64::MAX, f64::min) / rates().fold(0.0, f64::max);
    Ok(Ending::Finished { mean: operations / seconds, held })
}

export!(diagnostic: Stress);
