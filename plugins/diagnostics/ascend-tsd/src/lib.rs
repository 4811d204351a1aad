//! The daemon on the NPU starts and stops the helper processes that programs need.

use accelmon_sdk::ascend::{self, Fault, FaultKind, Tsd};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};
use std::time::Instant;

const ACTION: &str = "check that the toolkit's version fits the driver's and the firmware's, then reset the NPU";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct AscendTsd {}

impl Diagnostic for AscendTsd {
    fn describe(&mut self) -> Result<Description> {
        Ok(ascend::describe(2, 60.0, "TSD opens, starts its queue scheduler and closes"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(cycle(run).unwrap_or_else(|fault| match fault {
            // A fault with a code comes from TSD itself. One without means that our worker ended, which is only an error.
            Fault { kind: FaultKind::Failed, code: Some(_), message } => Outcome::fail(message).action(ACTION),
            fault => fault.outcome(),
        }))
    }
}

fn cycle(run: &Run) -> ascend::Result<Outcome> {
    let tsd = Tsd::connect(run.device())?;
    let steps: [(&str, &dyn Fn() -> ascend::Result<()>); 3] = [
        ("open_time", &|| tsd.open(0, None)),
        ("queue_scheduler_time", &|| tsd.start_queue_scheduler(None)),
        ("close_time", &|| tsd.close()),
    ];
    let mut outcome = Outcome::pass("TSD opened, started its queue scheduler and closed");
    for (name, step) in steps {
        let began = Instant::now();
        step()?;
        outcome = outcome.measured(name, began.elapsed().as_secs_f64(), "seconds");
    }
    Ok(outcome)
}

export!(diagnostic: AscendTsd);
