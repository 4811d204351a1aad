//! Real Prometheus and promtool.

use accelmon_harness::{AmdTree, Outcome, Site, eventually, http_get, wait_for};
use serde_json::Value;
use std::fs::File;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

struct Prometheus(Child, String);

impl Prometheus {
    fn scraping(site: &Site, target: &str) -> Self {
        let job = format!("{{job_name: accelmon, static_configs: [{{targets: ['{target}']}}]}}");
        site.write("prometheus.yml", format!("global: {{scrape_interval: 1s}}\nscrape_configs: [{job}]\n"));
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("prometheus");
        command.current_dir(site.path("")).stderr(Stdio::null());
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address", &address]);
        Self(command.spawn().expect("prometheus is installed"), address)
    }

    /// The value of a query that gives one series.
    fn query(&self, query: &str) -> Option<f64> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let (_, body) = http_get(&format!("http://{}/api/v1/query?query={escaped}", self.1)).ok()?;
        serde_json::from_str::<Value>(&body).ok()?["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn prometheus_scrapes_hardware_and_a_plugin_dropped_in_meanwhile() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    let prometheus = Prometheus::scraping(&site, &daemon.address);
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
    let captures = accelmon_harness::optional_path("ACCELMON_CAPTURES");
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
