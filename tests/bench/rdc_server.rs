//! An RDC server to measure: ours, or an rdcd that sees the same tree as its /sys.

use crate::measure::{cpu_during, milliseconds};
use crate::node::Node;
use accelmon_harness::{Daemon, Outcome, Site, free_address, rdc_python, repository};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Those of RDC's exporter, and all that rdcd 6.1.2 can read from files.
pub const SIX_FIELDS: &str = "100 201 300 500 501 502";
pub const FOURTEEN_FIELDS: &str = "1 2 100 101 200 201 300 400 401 500 501 502 600 601";
/// rdcd also takes a lock in /run, and its library mutexes in /dev/shm, so it gets its own of those.
const MOUNTS: &str =
    r#"mount --bind "$0/sys" /sys; for own in /run /dev/shm; do mount -t tmpfs own $own; done; exec "$@""#;

pub struct Server {
    pub pid: u32,
    pub address: String,
    /// Until rdcd listened, less the time that making its mounts takes.
    pub start_milliseconds: f64,
    _ours: Option<(Daemon, Site)>,
    rdcd: Option<Child>,
}

impl Server {
    pub fn ours(node: &Node) -> Self {
        let site = Site::new();
        let daemon = node.serve(&site, &["--unauth", "--port", "0"]);
        let pid = daemon.pid();
        let address = daemon.rdc_address();
        Self { pid, address, start_milliseconds: 0.0, _ours: Some((daemon, site)), rdcd: None }
    }

    pub fn rdcd(node: &Node) -> Option<Self> {
        let program = node.rdcd.as_ref()?;
        let address = free_address().parse::<std::net::SocketAddr>().unwrap();
        let mounted = || {
            let mut command = Command::new("unshare");
            command.args(["--mount", "sh", "-ec", MOUNTS]).arg(&node.tree).stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        let mounting = milliseconds(|| _ = mounted().arg("true").status());
        let mut rdcd = None;
        let starting = milliseconds(|| {
            let flags = ["-u", "-a", "127.0.0.1", "-p", &address.port().to_string()];
            let child = rdcd.insert(mounted().arg(program).args(flags).spawn().unwrap());
            while TcpStream::connect(address).is_err() {
                assert!(child.try_wait().unwrap().is_none(), "rdcd has ended; it needs root, and KFD's topology");
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let pid = rdcd.as_ref()?.id();
        Some(Self { pid, address: address.to_string(), start_milliseconds: starting - mounting, _ours: None, rdcd })
    }

    /// In microseconds of the server's CPU.
    pub fn cost_per_call(&self, action: &str, calls: u32) -> f64 {
        cpu_during(self.pid, || _ = self.ask(&format!("{action} {calls}"))).0.as_secs_f64() * 1e6 / f64::from(calls)
    }

    /// Runs an action of `rdc_load.py`, and returns the figure that it prints.
    pub fn ask(&self, action: &str) -> Option<f64> {
        let mut python = rdc_python();
        python.arg(repository().join("tests/bench/rdc_load.py")).arg(&self.address).args(action.split(' '));
        Outcome::of(&mut python).expect(0, "").stdout.trim().parse().ok()
    }

    pub fn anonymous_bytes(&self) -> f64 {
        accelmon_harness::process_status(self.pid, "RssAnon") as f64 * 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(rdcd) = &mut self.rdcd {
            rdcd.kill().and_then(|()| rdcd.wait()).ok();
        }
    }
}
