//! The whole amdgpu driver, over a card whose files hold the input.

use accelmon_core::Value;
use accelmon_core::catalog::{HARDWARE_FIELDS, hardware_fields};
use accelmon_core::driver::{Driver, Readings};
use accelmon_core::{FieldInfo, Kind};
use accelmon_drivers::amdgpu::Amdgpu;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const CARD: &str = "sys/class/drm/card0/device";
const NODE: &str = "sys/class/kfd/kfd/topology/nodes/1";
const UEVENT: &str = "DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0000:03:00.0\n";

static FIELDS: LazyLock<Vec<FieldInfo>> = LazyLock::new(hardware_fields);

/// The input is two tables of one length: as the card is opened, and at the next read.
pub fn gpu_metrics(bytes: &[u8]) {
    let root = card();
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let file = root.path().join(CARD).join("gpu_metrics");
    write(&file, first);
    // Two partitions, which share the table out between them.
    for (node, location) in [(NODE, 768), (&NODE.replace('1', "2"), 769)] {
        let properties = format!("simd_count 4\nnum_xcc 4\ndomain 0\nlocation_id {location}\n");
        write(&root.path().join(node).join("properties"), properties.as_bytes());
    }
    read_twice(root.path(), || write(&file, second));
}

/// The input is files, each `NAME=CONTENT` and ended by `|`. A name starts from the card, or with `kfd/` or `proc/`.
pub fn sysfs(bytes: &[u8]) {
    let root = card();
    for file in bytes.split(|&byte| byte == b'|').take(24) {
        let mut parts = file.splitn(2, |&byte| byte == b'=');
        if let Some((path, content)) = parts.next().and_then(place).zip(parts.next()) {
            write(&root.path().join(path), content);
        }
    }
    read_twice(root.path(), || {});
}

fn place(name: &[u8]) -> Option<PathBuf> {
    let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_/".contains(&byte));
    let name = str::from_utf8(name).ok().filter(is_plain)?;
    Some(match name.split_once('/') {
        Some(("kfd", rest)) => format!("{NODE}/{rest}").into(),
        Some(("proc", rest)) => format!("sys/class/kfd/kfd/proc/{rest}").into(),
        _ => format!("{CARD}/{name}").into(),
    })
}

fn card() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    write(&root.path().join(CARD).join("uevent"), UEVENT.as_bytes());
    root
}

/// The input may name a file and a folder alike.
fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).ok();
}

fn read_twice(root: &Path, change: impl FnOnce()) {
    let driver = Amdgpu::new(root);
    let devices = driver.scan().cards.into_iter().flat_map(|card| driver.open(&card).unwrap_or_default());
    let mut sources: Vec<_> = devices.flat_map(|device| device.sources).collect();
    let mut read = || {
        for source in &mut sources {
            let mut wanted = source.fields();
            let mut readings = Readings::default();
            wanted.sort_unstable();
            source.read(&wanted, &mut readings).ok();
            for (id, value) in readings.values {
                assert!(id.index() < HARDWARE_FIELDS);
                let field = &FIELDS[id.index()];
                let Ok(Value::Number(number)) = value else { continue };
                let in_range = match field.unit.as_str() {
                    "celsius" => number > -273.15,
                    "ratio" => (0.0..=1.0).contains(&number),
                    _ => number >= 0.0,
                };
                assert!(number.is_finite() && in_range && field.kind != Kind::Text, "{} is {number}", field.name);
            }
        }
    };
    read();
    change();
    read();
}
