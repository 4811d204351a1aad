//! Finds a card's hwmon sensors by their labels, and the limits that go with them.

use super::router::Router;
use super::sensor::Format;
use super::sysfs::SysfsProbe;
use super::unit::Unit;
use accelmon_core::catalog::*;
use accelmon_core::device::{Limit, LimitKind, attribute};
use accelmon_core::{DeviceInfo, FieldId};
use std::path::{Path, PathBuf};

const CORE_VOLTAGE: FieldId = VOLTAGE.of("core");
const SOC_VOLTAGE: FieldId = VOLTAGE.of("soc");

/// Kind of channel, label, field and unit. Channel numbers differ between cards; labels do not.
const LABELLED: [(&str, &str, FieldId, Unit); 8] = [
    ("temp", "edge", TEMPERATURE_EDGE, Unit::MILLICELSIUS),
    ("temp", "junction", TEMPERATURE_JUNCTION, Unit::MILLICELSIUS),
    ("temp", "mem", TEMPERATURE_MEMORY, Unit::MILLICELSIUS),
    ("freq", "sclk", CLOCK_CORE, Unit::HERTZ),
    ("freq", "mclk", CLOCK_MEMORY, Unit::HERTZ),
    ("in", "vddgfx", CORE_VOLTAGE, Unit::MILLIVOLTS),
    ("in", "vddnb", SOC_VOLTAGE, Unit::MILLIVOLTS),
    ("in", "vddboard", VOLTAGE.of("board"), Unit::MILLIVOLTS.nonzero()),
];

/// What channels are on kernels that give them no label.
const UNLABELLED: [(&str, &str); 4] = [("temp1", "edge"), ("freq1", "sclk"), ("freq2", "mclk"), ("in0", "vddgfx")];

const LIMITS: [(&str, LimitKind); 13] = [
    ("max", LimitKind::Max),
    ("min", LimitKind::Min),
    ("max_hyst", LimitKind::MaxHysteresis),
    ("min_hyst", LimitKind::MinHysteresis),
    ("crit", LimitKind::Critical),
    ("crit_hyst", LimitKind::CriticalHysteresis),
    ("emergency", LimitKind::Emergency),
    ("emergency_hyst", LimitKind::EmergencyHysteresis),
    ("lcrit", LimitKind::CriticalMin),
    ("lcrit_hyst", LimitKind::CriticalMinHysteresis),
    ("offset", LimitKind::Offset),
    ("lowest", LimitKind::Lowest),
    ("highest", LimitKind::Highest),
];

const USUAL_DUTY_SCALE: u32 = 255;

pub fn folder(device: &Path, probe: &SysfsProbe) -> Option<PathBuf> {
    let parent = device.join("hwmon");
    probe.list(&parent).iter().find(|name| name.starts_with("hwmon")).map(|name| parent.join(name))
}

/// Gives the card's sensors to `source`, and their limits to `info`.
pub fn add(device: &Path, probe: &SysfsProbe, source: &mut Router, info: &mut DeviceInfo) {
    let Some(folder) = folder(device, probe) else { return };
    let mut hwmon = Hwmon { names: probe.list(&folder), folder, probe, source, info };
    hwmon.add_labelled();
    hwmon.add_power();
    hwmon.add_fans();
}

/// The cap is apart from the sensors, since the driver asks the firmware for it at every read.
pub fn add_power_cap(device: &Path, probe: &SysfsProbe, source: &mut Router, info: &mut DeviceInfo) {
    let Some(folder) = folder(device, probe) else { return };
    let mut hwmon = Hwmon { names: probe.list(&folder), folder, probe, source, info };
    hwmon.add_sensor(POWER_LIMIT, "power1_cap", Unit::MICROWATTS.nonzero());
    hwmon.add_limits(POWER_LIMIT, "power1_cap", Unit::MICROWATTS);
}

struct Hwmon<'a> {
    folder: PathBuf,
    names: Vec<String>,
    probe: &'a SysfsProbe,
    source: &'a mut Router,
    info: &'a mut DeviceInfo,
}

impl Hwmon<'_> {
    fn add_labelled(&mut self) {
        let mut voltages_are_dead = false;
        for channel in self.names.clone().iter().filter_map(|name| name.strip_suffix("_input")) {
            let kind = channel.trim_end_matches(|c: char| c.is_ascii_digit());
            let stated = self.path(&format!("{channel}_label")).and_then(|path| self.probe.text(&path));
            let label = stated.as_deref().or(UNLABELLED.iter().find(|row| row.0 == channel).map(|row| row.1));
            if let Some(&(.., field, unit)) = LABELLED.iter().find(|row| row.0 == kind && Some(row.1) == label) {
                let first = self.add_sensor(field, &format!("{channel}_input"), unit);
                self.add_limits(field, channel, unit);
                voltages_are_dead |= field == SOC_VOLTAGE && first == Some(0.0);
            }
        }
        // A gated core really is at 0 V, but a running SoC is not: such an APU measures neither rail.
        if voltages_are_dead {
            self.source.withdraw(CORE_VOLTAGE);
            self.source.withdraw(SOC_VOLTAGE);
        }
    }

    fn add_power(&mut self) {
        // Where both exist, the average is the one that the cap is held against.
        self.add_sensor(POWER, "power1_average", Unit::MICROWATTS);
        self.add_sensor(POWER, "power1_input", Unit::MICROWATTS);
    }

    fn add_fans(&mut self) {
        for (number, ((_, speed), (_, duty))) in (1..).zip(FAN_SPEED.members().zip(FAN_DUTY.members())) {
            self.add_sensor(speed, &format!("fan{number}_input"), Unit::RPM);
            self.add_limits(speed, &format!("fan{number}"), Unit::RPM);
            let stated = self.path(&format!("pwm{number}_max")).and_then(|path| self.probe.number(&path));
            let scale = stated.filter(|&scale| scale > 0).unwrap_or(USUAL_DUTY_SCALE);
            self.add_sensor(duty, &format!("pwm{number}"), Unit::share_of(scale.into()));
            if self.source.has(duty) {
                self.info.attributes.insert(attribute::FAN_DUTY_SCALE.into(), scale.to_string());
            }
        }
    }

    fn add_sensor(&mut self, field: FieldId, name: &str, unit: Unit) -> Option<f64> {
        let path = self.path(name)?;
        self.source.offer_file(self.probe, field, &path, Format::Integer(unit))
    }

    fn add_limits(&mut self, field: FieldId, channel: &str, unit: Unit) {
        if !self.source.has(field) {
            return;
        }
        for (suffix, kind) in LIMITS {
            let text = self.path(&format!("{channel}_{suffix}")).and_then(|path| self.probe.text_if_awake(&path));
            let value = text.and_then(|text| Format::Integer(unit).parse(text.as_bytes()).ok());
            self.info.limits.extend(value.filter(|&value| value != 0.0).map(|value| Limit { field, kind, value }));
        }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.names.iter().any(|present| present == name).then(|| self.folder.join(name))
    }
}
