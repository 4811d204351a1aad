//! Builds synthetic trees for the amdgpu driver, and reads devices the way the sampler does.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod tables;

use accelmon_core::catalog::hardware_fields;
use accelmon_core::driver::{Driver, OpenDevice, Readings};
use accelmon_core::{Absence, DeviceInfo, FieldId, Value};
use accelmon_drivers::amdgpu::Amdgpu;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const ADDRESS: &str = "0000:03:00.0";
pub const KFD: &str = "sys/class/kfd/kfd";

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| hardware_fields().into_iter().map(|field| field.name).collect());

pub fn field(name: &str) -> FieldId {
    FieldId(NAMES.iter().position(|known| known == name).unwrap_or_else(|| panic!("no field is named {name}")) as u16)
}

/// A made-up root folder.
pub struct Synthetic(tempfile::TempDir);

impl Synthetic {
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        set_mode(root.path(), 0o755);
        Self(root)
    }

    /// One card, at `ADDRESS`, with these files.
    pub fn with_card(files: &[(&str, &str)]) -> Self {
        let tree = Self::empty();
        tree.add_card(0, ADDRESS, "74A1");
        files.iter().for_each(|(name, content)| tree.set(name, content));
        tree
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn add_card(&self, number: usize, address: &str, device_id: &str) {
        let device = format!("sys/bus/pci/devices/{address}");
        self.write(&format!("{device}/uevent"), uevent("amdgpu", address, device_id));
        self.link(&format!("sys/class/drm/card{number}/device"), self.root().join(device));
    }

    /// A file of the card at `ADDRESS`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.root().join("sys/bus/pci/devices").join(ADDRESS).join(name)
    }

    pub fn set(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(self.file(name).to_str().unwrap(), content);
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.make_room(path), content).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.make_room(path)).unwrap();
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Gives the card at `ADDRESS` compute nodes, whose `gpu_id`s start at 100.
    pub fn add_nodes(&self, count: usize) {
        for n in 0..count {
            let node = format!("{KFD}/topology/nodes/{}", n + 1);
            let place = 0x300 + n;
            let minor = 128 + n;
            let properties = format!("location_id {place}\ndrm_render_minor {minor}\nnum_xcc {}\n", 8 / count);
            self.write(&format!("{node}/properties"), format!("simd_count 152\nsimd_per_cu 4\n{properties}"));
            self.write(&format!("{node}/gpu_id"), (100 + n).to_string());
            self.write(&format!("{node}/mem_banks/0/properties"), "size_in_bytes 4096\n");
        }
    }

    pub fn driver(&self) -> Amdgpu {
        Amdgpu::new(self.root())
    }

    pub fn open(&self) -> Device {
        open_all(self.root()).remove(0)
    }
}

pub fn uevent(driver: &str, address: &str, device_id: &str) -> String {
    format!("DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID=1002:{device_id}\nPCI_SLOT_NAME={address}\n")
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn open_all(root: &Path) -> Vec<Device> {
    open_with(&Amdgpu::new(root))
}

pub fn open_with(driver: &Amdgpu) -> Vec<Device> {
    driver.scan().cards.iter().flat_map(|card| driver.open(card).unwrap()).map(Device).collect()
}

pub struct Device(pub OpenDevice);

impl Device {
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.info().attributes.get(name).map(String::as_str)
    }

    /// As `kind=value`.
    pub fn limits(&self, name: &str) -> Vec<String> {
        let limits = self.info().limits.iter().filter(|limit| limit.field == field(name));
        limits.map(|limit| format!("{}={}", limit.kind, limit.value)).collect()
    }

    pub fn fields(&self) -> Vec<FieldId> {
        self.0.sources.iter().flat_map(|source| source.fields()).collect()
    }

    /// Reads fields of one source together.
    pub fn read(&mut self, wanted: &[FieldId]) -> Result<Readings, Absence> {
        let source = self.0.sources.iter_mut().find(|source| source.fields().contains(&wanted[0]));
        let mut readings = Readings::default();
        source.ok_or(Absence::Unsupported)?.read(wanted, &mut readings).map(|()| readings)
    }

    pub fn value(&mut self, name: &str) -> Result<Value, Absence> {
        self.read(&[field(name)])?.values.into_iter().find(|(given, _)| *given == field(name)).unwrap().1
    }

    pub fn number(&mut self, name: &str) -> Result<f64, Absence> {
        self.value(name).map(|value| value.number().unwrap())
    }

    pub fn processes(&mut self) -> Vec<(u32, Option<u64>)> {
        let list = self.read(&[field("processes")]).unwrap().processes.unwrap();
        list.into_iter().map(|process| (process.pid, process.memory)).collect()
    }

    /// Checks words such as `power=41.5`, `power=error`, or `power=-` for a field that is not offered at all.
    #[track_caller]
    pub fn assert(&mut self, answers: &str) {
        for (name, expected) in answers.split_whitespace().map(|word| word.split_once('=').unwrap()) {
            let found = self.fields().contains(&field(name)).then(|| self.number(name));
            let is_right = match found {
                None => expected == "-",
                Some(Err(absence)) => expected == absence.to_string(),
                Some(Ok(value)) => {
                    expected.parse().is_ok_and(|right: f64| (value - right).abs() <= right.abs() * 1e-12)
                }
            };
            assert!(is_right, "{name} is {found:?}, not {expected}, in: {answers}");
        }
    }
}
