//! Starting, refusing to start, and stopping.

use accelmon_harness::{Site, eventually, nvml_stand_in};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

#[test]
fn config_errors_name_file_line_and_key() {
    let site = Site::new();
    for (text, error) in [
        ("\nhtpp = \"off\"", "bad.toml:2: htpp: unknown field `htpp`"),
        ("http = \"9477\"", "bad.toml:1: http: \"9477\" is neither"),
        ("[sampling]\r\n\r\nevery = \"soon\"", "bad.toml:3: sampling.every: "),
        ("[sampling]\nevery = \"0s\"", "bad.toml:2: sampling.every: the shortest period is 1ms"),
        ("[sampling]\nevery = 1s", "bad.toml:2: every: "),
        (
            "[[sampling.watch]]\nevery = \"1s\"\nfields = [\"powre\"]",
            "bad.toml:3: sampling.watch[0].fields[0]: \"powre\"",
        ),
        ("drivers = [\"intel\"]", "bad.toml:1: drivers[0]: unknown variant"),
    ] {
        site.write("bad.toml", text);
        site.run(&["serve", "--config", "bad.toml"]).expect(1, error);
    }
    site.run(&["serve", "--config", "missing.toml"]).expect(1, "cannot read missing.toml");
    site.run(&["serve", "--root", "nowhere"]).expect(1, "is not a folder");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let site = Site::new();
    let mut command = site.command(&["serve", "--plugins", "by-flag"]);
    command.env("ACCELMON_PLUGINS", "by-variable").env("ACCELMON_STATE", "state-by-variable").env("ACCELMON_DEMO", "1");
    let daemon = site.serve_with(command);
    let exists = ["by-flag", "by-variable", "state-by-variable", "control.sock"].map(|name| site.path(name).exists());
    assert_eq!(exists, [true, false, true, true]);
    assert!(!site.path("state/state.db").exists());
    assert_eq!(daemon.json("/api/v1/devices")[7]["simulated"], true);
}

#[test]
fn a_second_daemon_is_told_what_is_taken() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    site.run(&["serve", "--demo"])
        .expect(1, &format!("another accelmon (process {}) is using the state", daemon.pid()));
    site.run(&["serve", "--demo", "--state", "other", "--http", &daemon.address]).expect(1, "is already in use");
    site.run(&["serve", "--demo", "--state", "other"]).expect(1, "another accelmon is listening on");
    site.run(&["serve", "--demo", "--state", "other", "--socket", "config.toml"]).expect(1, "is not a socket");
    assert_eq!(site.run(&["devices"]).expect(0, "SIM-0007").stderr, "");
}

#[test]
fn sigterm_ends_it_cleanly_even_with_a_hung_library_and_a_busy_guest() {
    let site = Site::new();
    let library = nvml_stand_in(&site.path("nvml"));
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    site.install(
        "busy",
        "misbehaving-derivation",
        "[limits]\ncpu = \"1h\"\ntimeout = \"1h\"\n[config]\nact = \"loop\"",
    );
    let mut daemon = site.serve(&[]);
    site.write("nvml/hang-0", "");
    daemon.await_plugin("busy", "running");
    eventually("the hang", || daemon.latest(0, "up") == 0.0);
    assert_eq!(daemon.terminate().code(), Some(0));
    assert!(!site.path("control.sock").exists());
    for worker in fs::read_to_string(site.path("nvml/inits")).unwrap().lines() {
        // An orphan may linger as a zombie, which has no executable.
        eventually("the worker to end", || fs::read_link(format!("/proc/{worker}/exe")).is_err());
    }
}

#[test]
fn world_writable_folders_are_refused() {
    for folder in ["plugins", "state"] {
        let site = Site::new();
        fs::create_dir_all(site.path(folder)).unwrap();
        fs::set_permissions(site.path(folder), Permissions::from_mode(0o777)).unwrap();
        site.run(&["serve", "--demo"]).expect(1, &format!("{folder} is world-writable; run: chmod o-w"));
    }
}

