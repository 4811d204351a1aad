//! What happens when the library, the driver or a GPU fails.

use crate::rig::{LIBRARY, Rig, number};
use crate::support::{Test, eventually, exists, tests};
use accelmon_core::catalog::POWER;
use accelmon_core::driver::FindingLevel::{Absent, Ok as Fine, Problem};
use accelmon_core::{Absence, DeviceState};
use std::time::Duration;

pub const TESTS: &[Test] = tests![
    each_failure_to_start_is_explained_and_leaves_no_worker,
    a_driver_that_is_loaded_later_is_found,
    a_hang_in_init_does_not_hold_up_the_node,
    a_crash_is_survived,
    a_forbidden_gpu_is_explained_and_the_rest_are_read,
    a_gpu_that_was_never_reached_is_missing,
    a_gpu_whose_calls_all_fail_is_unreachable_and_then_lost,
    a_gpu_that_is_dead_from_the_start_is_lost_and_gets_its_fields_when_it_answers,
    a_hung_gpu_costs_only_itself,
    a_gpu_that_is_hung_from_the_start_costs_only_itself,
    a_lost_gpu_returns_within_the_same_worker,
    a_lost_gpu_that_needs_a_fresh_process_costs_one_restart,
    the_only_gpu_is_lost_and_returns,
];

fn each_failure_to_start_is_explained_and_leaves_no_worker() {
    for (file, level, text) in [
        ((LIBRARY, "not a library"), Problem, "cannot load NVML"),
        (("init-error", "9"), Absent, "kernel driver is not loaded"),
        (("init-error", "18"), Problem, "do not match"),
        (("init-error", "4"), Problem, "no permission"),
        (("init-error", "999"), Problem, "NVML does not work"),
        (("gpus", "0"), Absent, "has no GPUs"),
    ] {
        let rig = Rig::start(&[file]);
        assert!(rig.says(level, text), "{:?}", rig.node.drivers());
        eventually(|| !rig.workers().into_iter().any(exists));
    }
}

fn a_driver_that_is_loaded_later_is_found() {
    let rig = Rig::start(&[("init-error", "9")]);
    rig.clear("init-error");
    rig.await_sample(0);
    assert!(rig.says(Fine, "580.0.1 has 1 GPU"));
}

fn a_hang_in_init_does_not_hold_up_the_node() {
    let rig = Rig::attach(&[("hang-init", "")]);
    eventually(|| !rig.workers().is_empty());
    rig.node.start(Duration::from_millis(100));
    assert!(rig.says(Problem, "has not finished starting"));
    rig.clear("hang-init");
    rig.await_sample(0);
}

fn a_crash_is_survived() {
    let rig = Rig::start(&[("gpus", "2")]);
    rig.await_sample(0);
    // Holding the next worker back keeps the explanation in view.
    rig.set("hang-init", "");
    rig.set("crash", "");
    rig.await_state(0, DeviceState::Unreachable);
    assert!(rig.says(Problem, "SIGABRT") && rig.says(Problem, "crashing as asked"), "{:?}", rig.node.drivers());
    rig.clear("hang-init");
    (0..2).for_each(|gpu| rig.await_sample(gpu));
    assert_eq!(rig.node.devices().len(), 2);
    assert!(!rig.says(Problem, ""));
}

fn a_forbidden_gpu_is_explained_and_the_rest_are_read() {
    let rig = Rig::start(&[("gpus", "2"), ("error-0", "4")]);
    rig.await_sample(1);
    assert!(rig.says(Problem, "cannot reach its GPU 0"));
    assert!(!rig.misses_a_device());
}

fn a_gpu_that_was_never_reached_is_missing() {
    for error in ["15", "999"] {
        let rig = Rig::start(&[("gpus", "2"), ("error-0", error)]);
        assert!(rig.misses_a_device(), "{:?}", rig.node.drivers());
    }
}

