//! A running `accelmon serve`.

use crate::code_cache::CodeCache;
use crate::{Site, wait_for};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

/// On every daemon and its workers, so that each test of a limit also shows that the limit bounds memory.
/// Address space would be the wrong cap, since each plugin reserves gigabytes that it never touches.
const MEMORY_CAP_BYTES: u64 = 1 << 30;

/// Killed when dropped. If the test is failing, its log is shown.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    code_cache: CodeCache,
    /// Such as `127.0.0.1:40123`.
    pub address: String,
}

impl Site {
    /// Starts the daemon with these flags, and waits until it answers.
    pub fn serve(&self, flags: &[&str]) -> Daemon {
        self.serve_with(self.command(&[&["serve"], flags].concat()))
    }

    pub fn serve_with(&self, mut command: Command) -> Daemon {
        let code_cache = CodeCache::prepare(self);
        let log = self.path("daemon.log");
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        // Benchmarks are left uncapped, since the untouched stacks of 512 devices' threads would count.
        let cap = Rlimit { current: cfg!(debug_assertions).then_some(MEMORY_CAP_BYTES), maximum: None };
        prlimit(Some(Pid::from_child(&child)), Resource::Data, cap).ok();
        let mut daemon = Daemon { child, log, code_cache, address: String::new() };
        daemon.address = wait_for("the daemon to listen", || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "the daemon has ended");
            daemon.latest_address()
        });
        daemon
    }
}

/// A loopback address that nothing listens on.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// The status and body. Tests talk only to their own servers, so no proxy applies.
pub fn http_get(url: &str) -> Result<(u16, String), ureq::Error> {
    let mut response = ureq::get(url).config().proxy(None).http_status_as_error(false).build().call()?;
    Ok((response.status().as_u16(), response.body_mut().with_config().limit(1 << 30).read_to_string()?))
}

/// A line of `/proc/PID/status`, such as `VmRSS` in KiB or `Threads`.
pub fn process_status(pid: u32, key: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let listed: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    listed.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Where HTTP was last announced, which a reload can change.
    pub fn latest_address(&self) -> Option<String> {
        Some(self.log().rsplit_once("metrics are at ")?.1.split_once("://")?.1.split_once("/metrics\n")?.0.into())
    }

    pub fn rdc_address(&self) -> String {
        self.log().split_once("RDC is at ").expect("the RDC port is open").1.split(' ').next().unwrap().into()
    }

    pub fn request(&self, path: &str) -> (u16, String) {
        http_get(&format!("http://{}{path}", self.address)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (status, body) = self.request(path);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    /// A field's value on a device, the reason for its absence, or null if there is no such field.
    pub fn latest(&self, device: usize, field: &str) -> Value {
        let (_, body) = self.request(&format!("/api/v1/latest?devices={device}&fields={field}"));
        let device = &serde_json::from_str::<Value>(&body).unwrap()["devices"][0];
        device["values"][field].get("value").unwrap_or(&device["absent"][field]).clone()
    }

    /// A plugin's entry in the list, or null.
    pub fn plugin(&self, name: &str) -> Value {
        let list = self.json("/api/v1/plugins");
        list["plugins"].as_array().unwrap().iter().find(|plugin| plugin["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until a plugin is in a state, and returns its entry.
    #[track_caller]
    pub fn await_plugin(&self, name: &str, state: &str) -> Value {
        wait_for(&format!("{name} to be {state}"), || Some(self.plugin(name)).filter(|plugin| plugin["state"] == state))
    }

    pub fn process_status(&self, key: &str) -> u64 {
        process_status(self.pid(), key)
    }

    /// Sends SIGHUP, and returns what the log then says of the config.
    pub fn reload(&self) -> String {
        let read = self.log().len();
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
        wait_for("the reload", || {
            let log = self.log().split_off(read);
            log.split_inclusive('\n').find(|line| line.contains(" config ") && line.ends_with('\n')).map(String::from)
        })
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        wait_for("the daemon to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        self.code_cache.share();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}
