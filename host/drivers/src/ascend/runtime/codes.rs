//! Whose fault each of the runtime's error codes is.

use accelmon_protocols::ascend::AscendErrorKind::{Common, Hardware, Timeout};
use accelmon_protocols::ascend::{AscendError, Result};
use accelmon_protocols::compute::ErrorKind::{Failed, Invalid, OutOfMemory, Unavailable, Unsupported};

pub fn check(function: &str, status: Option<i32>) -> Result<()> {
    let Some(code) = status else { return Err(Unsupported.because(format!("the library has no {function}")).into()) };
    let (kind, meaning) = match code {
        0 => return Ok(()),
        107019 | 107020 | 507012 | 507046 | 507047 => (Timeout, "timed out"),
        107023 | 507023 => (Common(Failed), "aborted"),
        107001 | 207004 => (Common(Unavailable), "no such device"),
        107005 => (Common(Invalid), "the stream and the model do not fit"),
        100000 | 107000..=107999 => (Common(Invalid), "a bad parameter"),
        207000 => (Common(Unsupported), "not supported"),
        207006 => (Common(Unavailable), "not permitted"),
        507033 => (Common(Unavailable), "the device could not be set up"),
        207001 | 207018 => (Common(OutOfMemory), "out of memory"),
        207007..=207010 | 507002 => (Common(OutOfMemory), "out of streams, tasks, events, notifies or models"),
        507010 => (Hardware, "the device's heartbeat is lost"),
        507053 | 507055 => (Hardware, "an error in device memory"),
        507054 => (Hardware, "an uncorrected ECC error in HBM"),
        507056 => (Hardware, "a link error"),
        507011 => (Common(Failed), "the model failed"),
        507013 => (Common(Failed), "a DMA error"),
        _ => (Common(Failed), "see CANN's list of error codes"),
    };
    Err(AscendError { kind, code: status, message: format!("{function} fails with {code} ({meaning})") })
}