fn a_gpu_whose_calls_all_fail_is_unreachable_and_then_lost() {
    let rig = Rig::start(&[("gpus", "4")]);
    (0..4).for_each(|gpu| rig.await_sample(gpu));
    for (gpu, error) in ["999", "16", "10"].into_iter().enumerate() {
        rig.set(&format!("error-{gpu}"), error);
    }
    (0..3).for_each(|gpu| rig.await_state(gpu, DeviceState::Unreachable));
    (0..3).for_each(|gpu| rig.await_state(gpu, DeviceState::Lost));
    assert!(rig.gpu(1).lock().reason.contains("asks for a reset"));
    eventually(|| rig.says(Problem, "cannot reach its GPU 0"));
    assert!(!rig.misses_a_device(), "a GPU that is listed is not missing too");
    rig.clear("error-0");
    rig.await_sample(0);
}

fn a_gpu_that_is_dead_from_the_start_is_lost_and_gets_its_fields_when_it_answers() {
    let rig = Rig::start(&[("gpus", "2"), ("dead-0", "999"), ("field-230-0", "2")]);
    assert!(!rig.gpu(0).lock().state.is_up());
    rig.await_state(0, DeviceState::Lost);
    assert!(rig.gpu(0).lock().reason.contains("asks for a reboot"));
    rig.clear("dead-0");
    rig.await_sample(0);
}

fn a_hung_gpu_costs_only_itself() {
    let rig = Rig::start(&[("gpus", "2")]);
    rig.await_sample(0);
    rig.set("hang-0", "");
    rig.await_state(0, DeviceState::Unresponsive);
    eventually(|| rig.says(Problem, "GPU 0 does not answer"));
    rig.await_sample(1);
    assert_eq!(number(&rig.gpu(0), POWER), Err(Absence::Stale));
    assert!(exists(rig.workers()[0]));
    rig.clear("hang-0");
    rig.await_sample(0);
}

fn a_gpu_that_is_hung_from_the_start_costs_only_itself() {
    let rig = Rig::start(&[("gpus", "2"), ("hang-0", "")]);
    rig.await_sample(1);
    assert!(rig.says(Problem, "GPU 0 does not answer"));
    eventually(|| rig.misses_a_device());
    rig.clear("hang-0");
    rig.await_sample(0);
}

fn a_lost_gpu_returns_within_the_same_worker() {
    let rig = Rig::start(&[("gpus", "2")]);
    rig.await_sample(0);
    rig.set("error-0", "15");
    rig.await_state(0, DeviceState::Lost);
    assert_eq!(number(&rig.gpu(0), POWER), Err(Absence::Lost));
    rig.clear("error-0");
    rig.await_sample(0);
    assert!(exists(rig.workers()[0]));
}

fn a_lost_gpu_that_needs_a_fresh_process_costs_one_restart() {
    let rig = Rig::start(&[("gpus", "2")]);
    rig.await_sample(0);
    let first = rig.workers()[0];
    rig.set("lost-0", "");
    rig.await_state(0, DeviceState::Lost);
    // A recovery probe comes and goes, and the healthy GPU keeps its worker.
    eventually(|| rig.workers().get(1).is_some_and(|&probe| !exists(probe)));
    rig.await_sample(1);
    assert!(exists(first) && rig.says(Problem, "cannot reach its GPU 0"));
    rig.clear("lost-0");
    (0..2).for_each(|gpu| rig.await_sample(gpu));
    assert!(!exists(first));
    assert_eq!(rig.node.devices().len(), 2);
}

fn the_only_gpu_is_lost_and_returns() {
    let rig = Rig::start(&[]);
    rig.await_sample(0);
    rig.set("lost-0", "");
    // With no worker left, nothing keeps the driver from being reloaded.
    eventually(|| !rig.workers().into_iter().any(exists));
    assert_eq!(rig.gpu(0).lock().state, DeviceState::Lost);
    rig.clear("lost-0");
    rig.await_sample(0);
    assert_eq!(rig.node.devices().len(), 1);
}
