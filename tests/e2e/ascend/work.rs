//! The runtime and TSD: the `ascend` interface, its two diagnostics, and `compute`.

use super::{npu_site, steer};
use accelmon_harness::{Outcome, Site, eventually, stand_in};

fn toolkit_site() -> Site {
    let site = npu_site(&[]);
    stand_in("ascend/runtime.c", &site.path("lib/libruntime.so"), &[]);
    stand_in("ascend/tsd.c", &site.path("lib/libtsdclient.so"), &[]);
    site
}

fn test(site: &Site, name: &str) -> Outcome {
    site.run(&["diag", "--test", name, "--devices", "0", "--json"])
}

/// Waits for the libraries' notes of their calls to end so.
#[track_caller]
fn await_calls(site: &Site, ending: &str) {
    let calls = || std::fs::read_to_string(site.path("lib/calls")).unwrap().replace("init\n", "").replace('\n', ", ");
    eventually(&format!("{ending:?} after {:?}", calls()), || calls().trim_end_matches(", ").ends_with(ending));
}

#[test]
fn the_model_test_passes_and_finds_each_planted_fault() {
    let site = toolkit_site();
    let mut serve = site.command(&["serve"]);
    serve.env("ASCEND_RT_VISIBLE_DEVICES", "1");
    let _daemon = site.serve_with(serve);
    test(&site, "ascend-model").expect(0, "8 replays through rt").expect(0, "replay_time");
    for (file, contents, code, reason) in [
        ("corrupt", "1", 2, "wrong bytes"),
        ("pageable", "1", 2, "wrong bytes"),
        ("deaf", "1", 2, "wrong bytes"),
        ("sync", "507054", 2, "ECC error in HBM"),
        ("sync", "507046", 2, "does not finish"),
        ("crash", "1", 3, "SIGABRT"),
    ] {
        steer(&site, file, contents);
        test(&site, "ascend-model").expect(code, reason);
        steer(&site, file, "0");
    }
    test(&site, "ascend-model").expect(0, "right data");
    steer(&site, "processes-0", "1");
    test(&site, "ascend-model").expect(3, "held by process 4000000");
}

#[test]
fn a_runtime_that_hangs_is_ended_and_the_next_run_works() {
    let site = toolkit_site();
    let config = std::fs::read_to_string(site.path("config.toml")).unwrap();
    site.write("config.toml", config.replace("[diagnostics]\n", "[diagnostics]\ncall_timeout = \"3s\"\n"));
    let _daemon = site.serve(&[]);
    steer(&site, "hang", "1");
    test(&site, "ascend-model").expect(3, "timed out");
    steer(&site, "hang", "0");
    test(&site, "ascend-model").expect(0, "right data");
}

#[test]
fn acl_stands_in_for_a_missing_runtime() {
    let site = npu_site(&[]);
    let _daemon = site.serve(&[]);
    test(&site, "ascend-model").expect(3, "there is no libruntime.so");
    stand_in("ascend/runtime.c", &site.path("lib/libacl_rt.so"), &["-DACL"]);
    test(&site, "ascend-model").expect(0, "through acl");
}

#[test]
fn the_tsd_test_passes_and_finds_each_planted_fault() {
    let site = toolkit_site();
    let _daemon = site.serve(&[]);
    test(&site, "ascend-tsd").expect(0, "open_time");
    await_calls(&site, "open 0 0 0, queues 0 - 0 0, close 0");
    steer(&site, "tsd-queues", "31");
    test(&site, "ascend-tsd").expect(2, "TsdInitQs fails with 31");
    steer(&site, "tsd-open", "103");
    test(&site, "ascend-tsd").expect(2, "failed verification");
}

#[test]
fn the_whole_interface_works_by_grant_and_cleans_up_after_a_trap() {
    let site = toolkit_site();
    for part in ["model", "mistakes", "tsd", "trap"] {
        site.install(part, "ascend-tour", &format!("grants = [\"ascend\"]\n[config]\npart = {part:?}"));
    }
    site.install("ungranted", "ascend-tour", "[config]\npart = \"model\"");
    let daemon = site.serve(&[]);
    ["model", "mistakes", "tsd", "trap", "ungranted"]
        .iter()
        .for_each(|name| drop(daemon.await_plugin(name, "running")));
    test(&site, "ungranted").expect(3, "lacks a grant");
    test(&site, "model").expect(0, "the tour is over");
    test(&site, "mistakes").expect(0, "the tour is over");
    test(&site, "tsd").expect(0, "the tour is over");
    await_calls(&site, "RunMode=THREAD_MODE, open 0 2 1, queues 0 group 3 4, close 0");
    test(&site, "trap").expect(3, "planted trap");
    await_calls(&site, "set device 0, unbind, unbind, model, label, stream, stream, stream, notify, free, reset");
}

#[test]
fn the_memory_tests_run_on_an_npu_and_those_with_kernels_skip() {
    let site = toolkit_site();
    let _daemon = site.serve(&[]);
    for name in ["vram", "sdma-queue", "sys-mem"] {
        test(&site, name).expect(0, "pass");
        steer(&site, "corrupt", "1");
        test(&site, name).expect(2, "wrong word");
        steer(&site, "corrupt", "0");
    }
    test(&site, "compute-queue").expect(3, "run no OpenCL kernels");
}
