//! A sick disk, a crowd of plugins or a burst of news neither stops the daemon nor loses a record.

use accelmon_harness::{AmdTree, Daemon, Disk, Outcome, Receiver, Site, eventually, guest, is_root};
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

const ON_TREE: [&str; 2] = ["--root", "root"];

fn amd_site(config: &str) -> (Site, AmdTree) {
    let site = Site::new();
    site.configure(config);
    site.write("root/dev/kmsg", "");
    site.put("ecc.toml", "every = \"1s\"");
    let tree = AmdTree::create(&site.path("root"), 2);
    (site, tree)
}

fn append_to_log(site: &Site, records: String) {
    let mut log = fs::File::options().append(true).open(site.path("root/dev/kmsg")).unwrap();
    log.write_all(records.as_bytes()).unwrap();
}

fn has_incident(daemon: &Daemon, check: &str) -> bool {
    daemon.json("/api/v1/health")["incidents"].as_array().unwrap().iter().any(|incident| incident["check"] == check)
}

#[test]
fn scrapes_and_checks_go_on_while_the_disk_is_frozen() {
    let (site, tree) = amd_site("");
    // The daemon must be dropped after the disk has thawed, or a failing test would hang.
    let daemon;
    let Some(disk) = Disk::for_state(&site, &ON_TREE) else { return };
    daemon = site.serve(&ON_TREE);
    site.run(&["job", "start", "before"]).expect(0, "started");
    site.run(&["health"]).expect(0, "healthy");

    disk.fsfreeze("--freeze").expect(0, "");
    site.run(&["job", "start", "during"]).expect(1, "the state's disk does not answer");
    site.run(&["health"]).expect(3, "state-file");
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    eventually("the incident", || has_incident(&daemon, "ecc"));
    assert!(daemon.get("/metrics").contains("accelmon_health_status 2"));
    assert!(site.run(&["doctor"]).stdout.contains("does not answer"));
    site.run(&["job", "show", "before"]).expect(0, "running");

    disk.fsfreeze("--unfreeze").expect(0, "");
    site.run(&["job", "stop", "before"]).expect(0, "finished");
    site.run(&["job", "show", "during"]).expect(1, "there is no job");
}

#[test]
fn an_incident_that_opens_on_a_full_disk_survives_a_power_cut() {
    let (site, tree) = amd_site("");
    // Events are held for a sink. Without one, the storm's last few might fit on the disk after all.
    site.put("jsonl.toml", "output.file = \"news.jsonl\"\nconfig.fields = [\"up\"]");
    let Some(disk) = Disk::for_state(&site, &ON_TREE) else { return };
    let daemon = site.serve(&ON_TREE);
    site.run(&["health"]).expect(0, "healthy");
    disk.fill();
    eventually("health to tell", || site.run(&["health"]).stdout.contains("disk is full"));
    assert_ne!(site.run(&["doctor"]).code, 0);
    // A storm of events takes all of the room that it can get.
    let notice = |number| format!("3,{number},1,-;NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, Ch 8\n");
    append_to_log(&site, (1..=20_000).map(notice).collect());
    eventually("writes to fail", || site.run(&["health"]).stdout.contains("cannot be written"));
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    eventually("the incident", || has_incident(&daemon, "ecc"));
    // This is refused once the writer has tried everything before it.
    site.run(&["job", "start", "refused"]).expect(1, "cannot be saved");
    drop(daemon);
    disk.cut_power();
    fs::remove_file(site.path("state/filler")).ok();

    tree.set(1, "ras/umc_err_count", "ue: 0\nce: 0");
    let _daemon = site.serve(&ON_TREE);
    site.run(&["health"]).expect(2, "uncorrected");
}

#[test]
fn checks_and_scrapes_go_on_beside_fifty_plugins_that_loop() {
    let (site, tree) = amd_site("");
    let daemon = site.serve(&ON_TREE);
    let wasm = guest("misbehaving-derivation");
    for number in 0..50 {
        let config = format!("config = {{ act = \"loop\", field = \"loop_{number}\" }}");
        site.put(&format!("loop-{number}.toml"), format!("limits = {{ cpu = \"60s\", timeout = \"1h\" }}\n{config}"));
        site.put(&format!("loop-{number}.wasm"), &wasm);
    }
    eventually("the plugins", || daemon.log().matches("plugin loop-").count() >= 50);
    assert!(!daemon.log().contains("rejected"));
    let threads = daemon.process_status("Threads");
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    eventually("the incident", || daemon.get("/metrics").contains("accelmon_health_status 2"));
    assert!(daemon.process_status("Threads") <= threads + 4);
}

