//! Stated limits, each tried just past its value with memory capped, and clients that hog.

use accelmon_harness::{Daemon, Outcome, Site, eventually, guest};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

/// Tighter than the cap on every test's daemon, and on clients too.
const CAPPED: [&str; 2] = ["prlimit", "--data=512000000"];
const DEEP: usize = 15_000;

fn capped(site: &Site, arguments: &[&str]) -> Outcome {
    Outcome::of(&mut site.command_under(&CAPPED, arguments))
}

fn capped_daemon(site: &Site) -> Daemon {
    site.serve_with(site.command_under(&CAPPED, &["serve", "--demo"]))
}

/// A comment brings it to this length.
fn padded(toml: &str, bytes: usize) -> String {
    format!("{toml}\n#{}", "x".repeat(bytes - toml.len() - 2))
}

fn exchange(mut stream: impl Read + Write, request: &str) -> String {
    let mut answer = Vec::new();
    // The daemon may hang up before it has read everything.
    stream.write_all(request.as_bytes()).ok();
    stream.read_to_end(&mut answer).ok();
    String::from_utf8_lossy(&answer).into()
}

#[test]
fn the_config_and_its_files() {
    let site = Site::new();
    site.write("big-token", "x".repeat((1 << 20) + 1));
    for (config, cause) in [
        (padded("", (1 << 20) + 1), "larger than 1.0 MiB"),
        (format!("a = {}", "[".repeat(DEEP)), "config.toml:1"),
        (format!("{}a = 1", "a.".repeat(DEEP)), "config.toml:1"),
        ("demo.devices = 1025".into(), "from 1 to 1024"),
        ("sampling.every = \"999us\"".into(), "the shortest period is 1ms"),
        ("http = \"off\"\nstate = \"state\"\nhttp_security.token_file = \"big-token\"".into(), "larger than"),
    ] {
        site.write("config.toml", config);
        capped(&site, &["serve", "--demo"]).expect(1, cause);
    }
    site.write("config.toml", padded("demo.devices = 1024", 1 << 20));
    capped(&site, &["devices", "--demo"]).expect(0, "SIM-1023");
}

#[test]
fn plugins_and_their_sidecars() {
    let site = Site::new();
    let daemon = capped_daemon(&site);
    let formula = |text: String| format!("plugin = \"formula\"\n[config]\nlong = {text:?}");
    let many = (0..257).map(|number| format!("f{number} = \"power\"\n")).collect::<String>();
    let push = |key: &str| format!("plugin = \"jsonl\"\n[output]\n{key}");
    let headers = (0..17).map(|number| format!("headers.h{number} = \"x\"\n")).collect::<String>();
    for (name, sidecar, cause) in [
        ("large", padded("plugin = \"waste\"", (256 << 10) + 1), "256.0 KiB"),
        ("deep", format!("config.a = {}", "{a=".repeat(DEEP)), "deep.toml:1"),
        ("long-formula", formula(format!("{:1001}", "power") + "+1"), "1000"),
        ("deep-formula", formula("(".repeat(501) + "1" + &")".repeat(499)), "1000"),
        ("many-fields", format!("plugin = \"formula\"\n[config]\n{many}"), "256"),
        ("hasty", "plugin = \"waste\"\nevery = \"9ms\"".into(), "10ms"),
        ("greedy", "plugin = \"waste\"\nlimits.memory = \"1025MiB\"".into(), "plugin_policy"),
        ("patient", "plugin = \"waste\"\nlimits.timeout = \"3601s\"".into(), "plugin_policy"),
        ("hoarder", push("file = \"x\"\nspool = \"17GiB\""), "plugin_policy"),
        ("keeper", push("file = \"x\"\nkeep_files = 1001"), "1000"),
        ("heady", push(&format!("url = \"http://127.0.0.1:1\"\n{headers}")), "16"),
    ] {
        site.put(&format!("{name}.toml"), sidecar);
        let refusal = daemon.await_plugin(name, "rejected")["load_error"].to_string();
        assert!(refusal.contains(cause), "{name}: {refusal}");
    }
    site.put("heavy.wasm", [guest("probe"), vec![0; 64 << 20]].concat());
    assert!(daemon.await_plugin("heavy", "rejected")["load_error"].to_string().contains("64.0 MiB"));
    site.put(&format!("{}.toml", "n".repeat(65)), "");
    eventually("the long name", || daemon.get("/api/v1/plugins").contains("up to 64"));
    for number in 0..257 {
        site.put(&format!("copy{number}.toml"), "plugin = \"waste\"\nenabled = false");
    }
    eventually("the crowd", || daemon.get("/api/v1/doctor").contains("256 plugins"));
    assert!(daemon.get("/metrics").contains("accel_power_watts"));
}

