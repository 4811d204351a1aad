//! The status page in real Chromium. Each test sets up a daemon, and a scene of `page/scenes.mjs` looks at its page.

use accelmon_harness::{AmdTree, Daemon, Site, free_address, repository, target_folder};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

/// Plays a scene. It waits while `on_cue` does what it asks for.
fn play(scene: &str, address: &str, mut on_cue: impl FnMut(&str)) {
    let modules = target_folder().join("tools/browser/node_modules");
    assert!(modules.exists(), "there is no {}; run scripts/install-browser-tools", modules.display());
    let mut node = Command::new("node");
    node.arg(repository().join("tests/external/page/browser.mjs")).args([scene, address]).env("NODE_PATH", modules);
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    for cue in BufReader::new(node.stdout.take().unwrap()).lines() {
        on_cue(&cue.unwrap());
        writeln!(node.stdin.as_ref().unwrap()).unwrap();
    }
    assert!(node.wait().unwrap().success(), "the scene {scene} failed");
}

fn look(scene: &str, daemon: &Daemon) {
    play(scene, &daemon.address, |cue| panic!("nothing is set up for {cue}"));
}

#[test]
fn shows_the_whole_node_and_hostile_names_as_text() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "5", "hot"]).expect(0, "");
    site.run(&["diag", "--test", "parameters"]).expect(2, "");
    let job = format!("<img src=x onerror=alert(1)>\u{202e}{}", "W".repeat(400));
    site.run(&["job", "start", &job, "--devices", "0-2,4"]).expect(0, "");
    site.put("<img src=x onerror=alert(2)>.wasm", "not wasm");
    site.put("jsonl.toml", "config.fields = [\"<script>alert(3)</script>\"]");
    site.put("formula.toml", "config.all_caps = { formula = \"sum(power_limit)\", unit = \"watts\" }");
    look("wholeNode", &daemon);
}

#[test]
fn shows_no_old_values_when_a_device_or_the_daemon_goes() {
    let site = Site::new();
    let address = free_address();
    let tree = AmdTree::create(&site.path("root"), 2);
    let serve = || site.serve(&["--root", "root", "--http", &address]);
    let mut daemon = serve();
    play("outages", &address, |cue| match cue {
        "hang" => kill_process(Pid::from_raw(daemon.pid() as i32).unwrap(), Signal::STOP).unwrap(),
        "resume" => kill_process(Pid::from_raw(daemon.pid() as i32).unwrap(), Signal::CONT).unwrap(),
        "stop" => assert!(daemon.terminate().success()),
        "start" => {
            tree.set(1, "hwmon/hwmon0/power1_average", 123_000_000);
            daemon = serve();
        }
        "unplug" => tree.unplug(1),
        _ => panic!("nothing is set up for {cue}"),
    });
}

#[test]
fn stays_cheap_with_64_devices_and_rests_while_hidden() {
    let site = Site::new();
    site.configure("[demo]\ndevices = 64");
    look("manyDevices", &site.serve(&["--demo"]));
}

#[test]
fn shows_partitions_within_their_card() {
    let site = Site::new();
    let library = accelmon_harness::nvml_stand_in(&site.path("nvml"));
    site.write("nvml/mig-0", "2");
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    look("partitions", &site.serve(&[]));
}

#[test]
fn says_why_there_are_no_devices() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 0);
    look("noDevices", &site.serve(&["--root", "root"]));
}

#[test]
fn works_under_a_prefix() {
    let site = Site::new();
    look("prefix", &site.serve(&["--demo"]));
}

#[test]
fn asks_for_the_token() {
    let site = Site::new();
    site.write("token", "the-token-of-this-test\n");
    site.configure("[http_security]\ntoken_file = \"token\"");
    look("token", &site.serve(&["--demo"]));
}
