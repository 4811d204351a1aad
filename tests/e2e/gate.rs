//! Who may load a device, and what ends their work.

use accelmon_harness::{Daemon, Outcome, Site, children, eventually, is_root, nvml_stand_in, skip};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::process::{Child, Command, Stdio};

const OPEN: [&str; 5] = ["diag", "--test", "open", "--devices", "7"];

fn site_with(asks: &[&str]) -> Site {
    let site = Site::new();
    site.install("probe", "probe", "enabled = false");
    for ask in asks {
        site.put(
            &format!("{ask}.toml"),
            format!("plugin = \"probe\"\ngrants = [\"compute\"]\n[config]\nask = {ask:?}"),
        );
    }
    site
}

fn serve(site: &Site, flags: &[&str]) -> Daemon {
    let daemon = site.serve(flags);
    daemon.await_plugin("open", "running");
    daemon
}

/// Returns once a run is at work on device 7.
fn hold(site: &Site, daemon: &Daemon) -> Child {
    daemon.await_plugin("hold", "running");
    let holds = || daemon.log().matches("holding the device").count();
    let earlier = holds();
    let client = site.command(&["diag", "--test", "hold", "--devices", "7"]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the run to begin", || holds() > earlier);
    client
}

#[track_caller]
fn expect_end(client: Child, reason: &str) {
    let output = client.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    Outcome { code: output.status.code().unwrap(), stdout, stderr: String::new() }.expect(3, reason);
}

#[test]
fn a_process_or_a_job_makes_a_device_busy_unless_the_run_is_forced() {
    let site = site_with(&["open"]);
    let _daemon = serve(&site, &["--demo"]);
    site.run(&["job", "start", "training", "--devices", "7"]).expect(0, "");
    site.run(&OPEN).expect(3, "the job \"training\" is running on it");
    site.run(&["job", "stop", "training"]).expect(0, "");
    site.run(&OPEN).expect(0, "1 pass");
    site.run(&["demo", "inject", "7", "busy"]).expect(0, "");
    site.run(&OPEN).expect(3, "busy: it is held by process 5000007");
    site.run(&[&OPEN[..], &["--force"]].concat()).expect(0, "1 pass");
}

#[test]
fn a_busy_partition_or_an_unknown_user_counts_as_busy() {
    let site = site_with(&["open"]);
    let tree = accelmon_harness::AmdTree::create(&site.path("root"), 1);
    fs::remove_dir(site.path("root/proc")).unwrap();
    let open = |device| site.run(&["diag", "--root", "root", "--test", "open", "--devices", device]);
    open("0").expect(3, "there is no telling who uses it");
    tree.unplug(0);

    let library = nvml_stand_in(&site.path("nvml"));
    site.write("nvml/mig-0", "2");
    site.write("nvml/processes-0", "0");
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    open("2").expect(3, "device 1 of its chip is held by process 2000");
}

#[test]
fn the_lock_holds_across_processes_and_ends_with_the_client() {
    let site = site_with(&["open", "hold"]);
    let daemon = serve(&site, &["--demo"]);
    let mut client = hold(&site, &daemon);
    site.run(&[&OPEN[..], &["--force"]].concat()).expect(3, "holds its lock");
    site.run(&[&OPEN[..], &["--demo"]].concat()).expect(3, "holds its lock");
    site.run(&["diag", "--test", "open", "--devices", "6"]).expect(0, "1 pass");
    client.kill().unwrap();
    client.wait().unwrap();
    eventually("the device to be free", || site.run(&OPEN).code == 0);
    site.run(&["diag", "list"]).expect(0, "ERROR    stopped");
}

#[test]
fn work_stops_when_a_process_or_a_job_arrives() {
    let site = site_with(&["open", "hold"]);
    let daemon = serve(&site, &["--demo"]);
    let client = hold(&site, &daemon);
    site.run(&["demo", "inject", "7", "busy"]).expect(0, "");
    expect_end(client, "held by process 5000007");
    site.run(&["demo", "inject", "7", "clear"]).expect(0, "");
    let client = hold(&site, &daemon);
    site.run(&["job", "start", "late", "--devices", "7"]).expect(0, "");
    expect_end(client, "the job \"late\"");
}

#[test]
fn a_hang_or_a_deadline_is_an_error_that_frees_the_device() {
    let site = site_with(&["open"]);
    site.configure("[diagnostics]\ncall_timeout = \"3s\"");
    site.put(
        "slow.toml",
        "plugin = \"probe\"\ngrants = [\"compute\"]\n[config]\nask = \"hold\"\n[limits]\ntimeout = \"1s\"",
    );
    let daemon = serve(&site, &["--demo"]);
    daemon.await_plugin("slow", "running");
    site.run(&["diag", "--test", "slow", "--devices", "7"]).expect(3, "did not return within 1s");
    site.run(&["demo", "inject", "7", "compute-hang"]).expect(0, "");
    site.run(&["diag", "--test", "vram", "--devices", "7"]).expect(3, "worker timed out after 3s");
    site.run(&["demo", "inject", "7", "clear"]).expect(0, "");
    site.run(&OPEN).expect(0, "1 pass");
    assert_eq!(daemon.json("/api/v1/health")["incidents"], serde_json::json!([]));
}

#[test]
fn a_plugin_gets_only_what_it_is_granted_and_only_the_devices_of_its_run() {
    let site = site_with(&["open-0"]);
    site.install("vram", "probe", "[config]\nask = \"open\"");
    let diag = |test| site.run(&["diag", "--demo", "--test", test, "--devices", "7"]);
    diag("vram").expect(3, "put this at the top of vram.toml: grants = [\"compute\"]");
    diag("open-0").expect(3, "device 0 is not one that this run was asked to test");
}

#[test]
fn every_size_offset_and_buffer_is_checked() {
    let errors = ["Some(ErrorKind::OutOfMemory)"].into_iter().chain(["Some(ErrorKind::Invalid)"; 10]);
    let expected = format!("[{}] [0, 0, 0, 0, 1, 2, 3, 4, 1, 2, 3, 4]", errors.collect::<Vec<_>>().join(", "));
    let report = site_with(&["misuse"]).run(&["diag", "--demo", "--test", "misuse", "--devices", "7", "--json"]).json();
    assert_eq!(report["results"][0]["reason"], expected);
}

#[test]
fn a_buffer_of_one_session_is_no_buffer_in_another() {
    let site = Site::new();
    site.install("mix", "probe", "grants = [\"compute\"]\nconfig = { ask = \"mix-sessions\", node = true }");
    let mixed = site.run(&["diag", "--demo", "--test", "mix", "--devices", "6-7"]);
    mixed.expect(0, "Some(ErrorKind::Invalid) [0, 0, 0, 0] [0, 0, 0, 0]");
}

#[test]
fn nothing_that_another_user_plants_among_the_locks_keeps_a_test_out() {
    if !is_root() {
        return;
    }
    let site = site_with(&["open", "hold"]);
    let locks = site.path("locks");
    fs::create_dir(&locks).unwrap();
    fs::set_permissions(&locks, fs::Permissions::from_mode(0o1777)).unwrap();
    site.configure("[diagnostics]\nlocks = \"locks\"");
    // A killed daemon leaves its file, which any user can open and lock for reading.
    let daemon = serve(&site, &["--demo"]);
    let mut client = hold(&site, &daemon);
    drop(daemon);
    client.wait().unwrap();
    let left_over = fs::File::open(fs::read_dir(&locks).unwrap().next().unwrap().unwrap().path()).unwrap();
    left_over.lock().unwrap();

    let name = |middle: &str| locks.join(format!("accelmon-SIM-0007{middle}.lock"));
    symlink("nowhere", name("")).unwrap();
    symlink("../config.toml", name(".whole.link")).unwrap();
    Outcome::of(Command::new("mkfifo").arg(name(".whole.fifo"))).expect(0, "");
    let held = fs::File::create(name(".whole.held")).unwrap();
    held.set_permissions(fs::Permissions::from_mode(0o644)).unwrap();
    held.lock().unwrap();
    rustix::fs::fcntl_lock(&held, rustix::fs::FlockOperation::LockExclusive).unwrap();
    for planted in ["", ".whole.link", ".whole.fifo", ".whole.held"] {
        lchown(name(planted), Some(54321), Some(54321)).unwrap();
    }
    let _daemon = serve(&site, &["--demo"]);
    site.run(&OPEN).expect(0, "1 pass");
    site.run(&[&OPEN[..], &["--force"]].concat()).expect(0, "1 pass");
    lchown(name(".whole.held"), Some(0), None).unwrap();
    site.run(&OPEN).expect(3, "holds its lock");
}

#[test]
fn a_process_that_arrives_while_the_worker_starts_is_not_taken_for_it() {
    if fs::metadata("/proc/self/ns/pid").unwrap().ino() != 0xEFFF_FFFC {
        return skip("this container has process ids of its own");
    }
    let site = site_with(&["open"]);
    let daemon = serve(&site, &["--demo"]);
    eventually("the compiler to end", || children(daemon.pid()).is_empty());
    let client = site.command(&OPEN).stdout(Stdio::piped()).spawn().unwrap();
    let began = std::time::Instant::now();
    // Polling with pauses could miss the whole of the worker's start.
    let worker = loop {
        if let Some(&worker) = children(daemon.pid()).first() {
            break Pid::from_raw(worker as i32).unwrap();
        }
        assert!(began.elapsed().as_secs() < 60, "no worker was started");
    };
    kill_process(worker, Signal::STOP).unwrap();
    site.run(&["demo", "inject", "7", "busy"]).expect(0, "");
    kill_process(worker, Signal::CONT).ok();
    expect_end(client, "held by process 5000007");
}
