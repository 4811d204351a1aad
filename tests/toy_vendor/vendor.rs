//! A whole vendor: a row for the table, a driver over a made-up library, controls, and a compute backend.
//!
//! The "library" is a folder. `power-N` holds the watts of device N, and `crash-N` or `hang-N` makes its reads do that.

use accelmon_core::catalog::{CLOCK_CORE, CLOCK_MAX, CLOCK_MEMORY, POWER, PROCESSES};
use accelmon_core::controls::{Controls, Knob};
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Readings, Scan, Source};
use accelmon_core::names::KubernetesNames;
use accelmon_core::store::Device;
use accelmon_core::{Absence, DeviceIndex, DeviceInfo, FieldId, Node};
use accelmon_drivers::vendor::{ConfigFile, ConfiguredVendor, Vendor};
use accelmon_protocols::Route;
use accelmon_protocols::compute::{self, BufferId, Capabilities, ComputeService, Memory, Place, Span};
use accelmon_worker::{Calls, Isolated, IsolatedDriver, Reopen, Role, SerialCalls};
use serde::Deserialize;
use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub const TOY: Vendor = Vendor {
    name: "toy",
    drivers: &["toy"],
    config_keys: &["toy"],
    configure,
    workers: &[Isolated::<ToyDriver>::WORKER, &COMPUTE_ROLE],
    pci: None,
    kubernetes: KubernetesNames::PLAIN,
};

const COMPUTE_ROLE: Role<ComputeService> =
    Role::new("toy-compute", |_| compute::start(|| Ok(Box::new(ToyMemory::default()))));

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ToyConfig {
    toy: ToySettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ToySettings {
    folder: Option<PathBuf>,
}

fn configure(file: &ConfigFile) -> anyhow::Result<Box<dyn ConfiguredVendor>> {
    let mut config: ToyConfig = file.parse()?;
    file.resolve(&mut config.toy.folder);
    Ok(Box::new(config))
}

impl ConfiguredVendor for ToyConfig {
    fn attach(&self, node: &Arc<Node>, _: &Path, is_wanted: &dyn Fn(&str) -> bool) {
        if let Some(folder) = self.toy.folder.clone().filter(|_| is_wanted("toy")) {
            node.attach("toy", move || Arc::new(Isolated::<ToyDriver>::new(folder.clone())));
        }
    }

    fn controls(&self, _: &Path) -> Option<Arc<dyn Controls>> {
        Some(Arc::new(ToyControls(self.toy.folder.clone()?)))
    }

    fn compute_route(&self) -> Option<Route<ComputeService>> {
        Some(Route::new(COMPUTE_ROLE, &()))
    }
}

struct ToyDriver {
    folder: PathBuf,
}

impl IsolatedDriver for ToyDriver {
    type Settings = PathBuf;

    const ROLE: &str = "toy";
    const CALLS: Calls =
        Calls::Serial(SerialCalls { fresh_role: "toy-apart", slow_role: None, reopen: Reopen::InSharedWorker });

    fn load(folder: PathBuf) -> Result<Self, Finding> {
        if folder.is_dir() { Ok(Self { folder }) } else { Err(Finding::absent("there is no toy library", "make one")) }
    }
}

impl Driver for ToyDriver {
    fn scan(&self) -> Scan {
        let card = |chip: u32| {
            let outline =
                DeviceInfo { vendor: "toy".into(), model: "Toy 1".into(), chip: Some(chip), ..Default::default() };
            Card { key: chip.to_string(), revision: 0, outline }
        };
        let chips = (0..).take_while(|chip| self.folder.join(format!("power-{chip}")).exists());
        Scan::new(chips.map(card).collect(), vec![Finding::ok("the toy library works")])
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let source = ToySource { folder: self.folder.clone(), key: card.key.clone() };
        Ok(vec![OpenDevice { info: card.outline.clone(), sources: vec![Box::new(source)] }])
    }
}

const CLOCKS: [FieldId; 4] = [CLOCK_CORE, CLOCK_MEMORY, CLOCK_MAX.of("core"), CLOCK_MAX.of("memory")];

struct ToySource {
    folder: PathBuf,
    key: String,
}

impl Source for ToySource {
    fn fields(&self) -> Vec<FieldId> {
        [POWER, PROCESSES].into_iter().chain(CLOCKS).collect()
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let file = |name| self.folder.join(format!("{name}-{}", self.key));
        if file("crash").exists() {
            std::process::abort();
        }
        if file("hang").exists() {
            std::thread::sleep(Duration::MAX);
        }
        let watts = fs::read_to_string(file("power")).ok().and_then(|text| text.parse().ok());
        readings.number(POWER, watts.ok_or(Absence::Error));
        readings.processes(Ok(Vec::new()));
        for clock in CLOCKS {
            readings.number(clock, Ok(1e9));
        }
        Ok(())
    }
}

/// Each change is a line in the file `changes`.
struct ToyControls(PathBuf);

impl Controls for ToyControls {
    fn reset_reaches(&self, _: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>> {
        Ok(vec![device.index])
    }

    fn reset(&self, _: &Device) -> anyhow::Result<()> {
        Ok(())
    }

    fn setting(&self, _: &Device, _: Knob) -> anyhow::Result<String> {
        Ok("as-shipped".into())
    }

    fn set(&self, device: &Device, knob: Knob, value: &str) -> anyhow::Result<()> {
        let mut changes = fs::File::options().create(true).append(true).open(self.0.join("changes"))?;
        Ok(changes.write_all(format!("{} {knob} {value}\n", device.index).as_bytes())?)
    }
}

#[derive(Default)]
struct ToyMemory(HashMap<BufferId, Vec<u8>>);

impl Memory for ToyMemory {
    fn capabilities(&self) -> Capabilities {
        const BYTES: u64 = 16 << 20;
        Capabilities {
            runtime: "the toy runtime".into(),
            no_kernels: Some("toys run no kernels".into()),
            device_memory: BYTES,
            host_memory: BYTES,
            integrated: false,
            largest_buffer: BYTES,
        }
    }

    fn allocate(&mut self, buffer: BufferId, _: Place, bytes: u64) -> compute::Result<()> {
        self.0.insert(buffer, vec![0; bytes as usize]);
        Ok(())
    }

    fn release(&mut self, buffer: BufferId) {
        self.0.remove(&buffer);
    }

    fn host_bytes(&mut self, buffer: BufferId) -> &mut [u8] {
        self.0.get_mut(&buffer).unwrap()
    }

    fn fill(&mut self, span: Span, byte: u8) -> compute::Result<Duration> {
        self.host_bytes(span.buffer)[span.range()].fill(byte);
        Ok(Duration::from_micros(1))
    }

    fn copy(&mut self, source: Span, target: Span) -> compute::Result<Duration> {
        let bytes = self.0[&source.buffer][source.range()].to_vec();
        self.host_bytes(target.buffer)[target.range()].copy_from_slice(&bytes);
        Ok(Duration::from_micros(1))
    }
}
