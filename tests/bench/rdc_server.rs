//! An RDC server to measure: ours, or an rdcd that sees the same tree as its /sys.

use accelmon_harness::{Daemon, Outcome, Site, eventually, free_address, rdc_python, repository};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// rdcd also takes a lock in /run, and its library mutexes in /dev/shm, so it gets its own of those.
const MOUNTS: &str =
    r#"mount --bind "$0/sys" /sys; for own in /run /dev/shm; do mount -t tmpfs own $own; done; exec "$@""#;

pub struct Server {
    pub pid: u32,
    address: String,
    _ours: Option<(Daemon, Site)>,
    rdcd: Option<Child>,
}

impl Server {
    pub fn ours(tree: &Path) -> Self {
        let site = Site::new();
        let daemon = site.serve(&["--root", tree.to_str().unwrap(), "--unauth", "--port", "0"]);
        // Waits for the plugins to be compiled.
        site.run(&["diag", "--test", "parameters"]).expect(0, "pass");
        Self { pid: daemon.pid(), address: daemon.rdc_address(), _ours: Some((daemon, site)), rdcd: None }
    }

    pub fn rdcd(program: &Path, tree: &Path) -> Self {
        let address = free_address().parse::<std::net::SocketAddr>().unwrap();
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", MOUNTS]).arg(tree).arg(program);
        command.args(["-u", "-a", "127.0.0.1", "-p", &address.port().to_string()]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("rdcd to listen", || {
            assert!(
                child.try_wait().unwrap().is_none(),
                "rdcd has ended; it needs root, and a tree with KFD's topology"
            );
            TcpStream::connect(address).is_ok()
        });
        Self { pid: child.id(), address: address.to_string(), _ours: None, rdcd: Some(child) }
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
