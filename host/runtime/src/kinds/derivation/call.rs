//! One call of a derivation: its inputs as columns, and the check of what it returns.

use crate::bindings::derivation::{Column, Frame};
use crate::bindings::derivation_world::DerivationPlugin;
use crate::call_error::CallError;
use crate::kinds::resident::ResidentCall;
use crate::sandbox::Instance;
use accelmon_core::clock::WallClock;
use accelmon_core::store::Device;
use accelmon_core::{Absence, FieldId, Moment};
use std::sync::Arc;
use std::time::Duration;

/// The inputs, and for each device the reason to give for an output that has no value.
pub fn gather(devices: &[Arc<Device>], inputs: &[Option<FieldId>], now: Moment) -> (Frame, Vec<Absence>) {
    let clock = WallClock::now();
    let blank = Column { times: vec![f64::NAN; devices.len()], values: vec![f64::NAN; devices.len()] };
    let mut columns = vec![blank; inputs.len()];
    let mut absences = vec![Absence::Unsupported; devices.len()];
    for (row, device) in devices.iter().enumerate() {
        let data = device.lock();
        for (column, input) in columns.iter_mut().zip(inputs) {
            match input.map_or(Err(Absence::Stale), |field| data.latest(field, now)) {
                Ok(sample) => {
                    column.times[row] = clock.unix_seconds(sample.at);
                    column.values[row] = sample.value.number().unwrap_or(f64::NAN);
                }
                Err(Absence::Unsupported) => {}
                Err(why) => absences[row] = why,
            }
        }
    }
    let devices = devices.iter().map(|device| device.index.0).collect();
    (Frame { time: clock.unix_seconds(now), devices, inputs: columns }, absences)
}

pub struct Derive {
    pub frame: Frame,
    pub outputs: usize,
}

impl ResidentCall<DerivationPlugin> for Derive {
    type Output = Vec<Vec<f64>>;

    async fn run(&self, instance: &mut Instance<DerivationPlugin>) -> Result<Self::Output, CallError> {
        let rows = self.frame.devices.len();
        if rows == 0 {
            return Ok(Vec::new());
        }
        let sandbox = instance.store.data().sandbox.clone();
        let call = instance.exports.accelmon_plugin_derivation().call_derive(&mut instance.store, &self.frame);
        let outcome = sandbox.meter(Duration::ZERO, call).await;
        let columns = instance.store.data_mut().finish_call(outcome)?;
        if columns.len() != self.outputs || columns.iter().any(|column| column.len() != rows) {
            let outputs = self.outputs;
            return Err(CallError::new(&format!(
                "it must return {outputs} outputs with a value for each of {rows} devices"
            )));
        }
        Ok(columns)
    }
}