#[test]
fn a_granted_file_that_hangs_takes_no_more_threads_at_each_try() {
    let (site, _tree) = amd_site("");
    site.write("root/sys/class/wedged/sound", "");
    Outcome::of(Command::new("mkfifo").arg(site.path("root/sys/class/wedged/state"))).expect(0, "");
    let sidecar = |attempt: u32| {
        format!(
            "every = \"1s\"\nread = [\"/sys/class/wedged\"]\nlimits.timeout = \"1{attempt:02}ms\"\n\
             config = {{ ask = \"read\", path = \"/sys/class/wedged/state\" }}"
        )
    };
    site.install("reader", "probe", &sidecar(0));
    let daemon = site.serve(&ON_TREE);
    eventually("the first load", || daemon.log().contains("plugin reader is loaded"));
    for attempt in 1..=12 {
        site.put("reader.toml", sidecar(attempt));
        eventually("the reload", || daemon.log().matches("plugin reader is loaded").count() > attempt as usize);
        eventually("a failed read", || daemon.plugin("reader")["failures"].as_u64() > Some(0));
    }
    let names = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
    let is_reading =
        |task: &fs::DirEntry| fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name == "files\n");
    assert!((2..=3).contains(&names.filter(is_reading).count()));
    site.run(&["health"]).expect(3, "reader");
}

#[test]
fn every_report_and_event_of_a_burst_reaches_a_sink() {
    let (site, _tree) = amd_site("[jobs]\nfinished = 10");
    let receiver = Receiver::start();
    // The reports have to wait long for the sink.
    site.put("jsonl.toml", format!("every = \"1h\"\n[output]\nurl = {:?}", receiver.url));
    let mut daemon = site.serve(&ON_TREE);
    for number in 0..20 {
        site.run(&["job", "run", "--name", "train", "true"]).expect(0, "finished");
        let name = format!("removed-{number}");
        let verbs: &[&str] = if number % 2 == 0 { &["start", "stop", "remove"] } else { &["start", "remove"] };
        for verb in verbs.iter() {
            site.run(&["job", verb, &name]).expect(0, "");
        }
    }
    let fault = |number| format!("3,{number},{number},-;amdgpu 0000:0c:00.0: amdgpu: Fatal error during GPU init\n");
    append_to_log(&site, (1..=5000).map(fault).collect());
    eventually("the events", || !daemon.json("/api/v1/events?after=4999").as_array().unwrap().is_empty());
    daemon.terminate();
    drop(daemon);

    site.put("jsonl.toml", format!("every = \"1s\"\n[output]\nurl = {:?}", receiver.url));
    let _daemon = site.serve(&ON_TREE);
    eventually("all of the news", || {
        let accepted = receiver.accepted();
        let records: Vec<Value> = accepted.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        ["job", "event"].map(|kind| records.iter().filter(|record| record["type"] == kind).count()) == [40, 5000]
    });
}

#[test]
fn a_name_finds_its_latest_run_and_the_earlier_ones_stay() {
    let (site, _tree) = amd_site("");
    let daemon = site.serve(&ON_TREE);
    for device in ["0", "1"] {
        site.run(&["job", "start", "4711", "--devices", device]).expect(0, "started");
        site.run(&["job", "stop", "4711"]).expect(0, "finished");
    }
    drop(daemon);
    let _daemon = site.serve(&ON_TREE);
    let show = |more: &[&str]| site.run(&[&["job", "show", "4711", "--json"], more].concat());
    assert_eq!(show(&[]).json()["device_indexes"], json!([1]));
    assert_eq!(show(&["--run", "1"]).json()["device_indexes"], json!([0]));
    show(&["--run", "3"]).expect(1, "has no run 3");
}

#[test]
fn a_left_over_job_keeps_no_test_out() {
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    let test = || site.run(&["diag", "--test", "vram", "--devices", "7"]);
    // The command ends with its standard input, and so outlives `job run` only until the test is over.
    let mut run = site.command(&["job", "run", "--name", "killed", "--", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the job", || site.run(&["job", "show", "killed"]).code == 0);
    assert!(test().stdout.contains("killed"));
    run.kill().unwrap();
    run.wait().unwrap();
    if is_root() {
        site.run_as(54321, 54321, &["job", "start", "forgotten"]).expect(0, "started");
    }
    test().expect(0, "1 pass");
    site.run(&["job", "show", "killed"]).expect(0, "finished");
}

#[test]
fn the_loss_of_the_databases_log_is_told_and_costs_no_incident() {
    let (site, tree) = amd_site("");
    let daemon = site.serve(&ON_TREE);
    site.run(&["health"]).expect(0, "healthy");
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    eventually("the incident", || has_incident(&daemon, "ecc"));
    site.run(&["job", "start", "lost"]).expect(0, "started");
    drop(daemon);
    fs::remove_file(site.path("state/state.db-wal")).unwrap();
    let _daemon = site.serve(&ON_TREE);
    site.run(&["health"]).expect(2, "new uncorrected").expect(2, "lacked its latest changes");
}
