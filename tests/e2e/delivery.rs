//! How the host delivers what sinks encode.

use accelmon_core::clock::WallClock;
use accelmon_harness::{AmdTree, Daemon, Receiver, Site, eventually, wait_for};
use serde_json::Value;
use std::fs;
use std::time::Duration;

pub const FAST: &str = "[sampling]\nevery = \"50ms\"";

pub fn push_power(site: &Site, name: &str, plugin: &str, output: &str) {
    site.put(
        &format!("{name}.toml"),
        format!("plugin = {plugin:?}\nevery = \"100ms\"\n[config]\nfields = [\"power\"]\n[output]\n{output}"),
    );
}

pub fn await_delivery(daemon: &Daemon, sink: &str, counter: &str, least: u64) -> Value {
    wait_for(&format!("{least} {counter}"), || {
        Some(daemon.plugin(sink)["delivery"].take()).filter(|sink| sink[counter].as_u64() >= Some(least))
    })
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// In whole microseconds, since JSON need not give back a number's last bit.
fn micros(time: &Value) -> i64 {
    (time.as_f64().unwrap() * 1e6).round() as i64
}

/// The first sample in each period of [`FAST`]. The start and some requests cause others, which no sink sends.
pub fn stored_times(daemon: &Daemon) -> Vec<i64> {
    let history = daemon.json("/api/v1/history?device=0&field=power");
    let mut times: Vec<_> = history["times"].as_array().unwrap().iter().map(micros).collect();
    let clock = WallClock::now();
    times.dedup_by_key(|time| clock.at_unix_micros(*time).next_tick(Duration::from_millis(50)));
    times
}

pub fn delivered_times(text: &str) -> Vec<i64> {
    json_lines(text)
        .iter()
        .filter(|line| line["device"] == 0 && line["type"] == "sample")
        .map(|line| micros(&line["time"]))
        .collect()
}

#[test]
fn every_sample_arrives_once_and_in_order_through_an_outage_reloads_and_restarts() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.configure(FAST);
    push_power(&site, "push", "jsonl", &format!("url = {:?}", receiver.url));
    let mut daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "sent_batches", 2);
    receiver.answer(&["503 Service Unavailable"]);
    await_delivery(&daemon, "push", "backlog_batches", 3);
    site.run(&["plugin", "list"]).expect(0, "last error: the receiver answered 503");
    push_power(&site, "push", "jsonl", &format!("url = \"{}/moved\"", receiver.url));
    eventually("the new URL", || receiver.received().iter().any(|request| request.path == "/moved"));
    let mut expected = stored_times(&daemon);
    daemon.terminate();

    // After a kill, all that had been spooled is still there.
    let daemon = site.serve(&["--demo"]);
    expected.extend(stored_times(&daemon));
    let waiting = await_delivery(&daemon, "push", "backlog_batches", 1)["backlog_batches"].as_u64().unwrap();
    await_delivery(&daemon, "push", "backlog_batches", waiting + 2);
    drop(daemon);
    receiver.answer(&["200 OK"]);
    let daemon = site.serve(&["--demo"]);
    expected.extend(stored_times(&daemon));
    eventually("the last sample", || delivered_times(&receiver.accepted()).contains(expected.last().unwrap()));
    let delivered = delivered_times(&receiver.accepted());
    assert!(expected.iter().all(|time| delivered.contains(time)) && delivered.is_sorted_by(|a, b| a < b));
    assert_eq!(daemon.plugin("push")["delivery"]["dropped_samples"], 0);
    assert!(daemon.get("/metrics").contains("accelmon_sink_dropped_samples_total{plugin=\"push\"} 0\n"));
}

