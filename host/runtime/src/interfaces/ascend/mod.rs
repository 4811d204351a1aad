//! `accelmon:plugin/ascend`. Each resource is a number in a worker, which checks every request; this passes them on.

/// Sends a request about a resource, and takes from the reply the one form that it can have.
macro_rules! ask {
    ($host:ident, $resource:ident, $request:expr) => {
        ask!($host, $resource, $request, Reply::Done => ())
    };
    ($host:ident, $resource:ident, $request:expr, $reply:pat => $value:expr) => {{
        let asking = $host.table.get(&$resource)?.ask($request);
        Ok(match asking.await {
            Ok($reply) => Ok($value),
            Ok(_) => Err(super::convert::misunderstood()),
            Err(fault) => Err(fault.into()),
        })
    }};
}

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
