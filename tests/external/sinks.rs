//! Each built-in sink against the real server or the official decoder of its format.

use crate::servers::Server;
use accelmon_core::clock::WallClock;
use accelmon_harness::{
    AmdTree, Daemon, Outcome, Receiver, Site, eventually, free_address, rdc_python, repository, wait_for,
};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use std::time::Duration;

const HOSTILE_MODEL: &str = "=a \"b\", c\\";

fn amd_site() -> Site {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 2);
    tree.set(1, "product_name", HOSTILE_MODEL);
    tree.set(1, "power_dpm_force_performance_level", "=1+\"2\",3");
    site.configure("[sampling]\nevery = \"200ms\"");
    site
}

/// The first sample in each period, which is the one that sinks send.
fn stored_millis(daemon: &Daemon) -> Vec<i64> {
    let history = daemon.json("/api/v1/history?device=1&field=power");
    let mut times: Vec<_> = history["times"].as_array().unwrap().iter().filter_map(Value::as_f64).collect();
    let clock = WallClock::now();
    times.dedup_by_key(|time| clock.at_unix_seconds(*time).next_tick(Duration::from_millis(200)));
    times.iter().map(|time| ((time * 1e6).round() / 1e3) as i64).collect()
}

fn await_delivery(daemon: &Daemon, sink: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("sink {sink}"), || Some(daemon.plugin(sink)["delivery"].take()).filter(&holds))
}

fn decode(site: &Site, format: &str, file: &str) -> Value {
    let script = repository().join("tests/external/decode.py");
    Outcome::of(rdc_python().arg(script).arg(format).arg(site.path(file))).expect(0, "").json()
}

#[test]
fn prometheus_holds_every_sample_after_an_outage_and_a_restart() {
    let site = amd_site();
    let address = free_address();
    site.put(
        "remote-write.toml",
        format!("every = \"1s\"\n[config]\nlabels.site = \"lab\"\n[output]\nurl = \"http://{address}/api/v1/write\""),
    );
    let mut daemon = site.serve(&["--root", "root"]);
    await_delivery(&daemon, "remote-write", |sink| sink["backlog_batches"].as_u64() >= Some(2));
    let mut expected = stored_millis(&daemon);
    daemon.terminate();
    let prometheus = Server::prometheus(&site, &address, None);
    let daemon = site.serve(&["--root", "root"]);
    expected.extend(stored_millis(&daemon));
    eventually("every sample", || {
        let answer = prometheus
            .json("/api/v1/query?query=", "accel_power_watts{device='1',job='accelmon',site='lab',instance!=''}[1h]");
        let samples =
            answer.and_then(|answer| answer["data"]["result"][0]["values"].as_array().cloned()).unwrap_or_default();
        let held: Vec<_> = samples
            .iter()
            .filter(|sample| sample[1] == "210")
            .map(|sample| (sample[0].as_f64().unwrap() * 1e3).round() as i64)
            .collect();
        expected.iter().all(|time| held.contains(time))
    });
    assert_eq!(daemon.plugin("remote-write")["delivery"]["dropped_batches"], 0);
    assert_eq!(prometheus.query(&format!("accel_info{{model={HOSTILE_MODEL:?}}}")), Some(1.0));
    eventually("the same series as a scrape", || {
        // Derived fields go on appearing for some seconds.
        let scraped = daemon.get("/metrics").lines().filter(|line| line.starts_with("accel_")).count();
        prometheus.query("count({__name__=~'accel_.*'})") == Some(scraped as f64)
    });
}