#[test]
fn refusals_are_retried_or_final_as_the_protocol_says_and_redirects_are_not_followed() {
    let site = Site::new();
    let receiver = Receiver::start();
    let elsewhere = Receiver::start();
    let redirect = format!("307 Temporary Redirect\r\nlocation: {}", elsewhere.url);
    receiver.answer(&["400 Bad Request", "429 Too Many Requests\r\nretry-after: 3", &redirect, "200 OK"]);
    push_power(&site, "push", "remote-write", &format!("url = {:?}\nheaders.X-Scope-OrgID = \"lab\"", receiver.url));
    let daemon = site.serve(&["--demo"]);
    let status = await_delivery(&daemon, "push", "sent_batches", 1);
    assert!(status["dropped_batches"] == 1 && status["failed_attempts"] == 3, "{status}");
    assert!(status["last_error"].as_str().unwrap().contains("redirects are not followed"));
    let requests = receiver.received();
    assert!(
        requests[0].body != requests[1].body
            && requests[1].body == requests[2].body
            && requests[2].body == requests[3].body
    );
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(3), "a busy machine only makes the pause longer");
    assert_eq!((&*requests[0].headers["content-encoding"], &*requests[0].headers["x-scope-orgid"]), ("snappy", "lab"));
    assert!(elsewhere.received().is_empty());
    assert_eq!(daemon.request("/metrics/push").0, 404);
}

#[test]
fn a_hung_receiver_fills_only_its_own_spool() {
    let site = Site::new();
    let hung = Receiver::start();
    let healthy = Receiver::start();
    site.configure(FAST);
    hung.answer(&["hang"]);
    push_power(&site, "hung", "jsonl", &format!("url = {:?}\nspool = \"16KiB\"\ntimeout = \"2s\"", hung.url));
    push_power(&site, "healthy", "jsonl", &format!("url = {:?}", healthy.url));
    let daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "hung", "failed_attempts", 1);
    let status = await_delivery(&daemon, "hung", "dropped_batches", 5);
    assert!(status["backlog_bytes"].as_u64() <= Some(16 << 10) || status["backlog_batches"] == 1, "{status}");
    assert!(status["dropped_samples"].as_u64() > Some(0) && status["last_error"].as_str().unwrap().contains("timeout"));
    let stored = stored_times(&daemon);
    eventually("the other sink", || delivered_times(&healthy.accepted()).starts_with(&stored));
    site.run(&["doctor"]).expect(1, "hung is failing");
}

#[test]
fn credentials_reach_the_receiver_and_nothing_else() {
    let site = Site::new();
    let bearer = Receiver::start();
    let basic = Receiver::start();
    site.write("credentials/token", "\u{feff}s3cret-token\r\n");
    site.write("credentials/password", "s3cret-password\n");
    site.write("outside", "not a credential");
    std::os::unix::fs::symlink("../outside", site.path("credentials/link")).unwrap();
    bearer.answer(&["400 Bad Request"]);
    push_power(
        &site,
        "bearer",
        "influx",
        &format!("url = \"{}/s3cret-path?p=s3cret\"\nbearer_token_file = \"token\"", bearer.url),
    );
    push_power(
        &site,
        "basic",
        "influx",
        &format!("url = {:?}\nusername = \"me\"\npassword_file = \"password\"", basic.url),
    );
    let with_url = |more: &str| format!("url = {:?}\n{more}", basic.url);
    let refused = [
        (with_url("bearer_token_file = \"../outside\""), "must lie in"),
        (with_url(&format!("bearer_token_file = {:?}", site.path("outside"))), "must lie in"),
        (with_url("bearer_token_file = \"link\""), "links out of"),
        (with_url("headers.Authorization = \"s3cret\""), "only the host may set"),
        (with_url("file = \"both\""), "either url or file"),
        (format!("url = {:?}", basic.url.replace("//", "//me:s3cret@")), "not in the URL"),
        ("file = \"../state.db\"".into(), "must lie in"),
    ];
    for (number, (output, _)) in (0..).zip(&refused) {
        push_power(&site, &format!("refused{number}"), "csv", output);
    }
    site.put("otlp.toml", "");
    let daemon = site.serve(&["--demo", "--log", "debug"]);
    for (number, (_, cause)) in refused.iter().enumerate() {
        let plugin = daemon.await_plugin(&format!("refused{number}"), "rejected");
        assert!(plugin["load_error"].as_str().unwrap().contains(cause), "{plugin}");
    }
    assert_eq!(daemon.await_plugin("otlp", "rejected")["load_error"], "it needs an [output] in otlp.toml");
    await_delivery(&daemon, "basic", "sent_batches", 1);
    assert_eq!(basic.received()[0].headers["authorization"], "Basic bWU6czNjcmV0LXBhc3N3b3Jk");
    assert!(
        await_delivery(&daemon, "bearer", "failed_attempts", 1)["last_error"]
            .as_str()
            .unwrap()
            .ends_with("spool/bearer/last-reply")
    );
    assert_eq!(bearer.received()[0].headers["authorization"], "Bearer s3cret-token");
    let shown =
        [daemon.log(), daemon.get("/api/v1/plugins"), daemon.get("/api/v1/doctor"), daemon.get("/metrics")].concat();
    assert!(!shown.contains("s3cret"));
    site.write("credentials/token", "rotated");
    eventually("the new token", || bearer.received().last().unwrap().headers["authorization"] == "Bearer rotated");
}

