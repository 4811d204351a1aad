//! Workers and isolated drivers, with real child processes.

mod isolated;
mod requests;
mod support;

use accelmon_worker::{Isolated, Runnable};

fn main() -> anyhow::Result<()> {
    let driver = Isolated::<isolated::Steered>::WORKER;
    match support::worker_role() {
        Some(role) if driver.has_name(&role) => driver.run(),
        Some(role) if requests::ONCE.has_name(&role) => requests::ONCE.run(),
        Some(_) => requests::run_session(),
        None => {
            tracing_subscriber::fmt().with_writer(|| requests::Log).init();
            support::run(&[requests::TESTS, isolated::TESTS].concat())
        }
    }
}
