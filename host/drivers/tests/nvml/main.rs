//! The NVML driver in a real worker, against the stand-in library, as a node sees it.

mod faults;
mod readings;
mod rig;
#[path = "../../../worker/tests/workers/support.rs"]
mod support;

fn main() -> anyhow::Result<()> {
    match support::worker_role() {
        Some(_) => accelmon_drivers::nvml::run_worker(),
        None => support::run(&[readings::TESTS, faults::TESTS].concat()),
    }
}
