//! What each of RDC's field ids means here, and its unit there. Where versions differ, 7.0 decides.

use super::entities::RdcDevices;
use super::status::{Code, RdcResult};
use super::{SHORT_TEXT, devices, fit};
use accelmon_core::catalog::{self, *};
use accelmon_core::device::attribute;
use accelmon_core::health::kind;
use accelmon_core::{FieldId, FieldInfo, Node, Value};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

pub const MEGABITS_PER_BYTE: f64 = 8.0 / 1e6;
const PAGE_FAULT_XID: u32 = 31;
const GIGABYTES_PER_BYTE: f64 = 1e-9;

/// Ids that RDC accepts and that no driver reads. RDC computes 814 as a mean divided by cycles, which means nothing.
const UNREAD: [u32; 4] = [814, 3000, 3004, 3005];
const PROFILER: RangeInclusive<u32> = 800..=853;
/// RDC's profiler reports most rates as a count over this interval.
const PROFILER_SECONDS: f64 = 0.01;

#[derive(Clone, Copy)]
pub enum FieldSource {
    Stored(FieldId, Conversion),
    Fixed(Constant),
    /// Events of this kind, or with this Xid.
    Events(&'static str, Option<u32>),
    Unread,
}

#[derive(Clone, Copy)]
pub enum Conversion {
    /// Multiplies by this factor to get RDC's unit, and rounds to a whole number.
    Scale(f64),
    /// A share of the memory's peak bandwidth, to GB/s.
    ShareOfBandwidth,
    /// As `Scale`, but keeping the fraction.
    Double(f64),
}

#[derive(Clone, Copy)]
pub enum Constant {
    DeviceCount,
    Model,
    Uuid,
    PartitionCount,
    Decimal(&'static str),
    /// The name of an attribute, and the prefix before its hexadecimal digits.
    Hexadecimal(&'static str, &'static str),
}

/// A value as RDC's clients get it.
pub enum RdcValue {
    Integer(i64),
    Double(f64),
    Text(String),
}

static BUILT_IN: LazyLock<HashMap<u32, FieldSource>> = LazyLock::new(|| {
    let fields = catalog::hardware_fields();
    let stored = |id: FieldId| match &fields[id.index()] {
        field if field.rdc_id.is_some_and(|id| PROFILER.contains(&id)) => {
            FieldSource::Stored(id, Conversion::Double(profiler_scale(id, field)))
        }
        field => FieldSource::Stored(id, Conversion::Scale(scale(id, field))),
    };
    let own = (0..).map(FieldId).zip(&fields).filter_map(|(id, field)| Some((field.rdc_id?, stored(id))));
    let others = [
        (1, FieldSource::Fixed(Constant::DeviceCount)),
        (2, FieldSource::Fixed(Constant::Model)),
        (3, FieldSource::Fixed(Constant::Decimal(attribute::MODULE_ID))),
        (4, FieldSource::Fixed(Constant::Hexadecimal(attribute::PCI_DEVICE_ID, "0x"))),
        (5, FieldSource::Fixed(Constant::Hexadecimal(attribute::PCI_REVISION, "0x"))),
        (6, FieldSource::Fixed(Constant::Hexadecimal(attribute::ARCHITECTURE, "gfx"))),
        (7, FieldSource::Fixed(Constant::Decimal(attribute::COMPUTE_UNITS))),
        (8, FieldSource::Fixed(Constant::Uuid)),
        (9, FieldSource::Fixed(Constant::PartitionCount)),
        (507, FieldSource::Stored(MEMORY_ACTIVITY, Conversion::ShareOfBandwidth)),
        (508, stored(UTILIZATION)),
        (811, stored(COUNTED_ACTIVITY.of("vector"))),
        (854, FieldSource::Fixed(Constant::Decimal(attribute::KFD_ID))),
        (2000, FieldSource::Events(kind::PAGE_FAULT, Some(PAGE_FAULT_XID))),
        (2001, FieldSource::Events(kind::THERMAL, None)),
        (2002, FieldSource::Events(kind::RESET_BEGIN, None)),
        (2003, FieldSource::Events(kind::RESET_END, None)),
        (550, stored(BAD_PAGES.of("retired"))),
    ];
    let notices = (2004..).zip(kind::PROGRAM_NOTICES.map(|kind| FieldSource::Events(kind, None)));
    UNREAD.into_iter().map(|id| (id, FieldSource::Unread)).chain(others).chain(notices).chain(own).collect()
});

fn scale(id: FieldId, field: &FieldInfo) -> f64 {
    match field.unit.as_str() {
        _ if id == PCIE_BANDWIDTH => MEGABITS_PER_BYTE,
        _ if id == MEMORY_BANDWIDTH_MAX => GIGABYTES_PER_BYTE,
        "bytes" if field.family.starts_with("fabric") => 1.0 / 1024.0,
        "celsius" | "seconds" => 1e3,
        "watts" => 1e6,
        "ratio" => 100.0,
        _ => 1.0,
    }
}

fn profiler_scale(id: FieldId, field: &FieldInfo) -> f64 {
    match field.unit.as_str() {
        _ if id == SM_ACTIVITY || id == COUNTED_ACTIVITY.of("engine") || field.family == "counted_operations" => 1.0,
        "bytes_per_second" => 1.0 / 1024.0,
        "per_second" => PROFILER_SECONDS,
        _ => scale(id, field),
    }
}

pub fn meaning(node: &Node, id: u32) -> RdcResult<FieldSource> {
    let derived = || {
        let (field, _) = node.fields().iter().skip(HARDWARE_FIELDS).find(|(_, field)| field.rdc_id == Some(id))?;
        Some(FieldSource::Stored(field, Conversion::Double(1.0)))
    };
    BUILT_IN.get(&id).copied().or_else(derived).ok_or(Code::NotSupported)
}

impl Conversion {
    /// `peak_bandwidth` is asked for only if it is needed.
    pub fn apply(self, value: Value, peak_bandwidth: impl FnOnce() -> RdcResult<f64>) -> RdcResult<RdcValue> {
        Ok(match (value, self) {
            (Value::Text(text), _) => RdcValue::Text(fit(&text, SHORT_TEXT)),
            (Value::Number(number), Self::Double(scale)) => RdcValue::Double(number * scale),
            (Value::Number(number), Self::Scale(scale)) => RdcValue::Integer((number * scale).round() as i64),
            (Value::Number(share), Self::ShareOfBandwidth) => {
                RdcValue::Integer((share * peak_bandwidth()? * GIGABYTES_PER_BYTE).round() as i64)
            }
        })
    }
}

impl Constant {
    pub fn read(self, rdc_devices: &RdcDevices, entity: u32) -> RdcResult<RdcValue> {
        let device = rdc_devices.device(entity)?;
        let info = &device.identity().info;
        let hexadecimal = |name, prefix| i64::from_str_radix(info.attributes.get(name)?.strip_prefix(prefix)?, 16).ok();
        let value = match self {
            Self::DeviceCount => Some(RdcValue::Integer(rdc_devices.cards.len() as i64)),
            Self::Model => Some(RdcValue::Text(fit(&info.model, SHORT_TEXT))),
            Self::Uuid => info.uuid.as_ref().map(|uuid| RdcValue::Text(fit(uuid, SHORT_TEXT))),
            Self::PartitionCount => Some(RdcValue::Integer(rdc_devices.card(entity)?.partitions().len() as i64)),
            Self::Decimal(name) => devices::number(device, name).map(RdcValue::Integer),
            Self::Hexadecimal(name, prefix) => hexadecimal(name, prefix).map(RdcValue::Integer),
        };
        value.ok_or(Code::NotFound)
    }
}
