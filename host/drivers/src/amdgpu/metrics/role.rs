//! What the members of a `gpu_metrics` table mean, whichever version holds them.

use super::super::unit::Unit;
use accelmon_core::FieldId;
use accelmon_core::catalog::*;

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// A field: the mean, where the member has a value for each die or engine.
    Reading(FieldId, Unit),
    /// One value for each member of a family, from the given one on.
    Each(FieldId, usize, Unit),
    /// The sum of all values.
    Total(FieldId, Unit),
    /// How busy each compute die is.
    DieActivity,
    /// The reasons for throttling, in the numbering that all chips share.
    ThrottleBits,
    /// How many of the firmware's cycles were throttled for this reason.
    Residency(FieldId),
    /// How many cycles the firmware has run.
    Cycles,
    /// When the driver filled the table, in nanoseconds.
    Timestamp,
}

/// One member of the table can serve several fields.
pub type Meaning = &'static [Role];

use Role::{Each, Reading, Residency, Total};

const XGMI_LINKS: usize = 8;

pub const SKIPPED: Meaning = &[];
pub const TIMESTAMP: Meaning = &[Role::Timestamp];

pub const EDGE: Meaning = &[Reading(TEMPERATURE_EDGE, Unit::CELSIUS)];
pub const JUNCTION: Meaning = &[Reading(TEMPERATURE_JUNCTION, Unit::CELSIUS)];
pub const MEMORY_TEMPERATURE: Meaning = &[Reading(TEMPERATURE_MEMORY, Unit::CELSIUS)];
pub const VR_CORE: Meaning = &[Reading(TEMPERATURE.of("vr_core"), Unit::CELSIUS)];
pub const VR_SOC: Meaning = &[Reading(TEMPERATURE.of("vr_soc"), Unit::CELSIUS)];
pub const VR_MEMORY: Meaning = &[Reading(TEMPERATURE.of("vr_memory"), Unit::CELSIUS)];
pub const HBM_STACKS: Meaning = &[Each(TEMPERATURE.of("hbm0"), 4, Unit::CELSIUS)];
/// An APU's hwmon calls its graphics temperature the edge.
pub const APU_EDGE: Meaning = &[Reading(TEMPERATURE_EDGE, Unit::CENTICELSIUS)];
pub const APU_SOC: Meaning = &[Reading(TEMPERATURE.of("soc"), Unit::CENTICELSIUS)];
pub const APU_SKIN: Meaning = &[Reading(TEMPERATURE.of("skin"), Unit::CENTICELSIUS)];

pub const SOCKET_POWER: Meaning = &[Reading(POWER, Unit::WATTS)];
/// Some Renoir firmware gives watts here. No running APU draws so few milliwatts, so those are left out.
pub const APU_POWER: Meaning = &[Reading(POWER, Unit::MILLIWATTS.at_least(200.0))];
pub const CORE_POWER: Meaning = &[Reading(RAIL_POWER.of("core"), Unit::MILLIWATTS)];
pub const SOC_POWER: Meaning = &[Reading(RAIL_POWER.of("soc"), Unit::MILLIWATTS)];
pub const CPU_POWER: Meaning = &[Reading(RAIL_POWER.of("cpu"), Unit::MILLIWATTS)];
pub const ENERGY_USED: Meaning = &[Reading(ENERGY, Unit::ENERGY_TICKS)];
pub const CORE_VOLTS: Meaning = &[Reading(VOLTAGE.of("core"), Unit::MILLIVOLTS.nonzero())];
pub const SOC_VOLTS: Meaning = &[Reading(VOLTAGE.of("soc"), Unit::MILLIVOLTS.nonzero())];
pub const MEMORY_VOLTS: Meaning = &[Reading(VOLTAGE.of("memory"), Unit::MILLIVOLTS.nonzero())];
/// A card without a fan says 0. One whose fan has stopped has a file in hwmon.
pub const FAN: Meaning = &[Reading(FAN_SPEED.of("0"), Unit::RPM.nonzero())];

pub const CORE_BUSY: Meaning = &[Reading(UTILIZATION, Unit::PERCENT)];
pub const CORE_BUSY_HUNDREDTHS: Meaning = &[Reading(UTILIZATION, Unit::CENTIPERCENT)];
pub const DIES_BUSY: Meaning = &[Role::DieActivity];
pub const MEMORY_BUSY: Meaning = &[Reading(MEMORY_ACTIVITY, Unit::PERCENT)];
pub const VIDEO_BUSY: Meaning = &[Reading(ENGINE_UTILIZATION.of("video"), Unit::PERCENT)];
pub const JPEG_BUSY: Meaning = &[Reading(ENGINE_UTILIZATION.of("jpeg"), Unit::PERCENT)];
pub const PEAK_BANDWIDTH: Meaning = &[Reading(MEMORY_BANDWIDTH_MAX, Unit::GIGA)];

pub const CORE_CLOCK: Meaning = &[Reading(CLOCK_CORE, Unit::MEGAHERTZ)];
pub const SOC_CLOCK: Meaning = &[Reading(CLOCK.of("soc"), Unit::MEGAHERTZ)];
pub const MEMORY_CLOCK: Meaning = &[Reading(CLOCK_MEMORY, Unit::MEGAHERTZ)];
pub const VIDEO_CLOCK: Meaning = &[Reading(CLOCK.of("video"), Unit::MEGAHERTZ)];

pub const LINK_WIDTH: Meaning = &[Reading(PCIE_WIDTH, Unit::LANES)];
pub const LINK_SPEED: Meaning = &[Reading(PCIE_SPEED, Unit::DECIGIGATRANSFERS)];
pub const RECOVERIES: Meaning = &[Reading(PCIE_RECOVERIES, Unit::COUNT)];
pub const REPLAYS: Meaning = &[Reading(PCIE_REPLAYS, Unit::COUNT)];
pub const XGMI_WIDTH: Meaning = &[Reading(FABRIC_WIDTH, Unit::LANES)];
pub const XGMI_SPEED: Meaning = &[Reading(FABRIC_SPEED, Unit::GIGA)];
pub const XGMI_UP: Meaning = &[Each(FABRIC_UP.of("0"), XGMI_LINKS, Unit::FLAG)];
pub const XGMI_READ: Meaning =
    &[Each(FABRIC_READ.of("0"), XGMI_LINKS, Unit::KIBIBYTES), Total(FABRIC_TRAFFIC.of("read"), Unit::KIBIBYTES)];
pub const XGMI_WRITTEN: Meaning =
    &[Each(FABRIC_WRITTEN.of("0"), XGMI_LINKS, Unit::KIBIBYTES), Total(FABRIC_TRAFFIC.of("written"), Unit::KIBIBYTES)];

pub const THROTTLE_BITS: Meaning = &[Role::ThrottleBits];
pub const CYCLES: Meaning = &[Role::Cycles];
pub const PROCHOT_CYCLES: Meaning = &[Residency(THROTTLED.of("hardware"))];
pub const POWER_CYCLES: Meaning = &[Residency(THROTTLED.of("power"))];
pub const THERMAL_CYCLES: Meaning = &[Residency(THROTTLED.of("thermal"))];
