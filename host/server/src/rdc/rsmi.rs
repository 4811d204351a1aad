//! The `Rsmi` and `RdcAdmin` services: temperatures, fans and an echo.

use super::proto::rdc_admin_server::RdcAdmin;
use super::proto::rsmi_server::Rsmi;
use super::{Rdc, devices, proto};
use accelmon_core::catalog::{FAN_DUTY, FAN_SPEED, Family, TEMPERATURE};
use accelmon_core::device::LimitKind::{self, *};
use accelmon_core::device::attribute;
use accelmon_core::store::Device;
use accelmon_core::{Absence, FieldId};
use std::sync::Arc;
use tonic::{Request, Response, Result};

const SENSORS: [&str; 7] = ["edge", "junction", "memory", "hbm0", "hbm1", "hbm2", "hbm3"];
/// The metrics from 1 on. Metric 0 is the reading.
const LIMITS: [LimitKind; 13] = [
    Max,
    Min,
    MaxHysteresis,
    MinHysteresis,
    Critical,
    CriticalHysteresis,
    Emergency,
    EmergencyHysteresis,
    CriticalMin,
    CriticalMinHysteresis,
    Offset,
    Lowest,
    Highest,
];
/// The scale of amdgpu's fans, for drivers that state none.
const USUAL_DUTY_SCALE: f64 = 255.0;

/// librocm_smi64's codes, which are not RDC's.
#[derive(Clone, Copy)]
enum SmiCode {
    BadArgument = 1,
    NotSupported = 2,
    Permission = 4,
    NoData = 14,
    UnexpectedData = 15,
}

impl From<Absence> for SmiCode {
    fn from(absence: Absence) -> Self {
        match absence {
            Absence::Unsupported => Self::NotSupported,
            Absence::Permission => Self::Permission,
            Absence::Suspended | Absence::Stale | Absence::Lost => Self::NoData,
            Absence::Error => Self::UnexpectedData,
        }
    }
}

impl Rdc {
    fn smi_device(&self, index: u32) -> Result<Arc<Device>, SmiCode> {
        self.rdc_devices().device(index).cloned().map_err(|_| SmiCode::BadArgument)
    }

    fn temperature(&self, query: &proto::TemperatureQuery) -> Result<f64, SmiCode> {
        let device = self.smi_device(query.dv_ind)?;
        let field = TEMPERATURE.of(SENSORS.get(query.sensor_type as usize).ok_or(SmiCode::BadArgument)?);
        let Some(limit) = (query.metric as usize).checked_sub(1) else { return read(&device, field) };
        let kind = *LIMITS.get(limit).ok_or(SmiCode::BadArgument)?;
        let identity = device.identity();
        let limit = identity.info.limits.iter().find(|limit| limit.field == field && limit.kind == kind);
        limit.map(|limit| limit.value).ok_or(SmiCode::NotSupported)
    }

    /// A fan's reading, and the number that stands for full duty.
    fn fan(&self, query: &proto::FanQuery, family: Family) -> Result<(f64, f64), SmiCode> {
        let device = self.smi_device(query.dv_ind)?;
        let reading = read(&device, family.nth(query.sensor_ind as usize).ok_or(SmiCode::NotSupported)?)?;
        Ok((reading, devices::number(&device, attribute::FAN_DUTY_SCALE).unwrap_or(USUAL_DUTY_SCALE)))
    }
}

fn read(device: &Device, field: FieldId) -> Result<f64, SmiCode> {
    device.latest(field)?.value.number().ok_or(SmiCode::UnexpectedData)
}

/// A reply's value and its `ret_val`, which is 0 for success.
fn split(outcome: Result<f64, SmiCode>) -> (i64, u64) {
    match outcome {
        Ok(value) => (value.round() as i64, 0),
        Err(code) => (0, code as u64),
    }
}

#[tonic::async_trait]
impl Rsmi for Rdc {
    async fn get_num_devices(&self, _: Request<proto::Empty>) -> Result<Response<proto::DeviceCount>> {
        Ok(proto::DeviceCount { val: self.rdc_devices().cards.len() as u64, ret_val: 0 }.into())
    }

    async fn get_temperature(&self, query: Request<proto::TemperatureQuery>) -> Result<Response<proto::Temperature>> {
        let (temperature, ret_val) = split(self.temperature(query.get_ref()).map(|celsius| celsius * 1e3));
        Ok(proto::Temperature { temperature, ret_val }.into())
    }

    async fn get_fan_rpms(&self, query: Request<proto::FanQuery>) -> Result<Response<proto::FanRpms>> {
        let (rpms, ret_val) = split(self.fan(query.get_ref(), FAN_SPEED).map(|(rpm, _)| rpm));
        Ok(proto::FanRpms { rpms, ret_val }.into())
    }

    async fn get_fan_speed(&self, query: Request<proto::FanQuery>) -> Result<Response<proto::FanSpeed>> {
        let (speed, ret_val) = split(self.fan(query.get_ref(), FAN_DUTY).map(|(duty, scale)| duty * scale));
        Ok(proto::FanSpeed { speed, ret_val }.into())
    }

    async fn get_fan_speed_max(&self, query: Request<proto::FanQuery>) -> Result<Response<proto::FanSpeedMax>> {
        let (scale, ret_val) = split(self.fan(query.get_ref(), FAN_DUTY).map(|(_, scale)| scale));
        Ok(proto::FanSpeedMax { max_speed: scale as u64, ret_val }.into())
    }
}

#[tonic::async_trait]
impl RdcAdmin for Rdc {
    async fn verify_connection(&self, challenge: Request<proto::Challenge>) -> Result<Response<proto::Echo>> {
        Ok(proto::Echo { echo_magic_num: challenge.get_ref().magic_num }.into())
    }
}
