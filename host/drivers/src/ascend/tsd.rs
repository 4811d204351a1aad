//! TSD by hand, through libtsdclient. Calls that the library would silently ignore are refused.
#![allow(unsafe_code)]

use super::{profiler, toolkit};
use crate::ffi::{Library, foreign};
use accelmon_protocols::ascend::{AscendError, AscendErrorKind, AscendRequest, Result, TsdCall};
use accelmon_protocols::compute::ErrorKind::{Failed, Invalid, OutOfMemory, Unsupported};
use accelmon_protocols::compute::Opening;
use accelmon_worker::Reply;
use std::ffi::{CString, c_char};

const MAX_TEXT_BYTES: usize = 255;

#[repr(C)]
struct FlowGateway {
    group: *const c_char,
    policy: u64,
    interval: u64,
    reserved: [u8; 128],
}

pub struct Tsd {
    library: Library,
    device: u32,
    is_open: bool,
    was_used: bool,
}

/// Like [`foreign!`], it needs an `unsafe` block.
macro_rules! call {
    ($tsd:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        check($name, foreign!($tsd.library, $name $(, $argument => $type)*))
    };
}

impl Tsd {
    pub fn load(opening: &Opening) -> Result<Self> {
        let device = toolkit::user_id(opening)? as u32;
        Ok(Self { library: toolkit::load(opening, &["libtsdclient.so"])?, device, is_open: false, was_used: false })
    }

    pub fn handle(&mut self, request: AscendRequest) -> Reply {
        match request {
            AscendRequest::Tsd(call, reply) => reply.with(self.call(call)),
            AscendRequest::ProfilerReports(reply) => reply.with(Ok(profiler::take())),
            AscendRequest::Close(reply) if self.is_open => reply.with(self.call(TsdCall::Close)),
            AscendRequest::Close(reply) => reply.with(Ok(())),
            other => other.refuse("a worker that has TSD has no runtime"),
        }
    }

    fn call(&mut self, call: TsdCall) -> Result<()> {
        let device = self.device;
        let pointer = |text: &Option<CString>| text.as_ref().map_or(std::ptr::null(), |text| text.as_ptr());
        let opened = match call {
            // SAFETY: the function takes only integers.
            TsdCall::Open { rank_size, mode: None } => unsafe {
                call!(self, "TsdOpen", device => u32, rank_size => u32)
            },
            TsdCall::Open { rank_size, mode: Some(mode) } => {
                Invalid.unless(mode <= 1, || format!("the mode is 0 for die or 1 for chip, not {mode}"))?;
                // SAFETY: the function takes only integers.
                unsafe { call!(self, "TsdOpenEx", device => u32, rank_size => u32, mode => u32) }
            }
            TsdCall::StartQueueScheduler(group) => {
                let group = group.map(c_text).transpose()?;
                // SAFETY: the name is null or a C string that outlives the call.
                unsafe { call!(self, "TsdInitQs", device => u32, pointer(&group) => *const c_char) }
            }
            TsdCall::StartFlowGateway { group, policy, interval } => {
                let group = group.map(c_text).transpose()?;
                let gateway = FlowGateway { group: pointer(&group), policy, interval, reserved: [0; 128] };
                // SAFETY: the structure has the header's layout, and its name outlives the call.
                unsafe { call!(self, "TsdInitFlowGw", device => u32, &gateway => &FlowGateway) }
            }
            TsdCall::Close => {
                self.is_open = false;
                // SAFETY: the function takes only integers.
                return unsafe { call!(self, "TsdClose", device => u32) };
            }
            TsdCall::SetProfilingMode(mode) => {
                Invalid.unless(self.is_open, || "the profiling mode can be set only while TSD is open".into())?;
                // SAFETY: the function takes only integers.
                return unsafe { call!(self, "UpdateProfilingMode", device => u32, mode => u32) };
            }
            TsdCall::SetAttribute(key, value) => {
                let is_known = key == "RunMode" && ["PROCESS_MODE", "THREAD_MODE"].contains(&value.as_str());
                Invalid.unless(is_known, || "the one attribute is RunMode, as PROCESS_MODE or THREAD_MODE".into())?;
                Invalid.unless(!self.was_used, || "RunMode must be set before the device is first used".into())?;
                let key = c_text(key)?;
                let value = c_text(value)?;
                // SAFETY: both arguments are C strings that outlive the call.
                return unsafe {
                    call!(self, "TsdSetAttr", key.as_ptr() => *const c_char, value.as_ptr() => *const c_char)
                };
            }
            TsdCall::Listen => {
                // SAFETY: the callback has the header's type, and lives as long as the process.
                return unsafe {
                    call!(self, "TsdSetMsprofReporterCallback", profiler::on_report => profiler::Callback)
                };
            }
        };
        self.is_open = self.is_open || opened.is_ok();
        self.was_used = true;
        opened
    }
}

fn c_text(text: String) -> Result<CString> {
    let text = CString::new(text).ok().filter(|text| text.count_bytes() <= MAX_TEXT_BYTES);
    Ok(text.ok_or_else(|| Invalid.because(format!("a name has at most {MAX_TEXT_BYTES} bytes, and no NUL")))?)
}

fn check(function: &str, status: Option<i32>) -> Result<()> {
    use AscendErrorKind::{Common, Hardware};
    let (kind, meaning) = match status {
        None => return Err(Unsupported.because(format!("the library has no {function}")).into()),
        Some(0) => return Ok(()),
        Some(34 | 40) => (Common(Invalid), "a bad parameter"),
        Some(31) => (Common(Failed), "the device refused or did not answer"),
        Some(100) => (Common(OutOfMemory), "the device has too many processes"),
        Some(101 | 103) => (Common(Failed), "a package is damaged or failed verification"),
        Some(102) => (Hardware, "the device is disconnected"),
        Some(200) => (Common(Unsupported), "not supported on this platform"),
        Some(_) => (Common(Failed), "an internal error"),
    };
    Err(AscendError {
        kind,
        code: status,
        message: format!("{function} fails with {} ({meaning})", status.unwrap_or_default()),
    })
}
