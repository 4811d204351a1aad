//! Real servers, each started by its test on loopback.

use accelmon_harness::{Site, free_address, http_get};
use serde_json::Value;
use std::process::{Child, Command, Stdio};

/// Killed when dropped.
pub struct Server(pub Child, pub String);

impl Server {
    fn start(site: &Site, address: &str, program: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(site.path("")).stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {program}: {error}")), address.into())
    }

    /// It takes remote writes, and scrapes `target` if there is one. With `web.yml` in the site, it uses that.
    pub fn prometheus(site: &Site, address: &str, target: Option<&str>) -> Self {
        let job = target.map(|target| format!("{{job_name: accelmon, static_configs: [{{targets: ['{target}']}}]}}"));
        Self::prometheus_with(site, address, &job.unwrap_or_default())
    }

    pub fn prometheus_with(site: &Site, address: &str, jobs: &str) -> Self {
        site.write("prometheus.yml", format!("global: {{scrape_interval: 1s}}\nscrape_configs: [{jobs}]\n"));
        let mut flags =
            vec!["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.enable-remote-write-receiver"];
        if site.path("web.yml").exists() {
            flags.push("--web.config.file=web.yml");
        }
        Self::start(site, address, "prometheus", &[&flags[..], &["--web.listen-address", address]].concat())
    }

    pub fn influxdb(site: &Site) -> Self {
        let address = free_address();
        let folders = "[meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'";
        let config = format!(
            "reporting-enabled = false\nbind-address = '{}'\n{folders}\n[http]\nbind-address = '{address}'",
            free_address()
        );
        site.write("influxdb.conf", config);
        Self::start(site, &address, "influxd", &["-config", "influxdb.conf"])
    }

    pub fn alertmanager(site: &Site) -> Self {
        let address = free_address();
        site.write("alertmanager.yml", "route: {receiver: none}\nreceivers: [{name: none}]\n");
        let flags = [
            "--config.file=alertmanager.yml",
            "--storage.path=alerts",
            "--cluster.listen-address=",
            "--web.listen-address",
            &address,
        ];
        Self::start(site, &address, "prometheus-alertmanager", &flags)
    }

    /// `parameter` is escaped, and added to the path. `None` until the server answers.
    pub fn json(&self, path: &str, parameter: &str) -> Option<Value> {
        let escaped: String = parameter.bytes().map(|byte| format!("%{byte:02X}")).collect();
        serde_json::from_str(&http_get(&format!("http://{}{path}{escaped}", self.1)).ok()?.1).ok()
    }

    /// The value of a PromQL query that gives one series.
    pub fn query(&self, query: &str) -> Option<f64> {
        self.json("/api/v1/query?query=", query)?["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