#[test]
fn files_rotate_and_each_has_its_header() {
    let site = Site::new();
    site.configure(FAST);
    AmdTree::create(&site.path("root"), 1);
    push_power(&site, "files", "csv", "file = \"gpu/power.csv\"\nrotate_at = \"300B\"\nkeep_files = 2");
    let mut daemon = site.serve(&["--root", "root"]);
    // After a slow start the first batch alone has many samples, so batches are counted.
    await_delivery(&daemon, "files", "sent_batches", 20);
    daemon.terminate();
    assert_eq!(fs::read_dir(site.path("state/output/gpu")).unwrap().count(), 3);
    for name in ["power.csv", "power.csv.1", "power.csv.2"] {
        let text = fs::read_to_string(site.path("state/output/gpu").join(name)).unwrap();
        let rows = text.strip_prefix("time,device,uuid,field,value,unit\n").unwrap();
        assert!(!rows.is_empty() && rows.lines().all(|row| row.ends_with(",0,5eed0000,power,200.0,watts")), "{text}");
    }
}

#[test]
fn a_webhook_hears_of_incidents_and_jobs_once_even_across_a_restart() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.put("webhook.toml", format!("every = \"1h\"\n[output]\nurl = {:?}", receiver.url));
    site.put("presence.toml", "[config]\nunresponsive_seconds = 0\nlasting_seconds = 1000");
    let daemon = site.serve(&["--demo"]);
    site.run(&["demo", "inject", "3", "hung"]).expect(0, "");
    site.run(&["job", "run", "--name", "train", "--devices", "0", "--", "true"]).expect(0, "");
    eventually("the incident", || daemon.json("/api/v1/health")["verdict"] == "fail");
    drop(daemon);

    site.configure("[health]\nclear_after = \"0s\"");
    site.put("webhook.toml", format!("every = \"100ms\"\n[output]\nurl = {:?}", receiver.url));
    let heard = || {
        let bodies =
            receiver.received().into_iter().map(|request| serde_json::from_slice::<Value>(&request.body).unwrap());
        let notices = bodies.flat_map(|body| body["notifications"].as_array().unwrap().clone());
        let mut heard: Vec<_> = notices
            .map(|notice| format!("{} {} {}", notice["type"], notice["uuid"], notice["report"]["id"]).replace('"', ""))
            .collect();
        heard.sort();
        heard
    };
    let mut daemon = site.serve(&["--demo"]);
    eventually("the news", || heard().len() >= 3);
    daemon.terminate();
    site.serve(&["--demo"]).terminate();
    assert_eq!(heard(), ["incident_closed SIM-0003 null", "incident_opened SIM-0003 null", "job null train"]);
}