#[test]
fn prometheus_stops_showing_a_lost_devices_readings_and_a_former_text() {
    let site = Site::new();
    let address = free_address();
    let tree = AmdTree::create(&site.path("root"), 2);
    site.configure("[sampling]\nevery = \"200ms\"");
    site.put("formula.toml", "config.node_power = \"sum(power)\"");
    site.put("remote-write.toml", format!("every = \"1s\"\n[output]\nurl = \"http://{address}/api/v1/write\""));
    let prometheus = Server::prometheus(&site, &address, None);
    let daemon = site.serve(&["--root", "root"]);
    let await_count = |series: &str, count: f64| {
        eventually(series, || prometheus.query(&format!("count({series}) or vector(0)")) == Some(count));
    };
    await_count("accel_power_watts", 2.0);
    await_count("accel_performance_level_info{device='0',value='auto'}", 1.0);
    await_count("accel_node_power{device=''} == 410", 1.0);

    tree.set(0, "power_dpm_force_performance_level", "high");
    tree.unplug(1);
    await_count("accel_power_watts{device='1'}", 0.0);
    await_count("accel_power_watts{device='0'}", 1.0);
    await_count("accel_performance_level_info{device='0',value='high'}", 1.0);
    await_count("accel_performance_level_info{device='0',value='auto'}", 0.0);

    await_count("accel_node_power", 0.0);

    tree.plug(1);
    await_count("accel_power_watts", 2.0);
    await_count("accel_node_power{device=''} == 410", 1.0);
    assert_eq!(daemon.plugin("remote-write")["delivery"]["dropped_batches"], 0);
}

#[test]
fn a_private_authority_is_trusted_only_where_it_is_named() {
    let site = amd_site();
    let address = free_address();
    Outcome::of(Command::new(repository().join("tests/external/rdc/make-certificates")).arg(site.path("credentials")))
        .expect(0, "");
    let files = "cert_file: credentials/server/certs/rdc_server_cert.pem, key_file: credentials/server/private/rdc_server_cert.key";
    site.write("web.yml", format!("tls_server_config: {{{files}}}"));
    let _prometheus = Server::prometheus(&site, &address, None);
    let output = format!(
        "every = \"1s\"\n[output]\nurl = \"https://{}/api/v1/write\"",
        address.replace("127.0.0.1", "localhost")
    );
    site.put("remote-write.toml", format!("{output}\nca_file = \"client/certs/rdc_cacert.pem\""));
    site.put("untrusting.toml", format!("plugin = \"remote-write\"\n{output}"));
    let daemon = site.serve(&["--root", "root"]);
    await_delivery(&daemon, "remote-write", |sink| sink["sent_batches"].as_u64() > Some(0));
    let refused = await_delivery(&daemon, "untrusting", |sink| {
        sink["last_error"].as_str().is_some_and(|error| error.contains("certificate"))
    });
    assert!(refused["sent_batches"] == 0 && refused["dropped_batches"] == 0);
}

#[test]
fn influxdb_gives_the_points_back() {
    let site = amd_site();
    let influxdb = Server::influxdb(&site);
    site.put("influx.toml", format!("every = \"500ms\"\n[output]\nurl = \"http://{}/write?db=gpus\"", influxdb.1));
    let daemon = site.serve(&["--root", "root"]);
    let expected = stored_millis(&daemon);
    wait_for("the database", || influxdb.json("/query?q=", "CREATE DATABASE gpus"));
    let select = |query: &str| {
        influxdb
            .json("/query?db=gpus&epoch=ms&q=", query)
            .map(|answer| answer["results"][0]["series"][0]["values"].clone())
    };
    eventually("every point", || {
        let points = select("SELECT power FROM accel WHERE device = '1' AND host != ''")
            .and_then(|points| points.as_array().cloned());
        points.is_some_and(|points| expected.iter().all(|&time| points.contains(&json!([time, 210]))))
    });
    let texts = select("SELECT performance_level, model FROM accel WHERE device = '1' LIMIT 1").unwrap();
    assert_eq!((&texts[0][1], &texts[0][2]), (&json!("=1+\"2\",3"), &json!(HOSTILE_MODEL.replace('\\', "/"))));
}

#[test]
fn alertmanager_fires_and_resolves() {
    let site = Site::new();
    site.configure("[health]\nclear_after = \"0s\"");
    let alertmanager = Server::alertmanager(&site);
    site.put(
        "webhook.toml",
        format!(
            "every = \"200ms\"\n[config]\nformat = \"alertmanager\"\n[output]\nurl = \"http://{}\"",
            alertmanager.1
        ),
    );
    let _daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "5", "lost"]).expect(0, "");
    let alert = wait_for("the alert", || alertmanager.json("/api/v2/alerts", "")?.get(0).cloned());
    assert_eq!(
        ["check", "severity", "uuid"].map(|label| &alert["labels"][label]),
        ["presence", "critical", "SIM-0005"]
    );
    assert!(alert["annotations"]["description"].as_str().unwrap().contains("reboot"));
    site.run(&["demo", "inject", "5", "clear"]).expect(0, "");
    // A lost device's incident stays until it is acknowledged.
    eventually("the alert to end", || {
        site.run(&["health", "ack", "1"]);
        alertmanager.json("/api/v2/alerts", "") == Some(json!([]))
    });
}