#[test]
fn requests() {
    let site = Site::new();
    let daemon = capped_daemon(&site);
    let post = |body: &str| {
        let head = "POST /api/v1/diag HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length";
        exchange(
            UnixStream::connect(site.path("control.sock")).unwrap(),
            &format!("{head}: {}\r\n\r\n{body}", body.len()),
        )
    };
    assert!(post(&" ".repeat((64 << 10) + 1)).contains(" 413 "));
    assert!(post(&format!("{{\"tests\": {}", "[".repeat(DEEP))).contains("\"error\""));
    let long_head = format!("GET /healthz HTTP/1.0\r\nx: {}\r\n\r\n", "x".repeat(128 << 10));
    assert!(!exchange(TcpStream::connect(&daemon.address).unwrap(), &long_head).contains(" 200 "));

    capped(&site, &["job", "start", &"n".repeat(513)]).expect(1, "512 bytes");
    capped(&site, &["job", "start", "x", "--user", &"n".repeat(513)]).expect(1, "512 bytes");
    capped(&site, &["fields", "--devices", "0-4096"]).expect(2, "no device 4096");
    capped(&site, &["watch", "--every", "9ms"]).expect(1, "10ms");
    capped(&site, &["record", "--demo", "-o", "x.csv", "--rate", "1001"]).expect(1, "1000");
    let action = |keys: &str| format!("actions:\n- name: a\n  module: gst\n  {keys}\n");
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    for (config, cause) in [
        (padded(&action("count: 1"), (32 << 10) + 1), "32"),
        (action("count: 101"), "100"),
        (action("duration: 1500001"), "1500"),
        (action("matrix_size: 16385"), "16384"),
        ("[".repeat(17) + &"]".repeat(17), "16 deep"),
        ("- ".repeat(DEEP), "16 deep"),
        (format!("a0: &a0 x\n{doubling}"), "20000 values"),
    ] {
        site.write("rvs.conf", config);
        capped(&site, &["diag", "--test", "stress", "--devices", "7", "--test-config", "rvs.conf"]).expect(3, cause);
    }
    assert!(daemon.get("/metrics").contains("accel_power_watts"));
}

#[test]
fn clients_that_trickle_or_never_read_starve_nobody() {
    let site = Site::new();
    site.configure("[demo]\ndevices = 64");
    let daemon = capped_daemon(&site);
    let mut hogs: Vec<Box<dyn Write>> = Vec::new();
    for number in 0..300 {
        let request = match number % 3 {
            0 => "GET /metr".into(),
            1 => "POST /api/v1/jobs/start HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{"
                .into(),
            _ => "GET /metrics HTTP/1.1\r\n\r\n".repeat(100),
        };
        hogs.push(Box::new(TcpStream::connect(&daemon.address).unwrap()));
        hogs.push(Box::new(UnixStream::connect(site.path("control.sock")).unwrap()));
        for hog in hogs.iter_mut().rev().take(2) {
            hog.write_all(request.as_bytes()).ok();
        }
    }
    assert_eq!(daemon.get("/metrics").matches("\naccel_up").count(), 64);
    site.run(&["job", "start", "mine"]).expect(0, "");
}
