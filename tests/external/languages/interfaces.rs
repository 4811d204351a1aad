//! Each SDK reaches every interface of its worlds. Rust's is what the built-ins and `tests/guests` use.

use super::{build, project_from, try_out};
use accelmon_harness::{AmdTree, Receiver, Site, eventually};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

const KERNEL_LINE: &str = "mlx5_core 0000:99:00.0 eth0: Link down";

/// A site with a file, a command, an endpoint and an output for the guests in `guests/interfaces`.
fn site_for(bmc: &Receiver, output: &Receiver) -> Site {
    let site = Site::new();
    site.configure("hardware_writes = true\n[sampling]\nevery = \"100ms\"");
    AmdTree::create(&site.path("root"), 2);
    site.write("root/sys/site/rack", "Zürich 7");
    site.write("root/dev/kmsg", "");
    site.write("commands/shout", "#!/bin/sh\nexec tr a-z A-Z");
    fs::set_permissions(site.path("commands/shout"), fs::Permissions::from_mode(0o755)).unwrap();
    let diagnostic = format!(
        r#"
        grants = ["kernel-log", "compute", "counters", "clocks", "ascend"]
        read = ["/sys/site"]
        commands.shout = ["shout"]
        endpoints.bmc = {{ url = "{}", methods = ["POST"] }}"#,
        bmc.url
    );
    site.put("diagnostic.toml", diagnostic);
    site.put("sink.toml", format!("every = \"200ms\"\n[output]\nurl = \"{}\"", output.url));
    site
}

fn was_sent(receiver: &Receiver, path: &str, text: &str) -> bool {
    receiver
        .received()
        .iter()
        .any(|request| request.path == path && String::from_utf8_lossy(&request.body).contains(text))
}

fn reaches_every_interface(language: &str, guest_extension: &str) {
    let bmc = Receiver::start();
    let output = Receiver::start();
    let site = site_for(&bmc, &output);
    let mut daemon = site.serve(&["--root", "root"]);
    // The sink comes first, so that all that the diagnostic finds is news to it.
    for kind in ["sink", "derivation", "diagnostic"] {
        project_from(&site, kind, kind, language, &format!("interfaces/{kind}.{guest_extension}"));
        build(&site, kind, "plugins");
        daemon.await_plugin(kind, "running");
    }

    site.run(&["diag", "--test", "diagnostic", "--verbose"])
        .expect(1, "file rack Zürich 7; command QUIET; endpoint 204")
        .expect(1, "the odd one")
        .expect(1, "gap = 7");
    assert!(was_sent(&bmc, "/power", "on"));
    eventually("its line in the log", || daemon.log().contains(" open, 0 owners"));

    let mut kernel_log = File::options().append(true).open(site.path("root/dev/kmsg")).unwrap();
    writeln!(kernel_log, "3,1,1000,-;{KERNEL_LINE}").unwrap();
    eventually("the event", || was_sent(&output, "/news", &format!("event {KERNEL_LINE}\n")));
    eventually("the device's incident", || was_sent(&output, "/news", "incident the odd one\n"));
    eventually("the node's field", || was_sent(&output, "/samples", "node summed_power\n"));

    // At level 2 the diagnostic uses the hardware, which takes simulated devices.
    daemon.terminate();
    try_out(&site, "test", "plugins/diagnostic.wasm", &["--level", "2", "--devices", "0-2"])
        .expect(0, "counters the simulator; compute a simulation")
        .expect(0, "ascend the device is not an Ascend NPU");
}

#[test]
fn c() {
    reaches_every_interface("c", "c");
}

#[test]
fn cpp() {
    reaches_every_interface("cpp", "c");
}

#[test]
fn zig() {
    reaches_every_interface("zig", "zig");
}

#[test]
fn go() {
    reaches_every_interface("go", "go");
}

#[test]
fn python() {
    reaches_every_interface("python", "py");
}

#[test]
fn javascript() {
    reaches_every_interface("js", "js");
}

#[test]
fn typescript() {
    reaches_every_interface("ts", "js");
}
