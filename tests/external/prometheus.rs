//! Real Prometheus and promtool.

use crate::servers::Server;
use accelmon_harness::{AmdTree, Outcome, Site, eventually, wait_for};
use std::fs::File;
use std::process::Command;

#[test]
fn prometheus_scrapes_hardware_and_a_plugin_dropped_in_meanwhile() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    let prometheus = Server::prometheus(&site, &accelmon_harness::free_address(), Some(&daemon.address));
    assert_eq!(wait_for("a scrape", || prometheus.query("sum(accel_power_watts)")), 410.0);
    assert_eq!(prometheus.query(r#"accel_temperature_celsius{device="1",sensor="junction"}"#), Some(51.0));
    assert_eq!(prometheus.query(r#"count(accel_info{model="Synthetic \"Test\" GPU"})"#), Some(2.0));

    site.install("constant", "misbehaving-derivation", "[config]\nvalue = 21");
    eventually("the derived field", || prometheus.query("sum(accel_constant)") == Some(42.0));
    assert_eq!(prometheus.query("min_over_time(up[5m])"), Some(1.0));
}

#[test]
fn promtool_finds_no_fault_with_any_driver() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    let library = accelmon_harness::nvml_stand_in(&site.path("nvml"));
    site.write("nvml/mig-0", "2");
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    let captures = accelmon_harness::path_or_skip("ACCELMON_CAPTURES");
    let captured = ["mi300x-vf-2gpu", "rx7800xt", "strixpoint"].map(|name| Some(captures.as_ref()?.join(name)));
    let mut flags = vec![vec!["--demo"], vec!["--root", "root"]];
    flags.extend(captured.iter().flatten().map(|root| vec!["--root", root.to_str().unwrap()]));
    for flags in flags {
        let daemon = site.serve(&flags);
        eventually("slow readings", || daemon.get("/metrics").contains("accel_energy_joules_total"));
        site.write("page", daemon.get("/metrics"));
        let page = File::open(site.path("page")).unwrap();
        let checked = Outcome::of(Command::new("promtool").args(["check", "metrics"]).stdin(page)).expect(0, "");
        assert_eq!(checked.stderr, "");
    }
}

#[test]
fn prometheus_scrapes_over_tls_with_a_token_and_sees_a_renewed_certificate() {
    let site = Site::new();
    let certify = || {
        let request =
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out node.pem -subj /CN=node";
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).args(["-addext", "subjectAltName=IP:127.0.0.1"]).current_dir(site.path(""));
        Outcome::of(&mut openssl).expect(0, "");
    };
    certify();
    site.write("token", "s3cret\n");
    site.configure("[http_security]\ncertificate = \"node.pem\"");
    site.run(&["serve", "--demo"]).expect(1, "both certificate and key");
    site.configure("[http_security]\ncertificate = \"node.pem\"\nkey = \"key.pem\"\ntoken_file = \"token\"");
    let daemon = site.serve(&["--demo"]);
    assert!(accelmon_harness::http_get(&format!("http://{}/healthz", daemon.address)).is_err());
    certify();
    let job = |name: &str, more: &str| {
        let target = format!("static_configs: [{{targets: ['{}']}}]", daemon.address);
        format!("{{job_name: {name}, scheme: https, tls_config: {{ca_file: node.pem}}, {target}, {more}}}")
    };
    let jobs = [job("with", "authorization: {credentials_file: token}"), job("without", "")].join(", ");
    let prometheus = Server::prometheus_with(&site, &accelmon_harness::free_address(), &jobs);
    assert_eq!(wait_for("a scrape", || prometheus.query("count(accel_up{job='with'})")), 8.0);
    assert_eq!(wait_for("a refusal", || prometheus.query("up{job='without'}")), 0.0);
}

#[test]
fn a_pushed_owner_ends_with_its_job() {
    let site = Site::new();
    let address = accelmon_harness::free_address();
    let prometheus = Server::prometheus(&site, &address, None);
    site.put("remote-write.toml", format!("every = \"1s\"\n[output]\nurl = \"http://{address}/api/v1/write\""));
    let _daemon = site.serve(&["--demo"]);
    let owned = || prometheus.query("count(accel_power_watts and on (instance, uuid) accel_owner_info{job_id='7'})");
    site.run(&["job", "start", "7", "--devices", "2-4"]).expect(0, "");
    eventually("the owner", || owned() == Some(3.0));
    site.run(&["job", "stop", "7"]).expect(0, "");
    eventually("its end", || owned().is_none());
}
