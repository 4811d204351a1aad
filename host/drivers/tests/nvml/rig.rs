//! A node with the NVML driver, and a copy of the stand-in library in a folder that steers it.

use crate::support::{TIMEOUT, eventually, pids_in};
use accelmon_core::catalog::TEMPERATURE_EDGE;
use accelmon_core::driver::FindingLevel;
use accelmon_core::node::NodeSettings;
use accelmon_core::store::Device;
use accelmon_core::{Absence, DeviceState, FieldId, Moment, Node};
use accelmon_drivers::nvml::NvmlDriver;
use accelmon_worker::Isolated;
use std::fs;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tempfile::TempDir;

pub const LIBRARY: &str = "libnvidia-ml.so.1";

static STAND_IN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stand-ins/nvml/nvml.c");
    let folder = TempDir::new().unwrap();
    let library = folder.path().join(LIBRARY);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o"]).arg(&library);
    assert!(cc.status().expect("these tests need a C compiler").success());
    fs::read(library).unwrap()
});

pub struct Rig {
    pub node: Arc<Node>,
    folder: TempDir,
}

impl Rig {
    pub fn start(files: &[(&str, &str)]) -> Self {
        let rig = Self::attach(files);
        rig.node.start(TIMEOUT);
        rig
    }

    pub fn attach(files: &[(&str, &str)]) -> Self {
        let node = Node::new(
            NodeSettings { period: Duration::from_millis(100), ..NodeSettings::default() },
            accelmon_core::Clock::system().unwrap(),
        );
        let rig = Self { node, folder: TempDir::new().unwrap() };
        let library = rig.folder.path().join(LIBRARY);
        fs::write(&library, &*STAND_IN).unwrap();
        files.iter().for_each(|(file, contents)| rig.set(file, contents));
        rig.node.attach("nvml", move || Arc::new(Isolated::<NvmlDriver>::new(Some(library.clone().into()))));
        rig
    }

    pub fn set(&self, file: &str, contents: &str) {
        fs::write(self.folder.path().join(file), contents).unwrap();
    }

    pub fn clear(&self, file: &str) {
        fs::remove_file(self.folder.path().join(file)).unwrap();
    }

    /// Every process that has started the library, in order.
    pub fn workers(&self) -> Vec<u32> {
        pids_in(&self.folder.path().join("inits"))
    }

    pub fn says(&self, level: FindingLevel, text: &str) -> bool {
        self.node.drivers()[0].findings.iter().any(|finding| finding.level == level && finding.message.contains(text))
    }

    pub fn misses_a_device(&self) -> bool {
        self.node.drivers()[0].findings.iter().any(|finding| finding.missing_device)
    }

    /// Waits for the GPU with this index in NVML to be listed.
    #[track_caller]
    pub fn gpu(&self, index: u32) -> Arc<Device> {
        let id = format!("GPU-00000000-0000-0000-0000-{index:012x}");
        let find = || self.node.devices().iter().find(|device| device.identity().id == id).cloned();
        eventually(|| find().is_some());
        find().unwrap()
    }

    #[track_caller]
    pub fn await_state(&self, index: u32, state: DeviceState) {
        let gpu = self.gpu(index);
        eventually(|| gpu.lock().state == state);
    }

    /// Waits until the GPU is up, with a sample taken after this call.
    #[track_caller]
    pub fn await_sample(&self, index: u32) {
        let gpu = self.gpu(index);
        let now = Moment::now();
        eventually(|| gpu.latest(TEMPERATURE_EDGE).is_ok_and(|sample| sample.at > now));
        self.await_state(index, DeviceState::Up);
    }
}

pub fn number(device: &Device, field: FieldId) -> Result<f64, Absence> {
    device.latest(field).map(|sample| sample.value.number().unwrap())
}