#[test]
fn otlp_decodes_with_the_official_definitions() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.put("otlp.toml", format!("every = \"500ms\"\n[output]\nurl = \"{}/v1/metrics\"", receiver.url));
    let _daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "7", "ecc"]).expect(0, "");
    let items = |signal: &str| {
        let request = wait_for(signal, || {
            receiver.received().into_iter().find(|request| request.path == format!("/v1/{signal}"))
        });
        site.write(signal, request.body);
        decode(&site, signal, signal).as_array().unwrap().clone()
    };
    let points = items("metrics");
    let point = |name: &str| points.iter().find(|point| point["name"] == name && point["hw.id"] == "SIM-0007").unwrap();
    let summary =
        |name| ["unit", "instrument", "value"].map(|key| point(name)[key].to_string()).join(" ").replace('"', "");
    assert_eq!(summary("hw.power"), "W gauge 62.0");
    assert_eq!(summary("hw.gpu.utilization"), "1 gauge 0.0");
    assert_eq!(summary("hw.gpu.memory.limit"), "By updown 68719476736.0");
    assert_eq!(summary("accel.pcie_replays"), "1 counter 0.0");
    assert_eq!(
        [&point("hw.errors")["error.type"], &point("hw.status")["hw.state"], &point("hw.energy")["service.name"]],
        ["corrected", "ok", "accelmon"]
    );
    let record = &items("logs")[0];
    assert_eq!([&record["severity"], &record["hw.id"], &record["accel.event.kind"]], ["ERROR", "SIM-0007", "ras"]);
}

#[test]
fn standard_parsers_read_the_files_and_text_stays_text() {
    let site = amd_site();
    ["csv", "jsonl"]
        .iter()
        .for_each(|sink| site.put(&format!("{sink}.toml"), format!("[output]\nfile = \"out.{sink}\"")));
    site.serve(&["--root", "root"]).terminate();
    for (format, expected) in [("csv", "'=1+\"2\",3"), ("jsonl", "=1+\"2\",3")] {
        let rows = decode(&site, format, &format!("state/output/out.{format}"));
        let is_it = |row: &&Value| row["uuid"] == "5eed0001" && row["field"] == "performance_level";
        assert_eq!(rows.as_array().unwrap().iter().find(is_it).unwrap()["value"], expected);
    }
}

#[test]
fn perfetto_decodes_a_recording_whose_times_are_on_the_boot_clock() {
    let site = amd_site();
    let uptime = || fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse::<f64>().unwrap();
    fs::remove_file(site.path("root/sys/class/drm/card1/device/hwmon/hwmon0/temp1_input")).unwrap();
    let before = uptime();
    let summary = site.run(&["record", "--root", "root", "-o", "out.pftrace", "--duration", "1s", "--json"]).json();
    let after = uptime() + 0.01;
    let trace = decode(&site, "pftrace", "out.pftrace");
    for (track, unit, value) in [
        ("GPU Busy [0] (S)", "%", 50.0),
        ("GPU Temperature [0] (S)", "deg C", 40.0),
        ("GPU Temperature [1] (S)", "deg C", 51.0),
        ("GPU Power [1] (S)", "watts", 210.0),
        ("GPU Memory Usage [0] (S)", "megabytes", 1073.741824),
    ] {
        let track = &trace["tracks"][track];
        let is_right = |sample: &Value| (sample[1].as_f64().unwrap() - value).abs() < 1e-9;
        assert!(track["unit"] == unit && track["samples"].as_array().unwrap().iter().all(is_right), "{track}");
        assert!((before..after).contains(&track["samples"][0][0].as_f64().unwrap()));
    }
    let samples: usize =
        trace["tracks"].as_object().unwrap().values().map(|track| track["samples"].as_array().unwrap().len()).sum();
    assert_eq!(
        (&summary["samples"], &trace["clocks"]),
        (&samples.into(), &json!(["REALTIME", "MONOTONIC", "BOOTTIME"]))
    );
}
