//! What can be written to an AMD GPU.

use super::hwmon;
use super::sysfs::{self, SysfsProbe};
use accelmon_core::controls::{Controls, Knob};
use accelmon_core::device::attribute::HIVE;
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node};
use anyhow::{Context, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct AmdControls {
    root: PathBuf,
}

impl AmdControls {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    /// Its folder in sysfs, and its DRM minor number.
    fn card(&self, device: &Device) -> anyhow::Result<(PathBuf, u32)> {
        let identity = device.identity();
        ensure!(identity.info.vendor == "amd" && identity.parent.is_none(), "only a whole AMD GPU can be changed");
        let address = identity.info.pci.context("it has no PCI address")?.to_string();
        let found = fs::read_dir(self.root.join("sys/class/drm"))?.flatten().find_map(|card| {
            let folder = card.path().join("device").canonicalize().ok().filter(|path| path.ends_with(&address))?;
            Some((folder, card.file_name().to_str()?.strip_prefix("card")?.parse().ok()?))
        });
        found.context("it has no DRM card")
    }

    /// Reading this file in debugfs resets the GPU.
    fn recovery_file(&self, device: &Device) -> anyhow::Result<PathBuf> {
        Ok(self.root.join(format!("sys/kernel/debug/dri/{}/amdgpu_gpu_recover", self.card(device)?.1)))
    }

    fn file_of(&self, device: &Device, knob: Knob) -> anyhow::Result<PathBuf> {
        let (folder, _) = self.card(device)?;
        Ok(match knob {
            Knob::PerformanceLevel => folder.join("power_dpm_force_performance_level"),
            Knob::PowerCap => {
                hwmon::folder(&folder, &SysfsProbe::default()).context("it has no hwmon")?.join("power1_cap")
            }
            Knob::CoreClockLimit | Knob::MemoryClockLimit => folder.join("pp_od_clk_voltage"),
        })
    }
}

/// Row 1 of a section of `pp_od_clk_voltage`. Before Vega 20 the rows are levels with voltages, and none is the limit.
fn clock_limit(table: &str, section: &str) -> Option<u32> {
    let rows = table.lines().map(str::trim).skip_while(|line| *line != section).skip(1);
    let row = rows.take_while(|line| !line.starts_with("OD_")).find_map(|line| line.strip_prefix("1:"))?;
    row.trim().to_lowercase().strip_suffix("mhz")?.parse().ok()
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

    fn setting(&self, device: &Device, knob: Knob) -> anyhow::Result<String> {
        let file = self.file_of(device, knob)?;
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let limit = |section| clock_limit(sysfs::text(&bytes), section).map(|limit| limit.to_string());
        let setting = match knob {
            Knob::CoreClockLimit => limit("OD_SCLK:"),
            Knob::MemoryClockLimit => limit("OD_MCLK:"),
            // This level comes with a clock of its own, which writing its name would not bring back.
            _ => Some(sysfs::text(&bytes).into()).filter(|setting| setting != "perf_determinism"),
        };
        setting.filter(|setting| !setting.is_empty()).with_context(|| format!("its {knob} could not be put back"))
    }

    /// The driver takes clock limits only at the manual level.
    fn prerequisite(&self, _: &Device, knob: Knob) -> Option<(Knob, &'static str)> {
        knob.is_clock_limit().then_some((Knob::PerformanceLevel, "manual"))
    }

    fn set(&self, device: &Device, knob: Knob, value: &str) -> anyhow::Result<()> {
        let writes = match knob {
            Knob::CoreClockLimit => vec![format!("s 1 {value}\n"), "c\n".into()],
            Knob::MemoryClockLimit => vec![format!("m 1 {value}\n"), "c\n".into()],
            _ => vec![format!("{value}\n")],
        };
        let file = self.file_of(device, knob)?;
        let takes_commands = knob.is_clock_limit();
        let opened = File::options().write(true).append(takes_commands).truncate(!takes_commands).open(&file);
        let written =
            opened.and_then(|mut opened| writes.iter().try_for_each(|text| opened.write_all(text.as_bytes())));
        written.with_context(|| format!("cannot write {value} to {}", file.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::clock_limit;

    #[test]
    fn only_a_table_of_limits_has_a_limit() {
        let limits = "OD_SCLK:\n0: 500Mhz\n1:   2100Mhz\nOD_MCLK:\n1: 900MHz  \nOD_RANGE:\n";
        assert_eq!([clock_limit(limits, "OD_SCLK:"), clock_limit(limits, "OD_MCLK:")], [Some(2100), Some(900)]);
        assert_eq!(clock_limit("OD_SCLK:\n0: 300MHz 750mV\n1: 600MHz 769mV\n", "OD_SCLK:"), None);
        assert_eq!(clock_limit("OD_SCLK:\nOD_MCLK:\n1: 900MHz\n", "OD_SCLK:"), None);
    }
}