#[test]
fn damaged_state_and_cache_are_replaced_and_a_newer_schema_is_left_alone() {
    let site = Site::new();
    site.serve(&["--demo"]).terminate();
    for compiled in fs::read_dir(site.path("state/cache")).unwrap() {
        let path = compiled.unwrap().path();
        fs::write(&path, &fs::read(&path).unwrap()[..1000]).unwrap();
    }
    for file in ["state/state.db-wal", "state/state.db-shm"] {
        fs::remove_file(site.path(file)).ok();
    }
    site.write("state/state.db", "not a database, but perhaps worth keeping");
    let mut daemon = site.serve(&["--demo"]);
    assert!(daemon.get("/metrics").contains("accel_up"));
    let aside = daemon.log().split_once("it is kept as ").unwrap().1.split_once(',').unwrap().0.to_owned();
    assert!(fs::read_to_string(&aside).unwrap().contains("worth keeping"));
    daemon.terminate();

    // Damage that leaves the header and the schema whole.
    for file in ["state/state.db-wal", "state/state.db-shm"] {
        fs::remove_file(site.path(file)).ok();
    }
    let mut damaged = fs::read(site.path("state/state.db")).unwrap();
    damaged[4096..].fill(0x55);
    site.write("state/state.db", &damaged);
    let mut daemon = site.serve(&["--demo"]);
    let second = daemon.log().split_once("it is kept as ").unwrap().1.split_once(',').unwrap().0.to_owned();
    assert_eq!(fs::read(second).unwrap(), damaged);
    assert!(fs::read_to_string(aside).unwrap().contains("worth keeping"));
    daemon.terminate();

    // Bytes 60 to 63 of an SQLite file are its user version.
    for file in ["state/state.db-wal", "state/state.db-shm"] {
        fs::remove_file(site.path(file)).ok();
    }
    let mut newer = fs::read(site.path("state/state.db")).unwrap();
    newer[63] = 99;
    site.write("state/state.db", &newer);
    site.run(&["serve", "--demo"]).expect(1, "schema version 99");
    assert_eq!(fs::read(site.path("state/state.db")).unwrap(), newer);
}

#[test]
fn a_node_without_devices_serves_and_says_why() {
    let site = Site::new();
    site.write("root/sys/class/.keep", "");
    site.configure("drivers = [\"amdgpu\", \"nvml\"]\n[nvml]\nlibrary = \"/nowhere/libnvidia-ml.so.1\"");
    let daemon = site.serve(&["--root", "root"]);
    assert!(daemon.log().contains("no devices were found") && daemon.get("/metrics").contains("accelmon_devices 0"));
    assert!(!daemon.get("/metrics").contains("accel_"));
    site.run(&["devices"]).expect(0, "No devices were found").expect(0, "nvml: ");
    site.run(&["doctor"]).expect(1, "modprobe amdgpu").expect(1, "/nowhere/libnvidia-ml.so.1");
    site.run(&["diag"]).expect(3, "Nothing was checked");
}

#[test]
fn other_users_may_read_but_not_act() {
    if !accelmon_harness::is_root() {
        return;
    }
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    let as_user = |gid, arguments: &[&str]| site.run_as(54321, gid, arguments);
    as_user(54321, &["devices"]).expect(0, "SIM-0007");
    as_user(54321, &["watch", "--count", "1"]).expect(0, "power");
    as_user(54321, &["watch", "--count", "1", "--every", "10ms"]).expect(1, "only root");
    as_user(54321, &["diag"]).expect(3, "only root, the daemon's user and its group may run diagnostics");
    as_user(54321, &["health", "ack", "1"]).expect(3, "only root");
    as_user(54321, &["demo", "inject", "0", "hot"]).expect(1, "only root");
    as_user(rustix::process::getegid().as_raw(), &["diag", "--test", "parameters"]).expect(0, "8 pass");
}

#[test]
fn files_work_as_people_save_them() {
    let site = Site::new();
    let config = "\u{feff}plugins = 'plugins' \r\namd_driver = 'AMDGPU '\r\ndrivers = ['Nvml']\r\nplugin_policy.grants = ['Compute']";
    site.write("config.toml", config);
    site.put(
        "half.toml",
        "\u{feff}plugin = ' Formula'\r\ngrants = ['COMPUTE']\r\n\r\n[config]\r\nhalf = 'memory_total / 2'",
    );
    site.run(&["watch", "--demo", "--count", "1", "--fields", "half", "--json"]).expect(0, "34359738368");
    site.write("config.toml", "drivers = ['nvidia']");
    site.run(&["devices", "--demo"]).expect(1, "expected one of amdgpu, nvml, ascend, rocm-smi");
}
