//! Computes on one GPU through OpenCL, in a worker. The daemon never loads the library.
#![allow(unsafe_code)]

mod buffers;
mod kernels;
mod platforms;

pub(crate) use buffers::OpenCl;
pub use platforms::OpenClVendor;
pub(crate) use platforms::find_pocl;

use accelmon_protocols::compute::{self, ComputeService, Error, ErrorKind};
use accelmon_worker::Role;
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};
use opencl3::event::Event;
use std::time::Duration;

pub const ROLE: Role<ComputeService> =
    Role::new("opencl", |opening| compute::start(|| Ok(Box::new(OpenCl::open(platforms::find_gpu(&opening)?)?))));

/// Words an error of the runtime. `action` continues "OpenCL cannot ...".
fn cannot(action: &'static str) -> impl Fn(ClError) -> Error {
    move |error| {
        let is_full = matches!(error.0, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY);
        let kind = if is_full { ErrorKind::OutOfMemory } else { ErrorKind::Failed };
        kind.because(format!("OpenCL cannot {action}: {error}"))
    }
}

/// Waits for a command, and gives the time that the device spent on it.
fn finish(command: opencl3::Result<Event>, action: &'static str) -> Result<Duration, Error> {
    let timed = command.and_then(|event| {
        event.wait()?;
        Ok(event.profiling_command_end()?.saturating_sub(event.profiling_command_start()?))
    });
    timed.map(Duration::from_nanos).map_err(cannot(action))
}
