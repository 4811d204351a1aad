//! The NVML driver in a real worker, against the stand-in library, as a node sees it.

mod faults;
mod readings;
mod rig;
#[path = "../../../worker/tests/workers/support.rs"]
mod support;

fn main() -> anyhow::Result<()> {
    match support::worker_role() {
        Some(_) => accelmon_worker::Isolated::<accelmon_drivers::nvml::NvmlDriver>::WORKER.run(),
        None => support::run(&[readings::TESTS, faults::TESTS].concat()),
    }
}