#[test]
fn an_idle_sink_starts_at_its_first_scrape_and_scrapes_can_be_gzipped() {
    use std::io::{Read, Write};
    let site = Site::new();
    site.put("prometheus.toml", "[config]\nfields = [\"power\"]\nlabels.rack = \"a\\\"7\"");
    site.put("clash.toml", "plugin = \"prometheus\"\n[config]\nlabels.sensor = \"x\"");
    let daemon = site.serve(&["--demo"]);
    assert_eq!([daemon.plugin("jsonl")["state"].take(), daemon.plugin("otlp")["state"].take()], ["idle", "available"]);
    assert!(json_lines(&daemon.get("/metrics/jsonl")).iter().any(|line| line["value"] == "auto"));
    assert_eq!((daemon.plugin("jsonl")["state"].take(), daemon.request("/metrics/otlp").0), ("running".into(), 404));
    let page = daemon.get("/metrics");
    assert!(
        page.contains("accel_power_watts{device=\"0\",uuid=\"SIM-0000\",rack=\"a\\\"7\"}") && !page.contains("celsius")
    );
    assert!(daemon.plugin("clash")["load_error"].as_str().unwrap().contains("sensor is already a label"));

    let mut stream = std::net::TcpStream::connect(&daemon.address).unwrap();
    let mut answer = Vec::new();
    stream
        .write_all(b"GET /metrics HTTP/1.0\r\naccept-encoding: gzip\r\n\r\n")
        .and_then(|()| stream.read_to_end(&mut answer))
        .unwrap();
    assert!(answer.windows(6).any(|bytes| bytes == b"\r\n\r\n\x1f\x8b") && answer.len() < page.len());
}

#[test]
fn a_report_that_could_not_be_spooled_outlasts_a_kill_and_batches_return_to_the_disk() {
    let site = Site::new();
    let receiver = Receiver::start();
    receiver.answer(&["503 Service Unavailable"]);
    site.configure(FAST);
    push_power(&site, "push", "jsonl", &format!("url = {:?}", receiver.url));
    drop(site.serve(&["--demo"]));
    // A file in the folder's place fails every write there, while the state file still takes them.
    fs::remove_dir_all(site.path("state/spool")).ok();
    site.write("state/spool", "");
    let daemon = site.serve(&["--demo"]);
    let waiting = |daemon: &Daemon, least| {
        await_delivery(daemon, "push", "backlog_batches", least)["backlog_batches"].as_u64().unwrap()
    };
    site.run(&["job", "run", "--name", "unspooled", "--", "true"]).expect(0, "");
    waiting(&daemon, waiting(&daemon, 1) + 3);
    drop(daemon);

    let daemon = site.serve(&["--demo"]);
    let in_memory = waiting(&daemon, 5);
    fs::remove_file(site.path("state/spool")).unwrap();
    waiting(&daemon, waiting(&daemon, 1) + 2);
    drop(daemon);
    assert!(fs::read_dir(site.path("state/spool/push")).unwrap().count() as u64 > in_memory);
    receiver.answer(&["200 OK"]);
    let _daemon = site.serve(&["--demo"]);
    eventually("the report", || receiver.accepted().contains("\"unspooled\""));
}

#[test]
fn a_sink_follows_the_configured_periods_and_no_other_watch() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.configure("[[sampling.watch]]\nfields = [\"power\"]\nevery = \"200ms\"");
    let fields = "[config]\nfields = [\"power\", \"utilization\"]";
    site.put("jsonl.toml", format!("every = \"100ms\"\n{fields}\n[output]\nurl = {:?}", receiver.url));
    let _daemon = site.serve(&["--demo"]);
    site.run(&["watch", "--fields", "power,utilization", "--every", "20ms", "--count", "150"]).expect(0, "");
    let lines = json_lines(&receiver.accepted());
    for (field, period) in [("power", 0.2), ("utilization", 1.0)] {
        let samples = lines.iter().filter(|line| line["device"] == 0 && line["field"] == field);
        let times: Vec<_> = samples.map(|line| line["time"].as_f64().unwrap()).collect();
        let periods = (times.last().unwrap() - times[0]) / period;
        assert!((periods / 2.0..periods + 2.0).contains(&(times.len() as f64)), "{field}: {times:?}");
    }
}

#[test]
fn a_derived_field_that_comes_later_is_kept_for_a_sink() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.configure(&format!("{FAST}\nhistory = \"0s\""));
    site.put(
        "jsonl.toml",
        format!("every = \"1h\"\n[config]\nfields = [\"constant?\"]\n[output]\nurl = {:?}", receiver.url),
    );
    let mut daemon = site.serve(&["--demo"]);
    daemon.await_plugin("jsonl", "running");
    site.install("late", "misbehaving-derivation", "");
    eventually("ten values", || daemon.plugin("late")["calls"].as_u64() >= Some(10));
    daemon.terminate();
    assert!(delivered_times(&receiver.accepted()).len() >= 5);
}
