//! What an earlier release has saved or built works in this one. `tests/released` has each release's files.

use accelmon_harness::{AmdTree, Outcome, Receiver, Site, built_plugins_folder, eventually, repository};
use serde_json::Value;
use std::fs;
use std::io::Write;
use std::process::Command;

const LAST_KERNEL_LINE: &str = "3,3,1000,-;amdgpu 0000:22:00.0: amdgpu: GPU reset(1) failed\n";

/// What differs between the releases' archives.
struct Release {
    version: &'static str,
    /// The samples in its spool.
    spooled_samples: usize,
    /// One of its plugins, which fails the node.
    failing_check: &'static str,
}

#[test]
fn the_state_the_spool_and_the_plugins_of_0_2_0_open_whole() {
    open(&Release { version: "0.2.0", spooled_samples: 102, failing_check: "old-kernel-events" });
}

#[test]
fn the_state_the_spool_and_the_plugins_of_0_3_0_open_whole() {
    open(&Release { version: "0.3.0", spooled_samples: 21, failing_check: "old-ecc" });
}

fn open(release: &Release) {
    let site = Site::new();
    let archive = repository().join(format!("tests/released/{}.tar.gz", release.version));
    Outcome::of(Command::new("tar").arg("-xzf").arg(archive).arg("--no-same-owner").current_dir(site.path("")))
        .expect(0, "");
    let tree = AmdTree::create(&site.path("root"), 3);
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    site.write("root/proc/sys/kernel/random/boot_id", "first boot");
    // The release had read up to here.
    site.write("root/dev/kmsg", LAST_KERNEL_LINE);
    let receiver = Receiver::start();
    site.put("influx.toml", format!("every = \"1h\"\n[output]\nurl = \"{}/write\"", receiver.url));
    // The built-in has the same fields.
    site.put("rates.toml", "enabled = false");
    let daemon = site.serve(&["--root", "root"]);
    for plugin in ["old-thermal", release.failing_check, "old-rates", "old-csv"] {
        daemon.await_plugin(plugin, "running");
    }
    assert!(daemon.get("/metrics/old-csv").contains("5eed0002,power,220"));
    eventually("the spool", || receiver.accepted().matches("host=node1").count() == release.spooled_samples);

    eventually("every check", || daemon.json("/api/v1/health")["coverage"]["unchecked"] == Value::Array(Vec::new()));
    let health = daemon.json("/api/v1/health?closed=true");
    let describe =
        |incident: &Value| format!("{} {} {}", incident["check"], incident["device"], incident["acknowledged"]);
    let mut incidents: Vec<_> = health["incidents"].as_array().unwrap().iter().map(describe).collect();
    incidents.retain(|incident| !incident.contains("old-"));
    assert_eq!(incidents, ["\"kernel-events\" 0 true", "\"kernel-events\" 2 false", "\"ecc\" 1 false"]);
    site.run(&["health"]).expect(2, release.failing_check);
    assert_eq!(daemon.json("/api/v1/events").as_array().unwrap().len(), 3);
    site.run(&["job", "show", "finished"]).expect(0, "");
    site.run(&["job", "stop", "running"]).expect(0, "");
    assert_eq!(daemon.json("/api/v1/diag/runs/1")["verdict"], "pass");
}

/// Gives a daemon the past that [`open`] expects, kills it, and packs what it has left.
#[test]
#[ignore = "it is a step of a release, and writes to tests/released"]
fn pack_this_release() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 3);
    site.write("root/proc/sys/kernel/random/boot_id", "first boot");
    site.write("root/dev/kmsg", "");
    let receiver = Receiver::start();
    receiver.answer(&["503 Service Unavailable"]);
    let config = "config = { fields = [\"power\"], labels.host = \"node1\" }";
    site.put("influx.toml", format!("every = \"1s\"\n{config}\n[output]\nurl = \"{}/write\"", receiver.url));
    site.put("ecc.toml", "every = \"1s\"");
    let daemon = site.serve(&["--root", "root"]);
    let mut kernel_log = fs::File::options().append(true).open(site.path("root/dev/kmsg")).unwrap();
    let open_incidents = || daemon.json("/api/v1/health")["incidents"].as_array().unwrap().len();

    eventually("every check", || site.run(&["health"]).code == 0);
    site.run(&["diag", "--test", "parameters"]).expect(0, "3 pass");
    site.run(&["job", "start", "finished"]).expect(0, "");
    site.run(&["job", "start", "running"]).expect(0, "");
    writeln!(kernel_log, "3,1,1000,-;amdgpu 0000:20:00.0: amdgpu: GPU reset(1) failed").unwrap();
    eventually("the first incident", || open_incidents() == 1);
    site.run(&["health", "ack", "1"]).expect(0, "");
    writeln!(kernel_log, "3,2,1000,-;amdgpu 0000:22:00.0: amdgpu: GPU reset begin!").unwrap();
    write!(kernel_log, "{LAST_KERNEL_LINE}").unwrap();
    eventually("the second incident", || open_incidents() == 1);
    tree.set(1, "ras/umc_err_count", "ue: 1\nce: 2");
    eventually("the third incident", || open_incidents() == 2);
    eventually("a backlog", || daemon.plugin("influx")["delivery"]["backlog_batches"].as_u64() >= Some(6));
    site.run(&["job", "stop", "finished"]).expect(0, "");
    drop(daemon);

    fs::remove_dir_all(site.path("plugins")).unwrap();
    for name in ["thermal", "ecc", "rates", "csv"] {
        let wasm = fs::read(built_plugins_folder().join(format!("{name}.wasm"))).unwrap();
        site.write(&format!("plugins/old-{name}.wasm"), without_home_folder(wasm));
    }
    let version = site.run(&["--version"]).stdout.replace("accelmon", "");
    let archive = repository().join(format!("tests/released/{}.tar.gz", version.trim()));
    let mut tar = Command::new("tar");
    tar.current_dir(site.path("")).arg("-czf").arg(archive);
    Outcome::of(tar.args(["--exclude=cache", "--exclude=reserve", "state", "plugins"])).expect(0, "");
}

/// Panic messages name source files in the builder's home folder. This overwrites that with text of the same length.
fn without_home_folder(mut wasm: Vec<u8>) -> Vec<u8> {
    let home = std::env::var("HOME").unwrap() + "/";
    while let Some(start) = wasm.windows(home.len()).position(|bytes| bytes == home.as_bytes()) {
        wasm[start..start + home.len()].fill(b'x');
    }
    wasm
}
