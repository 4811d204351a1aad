//! `accelmon:plugin/ascend`. Each resource is a number in a worker, which checks every request; this passes them on.

macro_rules! released_on_drop {
    () => {
        async fn drop(&mut self, resource: Handle) -> wasmtime::Result<()> {
            self.release(resource).await
        }
    };
}

mod convert;
mod model;
mod objects;
mod runtime;
mod stream;
mod tsd;

use crate::active::AscendObject;
use crate::bindings::ascend::{Fault, Host};
use crate::interfaces::device_work::DeviceWorkHost;

type Handle = wasmtime::component::Resource<AscendObject>;
/// The outer error is a trap, for a handle that is not the guest's.
type Answer<T> = wasmtime::Result<Result<T, Fault>>;

impl Host for DeviceWorkHost<'_> {}
