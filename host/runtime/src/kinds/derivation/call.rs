//! One call of a derivation: its inputs as columns, and the check of what it returns.

use crate::bindings::derivation::{Column, Frame};
use crate::bindings::derivation_world::DerivationPlugin;
use crate::call_error::CallError;
use crate::kinds::resident::ResidentCall;
use crate::sandbox::Instance;
use accelmon_core::clock::WallClock;
use accelmon_core::store::Device;
use accelmon_core::{Absence, FieldId, Moment, Node};
use std::sync::Arc;
use std::time::Duration;

/// The inputs, and for each device the reason to give for an output that has no value.
pub fn gather(node: &Node, devices: &[Arc<Device>], inputs: &[Option<FieldId>], now: Moment) -> (Frame, Vec<Absence>) {
    let clock = WallClock::now();
    let blank = Column { times: vec![f64::NAN; devices.len()], values: vec![f64::NAN; devices.len()] };
    let mut columns = vec![blank; inputs.len()];
    let mut absences = vec![Absence::Unsupported; devices.len()];
    // An input that is the node's has the same value in every row.
    let own = node.own().lock();
    let read_own = |input: &Option<FieldId>| {
        input.filter(|&field| own.series(field).is_some()).map(|field| own.latest(field, now))
    };
    let of_node: Vec<_> = inputs.iter().map(read_own).collect();
    drop(own);
    for (row, device) in devices.iter().enumerate() {
        let data = device.lock();
        for ((column, input), of_node) in columns.iter_mut().zip(inputs).zip(&of_node) {
            let of_device = || input.map_or(Err(Absence::Stale), |field| data.latest(field, now));
            match of_node.clone().unwrap_or_else(of_device) {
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
    pub device_outputs: usize,
    pub node_outputs: usize,
}

#[derive(Default)]
pub struct Derived {
    /// One for each output of the devices, with a value for each row.
    pub columns: Vec<Vec<f64>>,
    pub of_node: Vec<f64>,
}

impl ResidentCall<DerivationPlugin> for Derive {
    type Output = Derived;

    async fn run(&self, instance: &mut Instance<DerivationPlugin>) -> Result<Derived, CallError> {
        let Self { frame, device_outputs, node_outputs } = self;
        let rows = frame.devices.len();
        if rows == 0 && *node_outputs == 0 {
            return Ok(Derived::default());
        }
        let sandbox = instance.store.data().sandbox.clone();
        let call = instance.exports.accelmon_plugin_derivation().call_derive(&mut instance.store, frame);
        let outcome = sandbox.meter(Duration::ZERO, call).await;
        let of_node = std::mem::take(&mut instance.store.data_mut().node_fields).values;
        let columns = instance.store.data_mut().finish_call(outcome)?;
        let is_whole = columns.len() == *device_outputs && columns.iter().all(|column| column.len() == rows);
        if rows > 0 && !is_whole {
            let rule = format!("it must return {device_outputs} outputs with a value for each of {rows} devices");
            return Err(CallError::new(&rule));
        }
        if of_node.len() != *node_outputs {
            return Err(CallError::new(&format!("it must set a value for each of its {node_outputs} node fields")));
        }
        Ok(Derived { columns, of_node })
    }
}
