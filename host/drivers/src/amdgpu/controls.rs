//! What can be written to an AMD GPU.

use accelmon_core::controls::Controls;
use accelmon_core::device::attribute::HIVE;
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node};
use anyhow::{Context, ensure};
use std::fs;
use std::path::{Path, PathBuf};

pub struct AmdControls {
    root: PathBuf,
}

impl AmdControls {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// Reading this file in debugfs resets the GPU.
    fn recovery_file(&self, device: &Device) -> anyhow::Result<PathBuf> {
        let identity = device.identity();
        ensure!(identity.info.vendor == "amd" && identity.parent.is_none(), "only a whole AMD GPU can be reset");
        let address = identity.info.pci.context("it has no PCI address")?.to_string();
        let is_ours =
            |card: &fs::DirEntry| card.path().join("device").canonicalize().is_ok_and(|path| path.ends_with(&address));
        let mut cards = fs::read_dir(self.root.join("sys/class/drm"))?.flatten().filter(is_ours);
        let minor = cards.find_map(|card| card.file_name().to_str()?.strip_prefix("card")?.parse::<u32>().ok());
        Ok(self.root.join(format!("sys/kernel/debug/dri/{}/amdgpu_gpu_recover", minor.context("it has no DRM card")?)))
    }
}

impl Controls for AmdControls {
    /// The driver resets an XGMI hive as one.
    fn reset_reaches(&self, node: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>> {
        self.recovery_file(device)?;
        let hive_of = |device: &Device| {
            device.identity().info.attributes.get(HIVE).cloned().filter(|_| device.identity().parent.is_none())
        };
        let is_reached = |other: &Device| {
            other.index == device.index || hive_of(other).is_some() && hive_of(other) == hive_of(device)
        };
        Ok(node.devices().iter().filter(|other| is_reached(other)).map(|other| other.index).collect())
    }

    fn reset(&self, device: &Device) -> anyhow::Result<()> {
        let file = self.recovery_file(device)?;
        let result = fs::read_to_string(&file)
            .with_context(|| format!("cannot read {}, which needs root and debugfs", file.display()))?;
        ensure!(!result.trim_start().starts_with('-'), "the driver answered {}", result.trim());
        Ok(())
    }
}
