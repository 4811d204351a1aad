//! An isolated driver's deadlines, with a one-card driver that files in a folder steer.

use crate::requests::signal;
use crate::support::{TIMEOUT, Test, eventually, exists, pids_in, tests};
use accelmon_core::backoff::Backoff;
use accelmon_core::catalog::POWER;
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Readings, Scan, Source};
use accelmon_core::node::NodeSettings;
use accelmon_core::{Absence, DeviceInfo, DeviceState, FieldId, Node};
use accelmon_worker::{Calls, Isolated, IsolatedDriver, Timeouts};
use rustix::process::Signal;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

pub const TESTS: &[Test] = tests![
    a_stopped_worker_is_replaced,
    a_quiet_worker_is_kept,
    a_hung_scan_is_given_up,
    a_worker_whose_devices_are_all_stuck_is_replaced,
    a_worker_without_devices_leaves_and_looks_again,
    stopping_the_node_ends_the_worker,
];

#[derive(Clone)]
pub struct Steered(PathBuf);

impl IsolatedDriver for Steered {
    type Settings = PathBuf;

    const ROLE: &str = "steered";
    const CALLS: Calls = Calls::Concurrent;

    fn load(folder: PathBuf) -> Result<Self, Finding> {
        let mut log = File::options().create(true).append(true).open(folder.join("pids")).unwrap();
        log.write_all(format!("{}\n", std::process::id()).as_bytes()).unwrap();
        Ok(Self(folder))
    }
}

impl Steered {
    /// Happens once, and only a new process gets over it.
    fn hang_if(&self, file: &str) {
        if fs::remove_file(self.0.join(file)).is_ok() {
            std::thread::sleep(Duration::MAX);
        }
    }
}

impl Driver for Steered {
    fn scan(&self) -> Scan {
        self.hang_if("hang-scan");
        if self.0.join("empty").exists() {
            return Scan::new(Vec::new(), vec![Finding::absent("no card", "add one")]);
        }
        let outline = DeviceInfo { pci: Some(Default::default()), ..DeviceInfo::default() };
        Scan::new(vec![Card { key: "card".into(), revision: 0, outline }], vec![Finding::ok("one card")])
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        Ok(vec![OpenDevice { info: card.outline.clone(), sources: vec![Box::new(self.clone())] }])
    }
}

impl Source for Steered {
    fn fields(&self) -> Vec<FieldId> {
        vec![POWER]
    }

    /// The reading tells which process made it.
    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.hang_if("hang-read");
        readings.number(POWER, Ok(std::process::id().into()));
        Ok(())
    }
}

struct Rig {
    node: Arc<Node>,
    folder: TempDir,
}

impl Rig {
    fn start(files: &[&str], period: Duration) -> Self {
        let rig = Self {
            node: Node::new(NodeSettings { period, ..Default::default() }, accelmon_core::Clock::system().unwrap()),
            folder: TempDir::new().unwrap(),
        };
        files.iter().for_each(|file| rig.set(file));
        let second = Duration::from_secs(1);
        let timeouts = Timeouts {
            ping: 3 * second,
            start: 5 * second,
            call: 5 * second,
            all_down: second,
            restart: Backoff::new(second, second),
            search: Backoff::new(second / 10, second),
            probe: Backoff::new(Duration::MAX, Duration::MAX),
        };
        let folder = rig.folder.path().to_owned();
        rig.node.attach(Steered::ROLE, move || {
            Arc::new(Isolated::<Steered>::with_timeouts(folder.clone(), timeouts.clone()))
        });
        rig.node.start(TIMEOUT);
        rig
    }

    fn set(&self, file: &str) {
        fs::write(self.folder.path().join(file), "").unwrap();
    }

    fn pids(&self) -> Vec<u32> {
        pids_in(&self.folder.path().join("pids"))
    }

    fn says(&self, text: &str) -> bool {
        self.node.drivers()[0].findings.iter().any(|finding| finding.message.contains(text))
    }

    fn state(&self) -> DeviceState {
        self.node.devices()[0].lock().state
    }

    /// Waits for a reading from any worker but `former`, and returns that worker.
    #[track_caller]
    fn reader_after(&self, former: u32) -> u32 {
        let mut reader = None;
        eventually(|| {
            let sample = self.node.devices().first().and_then(|device| device.latest(POWER).ok());
            reader = sample.and_then(|sample| sample.value.number()).map(|pid| pid as u32);
            reader.is_some_and(|pid| pid != former) && self.state() == DeviceState::Up
        });
        reader.unwrap()
    }
}

const BRISK: Duration = Duration::from_millis(50);

fn a_stopped_worker_is_replaced() {
    let rig = Rig::start(&[], BRISK);
    let first = rig.reader_after(0);
    signal(first, Signal::STOP);
    eventually(|| {
        assert_ne!(rig.state(), DeviceState::Unresponsive, "the worker's silence was blamed on the device");
        rig.says("stopped answering") && rig.state() == DeviceState::Unreachable
    });
    rig.reader_after(first);
    assert!(rig.says("one card") && !exists(first));
    assert_eq!(rig.node.devices().len(), 1);
}

fn a_quiet_worker_is_kept() {
    let rig = Rig::start(&[], Duration::from_secs(3600));
    let first = rig.reader_after(0);
    std::thread::sleep(Duration::from_secs(7));
    assert!(rig.node.refresh(true, TIMEOUT));
    assert_eq!((rig.pids(), rig.state()), (vec![first], DeviceState::Up));
}

fn a_hung_scan_is_given_up() {
    let rig = Rig::start(&["hang-scan"], BRISK);
    eventually(|| rig.says("hung while looking for devices"));
    rig.reader_after(rig.pids()[0]);
}

fn a_worker_whose_devices_are_all_stuck_is_replaced() {
    let rig = Rig::start(&[], BRISK);
    let first = rig.reader_after(0);
    rig.set("hang-read");
    eventually(|| rig.says("can reach none of its devices") && rig.state() == DeviceState::Unresponsive);
    rig.reader_after(first);
}

fn a_worker_without_devices_leaves_and_looks_again() {
    let rig = Rig::start(&["empty"], BRISK);
    eventually(|| rig.pids().len() > 1 && !exists(rig.pids()[0]));
    assert!(rig.says("no card"));
    fs::remove_file(rig.folder.path().join("empty")).unwrap();
    rig.reader_after(0);
}

fn stopping_the_node_ends_the_worker() {
    let rig = Rig::start(&[], BRISK);
    let worker = rig.reader_after(0);
    rig.node.stop();
    eventually(|| !exists(worker));
    assert_eq!(rig.pids(), [worker]);
}
