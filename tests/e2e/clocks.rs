//! Clock modes are leases, on the simulator and on a file tree.

use accelmon_harness::{AmdTree, Site, eventually};
use std::process::Stdio;

const ALLOWED: &str = "hardware_writes = true\n[diagnostics]\nlocks = \".\"";
const LEVEL: &str = "power_dpm_force_performance_level";

fn install(site: &Site, name: &str, script: &str) {
    site.install(name, "probe", &format!("grants = [\"clocks\"]\n[config]\nask = \"clocks\"\npath = {script:?}"));
}

#[test]
fn modes_need_a_grant_the_config_and_an_idle_device() {
    let site = Site::new();
    install(&site, "modes", "peak profiling minimum-memory minimum-engine query default");
    site.install("ungranted", "probe", "[config]\nask = \"clocks\"\npath = \"peak\"");
    let run = |name, device| site.run(&["diag", "--test", name, "--devices", device]);
    {
        let daemon = site.serve(&["--demo"]);
        daemon.await_plugin("modes", "running");
        run("modes", "7").expect(3, "needs hardware_writes = true");
    }
    site.configure(ALLOWED);
    let daemon = site.serve(&["--demo"]);
    for name in ["modes", "ungranted"] {
        daemon.await_plugin(name, "running");
    }
    run("modes", "7").expect(0, "1.00/1.00 0.75/0.75 0.75/0.25 0.24/0.75 0.24/0.75 0.24/1.00");
    run("ungranted", "7").expect(3, "lacks a grant");
    site.run(&["demo", "inject", "7", "busy"]).expect(0, "");
    run("modes", "7").expect(3, "the device is busy");
}

#[test]
fn the_old_level_comes_back_however_the_run_ends() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 1);
    let level = || std::fs::read_to_string(tree.device(0).join(LEVEL)).unwrap().trim().to_owned();
    tree.set(0, LEVEL, "high");
    site.configure(ALLOWED);
    [("forgets", "peak"), ("traps", "peak panic"), ("waits", "profiling peak wait")]
        .into_iter()
        .for_each(|(name, script)| install(&site, name, script));
    let serve = || {
        let daemon = site.serve(&["--root", "root"]);
        for name in ["forgets", "traps", "waits"] {
            daemon.await_plugin(name, "running");
        }
        daemon
    };
    let hold = || {
        let run = site.command(&["diag", "--test", "waits"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        eventually("the peak level", || level() == "profile_peak");
        run.unwrap()
    };
    site.run(&["diag", "--root", "root", "--test", "forgets"]).expect(3, "only the daemon changes devices");

    let mut daemon = serve();
    for (nth, (name, code)) in [("forgets", 0), ("traps", 3)].into_iter().enumerate() {
        site.run(&["diag", "--test", name]).expect(code, "");
        eventually("the old level", || daemon.log().matches("is back at high").count() == nth + 1);
        assert_eq!(level(), "high");
    }
    let mut run = hold();
    site.run(&["diag", "--test", "forgets"]).expect(3, "leased to plugin waits");
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually("a cancelled run to let go", || level() == "high");

    let mut run = hold();
    site.run(&["job", "start", "late"]).expect(0, "");
    eventually("a job to end the lease", || level() == "high");
    assert!(run.try_wait().unwrap().is_none(), "the lease lasted as long as the run");
    run.kill().and_then(|()| run.wait()).unwrap();
    site.run(&["job", "stop", "late"]).expect(0, "");

    let mut run = hold();
    assert!(daemon.terminate().success() && run.wait().is_ok());
    assert_eq!(level(), "high");

    // Dropping it is a kill -9.
    let daemon = serve();
    let mut run = hold();
    drop(daemon);
    run.wait().unwrap();
    assert_eq!(level(), "profile_peak");
    site.configure("");
    drop(serve());
    assert_eq!(level(), "high");

    site.configure(ALLOWED);
    let daemon = serve();
    let mut run = hold();
    drop(daemon);
    run.wait().unwrap();
    site.write("root/proc/sys/kernel/random/boot_id", "after a reboot");
    tree.set(0, LEVEL, "low");
    drop(serve());
    assert_eq!(level(), "low");
}
