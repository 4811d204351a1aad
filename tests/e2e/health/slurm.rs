//! The hooks' decisions, with a script in the place of `scontrol`.

use super::*;
use accelmon_harness::Outcome;
use std::os::unix::fs::PermissionsExt;

fn install_scontrol(site: &Site) {
    site.write("bin/scontrol", "#!/bin/sh\nif [ \"$1\" = update ]; then echo \"$@\" >>updates; else cat shown; fi\n");
    fs::set_permissions(site.path("bin/scontrol"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs a hook on a node that Slurm shows with these lines, and returns the changes that it asked for.
fn run_hook(site: &Site, hook: &[&str], shown: &str) -> String {
    site.write("shown", format!("NodeName=n1\n{shown}\n"));
    site.write("updates", "");
    let mut command = site.command(&[&["slurm"], hook, &["--node", "n1", "--timeout", "60s"]].concat());
    command.env("PATH", format!("{}:/usr/bin:/bin", site.path("bin").display()));
    Outcome::of(&mut command).expect(0, "");
    fs::read_to_string(site.path("updates")).unwrap()
}

#[test]
fn the_epilog_finds_a_fault_that_no_scheduled_check_has_seen_and_only_a_checked_node_is_undrained() {
    let site = unhurried_site("[sampling]\nevery = \"1h\"");
    install_scontrol(&site);
    let tree = AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    let epilog = ["epilog", "--job", "7"];
    assert_eq!(run_hook(&site, &epilog, "State=IDLE"), "");

    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    let update = run_hook(&site, &epilog, "State=IDLE");
    let reason = update.trim_end().split_once("State=DRAIN Reason=").unwrap().1;
    assert!(reason.starts_with("accelmon: ecc on device 1: "), "{reason}");

    acknowledge(&site, &incidents(&daemon)[0]);
    let after_a_slow_reboot = format!("State=IDLE+DRAIN\nReason={reason} : Not responding [slurm@2026-01-01T00:00:00]");
    site.put("ecc.toml", "mistyped = true");
    daemon.await_plugin("ecc", "rejected");
    assert_eq!(run_hook(&site, &["health-check"], &after_a_slow_reboot), "");
    site.put("ecc.toml", "");
    daemon.await_plugin("ecc", "running");
    assert_eq!(run_hook(&site, &["health-check"], &after_a_slow_reboot), "update NodeName=n1 State=UNDRAIN\n");
}

#[test]
fn a_card_that_died_with_the_job_is_found_by_the_epilog_and_by_health_without_a_daemon() {
    let site = unhurried_site("");
    install_scontrol(&site);
    let tree = AmdTree::create(&site.path("root"), 2);
    let _daemon = site.serve(&["--root", "root"]);
    let sensors = ["temp1_input", "temp2_input", "temp3_input", "power1_average", "freq1_input"];
    for sensor in sensors.iter() {
        tree.set(1, &format!("hwmon/hwmon0/{sensor}"), "junk");
    }
    tree.set(1, "gpu_busy_percent", "junk");
    let update = run_hook(&site, &["epilog", "--job", "7"], "State=IDLE");
    assert!(update.contains("State=DRAIN Reason=accelmon: presence on device 1: "), "{update}");
    site.run(&["health", "--root", "root"]).expect(2, "its firmware does not answer");
}

#[test]
fn a_lost_state_file_undrains_nothing() {
    let site = hurried_site("");
    install_scontrol(&site);
    let tree = AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    await_rounds(&daemon);
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    let update = run_hook(&site, &["health-check"], "State=IDLE");
    let reason = update.trim_end().split_once("State=DRAIN Reason=").unwrap().1;
    let drained = format!("State=IDLE+DRAIN\nReason={reason} [slurm@2026-01-01T00:00:00]");
    drop(daemon);
    // A reboot has cleared the counter.
    tree.set(1, "ras/umc_err_count", "ue: 0\nce: 0");

    for damage in [Some("not a database, and long enough to have a header"), Some(""), None] {
        fs::remove_file(site.path("state/state.db-wal")).ok();
        match damage {
            Some(contents) => site.write("state/state.db", contents),
            None => fs::remove_file(site.path("state/state.db")).unwrap(),
        }
        let daemon = site.serve(&["--root", "root"]);
        site.run(&["health"]).expect(1, "state-file");
        assert!(site.run(&["doctor"]).stdout.contains("state file"), "{damage:?}");
        assert_eq!(run_hook(&site, &["health-check"], &drained), "", "{damage:?}");
        acknowledge(&site, &incidents(&daemon)[0]);
        assert_eq!(run_hook(&site, &["health-check"], &drained), "", "{damage:?}");
    }

    // The old error is now a warning, which gets the number of the failure.
    fs::remove_dir_all(site.path("state")).unwrap();
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    let daemon = site.serve(&["--root", "root"]);
    assert_eq!(await_incident(&daemon, "ecc", 1, "warn")["id"], 1);
    assert_eq!(run_hook(&site, &["health-check"], &drained), "");
}

#[test]
fn the_epilog_reads_a_flood_to_its_end() {
    let site = unhurried_site("");
    install_scontrol(&site);
    AmdTree::create(&site.path("root"), 1);
    log(&site, &[(1, "usb 1-1: new device")]);
    let _daemon = site.serve(&["--root", "root"]);
    let mut lines: Vec<_> = (2..30_000).map(|number| (number, "usb 1-1: new device")).collect();
    lines.push((30_000, "amdgpu 0000:0c:00.0: amdgpu: Fatal error during GPU init"));
    log(&site, &lines);
    assert!(run_hook(&site, &["epilog", "--job", "7"], "State=IDLE").contains("State=DRAIN"));
}

#[test]
fn a_sites_script_drains_only_if_its_sidecar_says_so() {
    let site = unhurried_site("");
    install_scontrol(&site);
    AmdTree::create(&site.path("root"), 2);
    crate::site_checks::install_command(&site, "check-ib", "echo port 3 is down; exit 2");
    let sidecar = "plugin = \"script\"\nevery = \"1h\"\ncommands.check = [\"check-ib\"]\n";
    site.put("ib.toml", sidecar);
    let daemon = site.serve(&["--root", "root"]);
    eventually("the incident", || incidents(&daemon).len() == 1);
    assert_eq!(run_hook(&site, &["health-check"], "State=IDLE"), "");
    assert_eq!(daemon.plugin("ib")["calls"], 1, "a hook has no need of a script that does not drain");

    site.put("ib.toml", format!("{sidecar}drains = true"));
    eventually("the new sidecar", || daemon.plugin("ib")["drains"] == true);
    let update = run_hook(&site, &["health-check"], "State=IDLE");
    let reason = update.trim_end().split_once("State=DRAIN Reason=").unwrap().1;
    assert!(reason.contains("ib") && reason.contains("port 3 is down"), "{reason}");

    // After a restart no earlier version runs, and the slip must not put the node back in service.
    drop(daemon);
    site.put("ib.toml", format!("{sidecar}drains = true\nmistyped = 1"));
    let daemon = site.serve(&["--root", "root"]);
    daemon.await_plugin("ib", "rejected");
    assert_eq!(run_hook(&site, &["health-check"], &format!("State=IDLE+DRAIN\nReason={reason}")), "");
}

#[test]
fn the_epilog_waits_for_a_slow_script_that_drains_and_requests_share_its_rounds() {
    let site = unhurried_site("");
    install_scontrol(&site);
    AmdTree::create(&site.path("root"), 2);
    let folder = site.path("").display().to_string();
    let body =
        format!("cd {folder}; echo run >>runs; while [ -e hold ]; do sleep 0.05; done; [ ! -e broken ] || exit 2");
    crate::site_checks::install_command(&site, "slow", &body);
    site.put(
        "slow.toml",
        "plugin = \"script\"\nevery = \"1000h\"\ndrains = true\nlimits.timeout = \"1h\"\ncommands.check = [\"slow\"]",
    );
    let daemon = site.serve(&["--root", "root"]);
    eventually("the first round", || daemon.plugin("slow")["calls"] == 1);
    site.write("hold", "");
    site.write("broken", "");
    // Each of these asks for a round, and gives up on it.
    for request in 0..3 {
        assert_eq!(run_hook(&site, &["health-check"], "State=IDLE"), "", "request {request}");
    }
    assert_eq!(daemon.json("/api/v1/health")["still_running"], serde_json::json!(["slow"]));
    std::thread::scope(|scope| {
        let epilog = scope.spawn(|| run_hook(&site, &["epilog", "--job", "7"], "State=IDLE"));
        // By then the daemon has answered the epilog without the script's verdict.
        std::thread::sleep(std::time::Duration::from_secs(4));
        fs::remove_file(site.path("hold")).unwrap();
        assert!(epilog.join().unwrap().contains("State=DRAIN Reason=accelmon: slow"));
    });
    eventually("the last round", || daemon.json("/api/v1/health")["still_running"].is_null());
    assert!(fs::read_to_string(site.path("runs")).unwrap().lines().count() <= 4);
}
