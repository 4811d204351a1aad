//! The runtime's functions, each with ACL's equivalent. Where a signature has grown, the longer one is called.
//!
//! Nothing here checks that a handle or a region of memory is alive. The two users of this module, `memory` and
//! `resources`, pass only those that the runtime has made and that they have not yet destroyed.
#![allow(unsafe_code)]

use super::codes::check;
use super::tasks;
use crate::ascend::toolkit;
use crate::ffi::{Library, foreign};
use accelmon_protocols::ascend::{ResourceKind, Result, Signal};
use accelmon_protocols::compute::ErrorKind::{Failed, Unsupported};
use accelmon_protocols::compute::{Capabilities, Opening, Place};

const ACL_LIBRARIES: [&str; 2] = ["libacl_rt.so", "libascendcl.so"];
const APPLICATION_MODULE: u16 = 33;
const WAIT_TO_BE_ACTIVATED: u32 = 0x7fff_ffff;

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// Memory that the runtime allocated, or a part of that.
#[derive(Clone, Copy)]
pub struct Region {
    pub place: Place,
    pub address: usize,
    pub bytes: u64,
}

impl Region {
    pub fn part(self, offset: u64, bytes: u64) -> Self {
        Self { address: self.address + offset as usize, bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Api {
    library: Library,
    device: i32,
    pub is_acl: bool,
    pub reports_tasks: bool,
}

/// With two names, the second is ACL's, and takes the same arguments or fewer. Like [`foreign!`], it needs an `unsafe` block.
macro_rules! call {
    ($api:expr, $rt:literal | $acl:literal $(, $argument:expr => $type:ty)*) => {
        call!($api, if $api.is_acl { $acl } else { $rt } $(, $argument => $type)*)
    };
    ($api:expr, $name:expr $(, $argument:expr => $type:ty)*) => {
        check($name, foreign!($api.library, $name $(, $argument => $type)*))
    };
}

impl Api {
    /// Binds the device to the calling thread, which must then make every call.
    pub fn open(opening: &Opening) -> Result<Self> {
        let device = toolkit::user_id(opening)?;
        let (library, is_acl) = match toolkit::load(opening, &["libruntime.so"]) {
            Ok(library) if library.has("rtModelCreate") => (library, false),
            Ok(_) => (toolkit::load(opening, &ACL_LIBRARIES)?, true),
            Err(error) => (toolkit::load(opening, &ACL_LIBRARIES).map_err(|_| error)?, true),
        };
        let mut api = Self { library, device, is_acl, reports_tasks: false };
        if is_acl {
            // SAFETY: the path of the configuration may be null.
            unsafe { call!(api, "aclInit", 0 => usize) }?;
        }
        // SAFETY: the function takes only a device number.
        unsafe { call!(api, "rtSetDevice" | "aclrtSetDevice", device => i32) }?;
        // SAFETY: the callback has the header's type, and lives as long as the process.
        api.reports_tasks = unsafe { call!(api, "rtSetTaskGenCallback", tasks::on_task => tasks::Callback) }.is_ok();
        Ok(api)
    }

    pub fn close(self) -> Result<()> {
        // SAFETY: the function takes only a device number.
        unsafe { call!(self, "rtDeviceReset" | "aclrtResetDevice", self.device => i32) }?;
        // SAFETY: the function takes no arguments.
        if self.is_acl { unsafe { call!(self, "aclFinalize") } } else { Ok(()) }
    }

    pub fn name(self) -> &'static str {
        if self.is_acl { "acl" } else { "rt" }
    }

    pub fn capabilities(self, host_memory: u64) -> Result<Capabilities> {
        // Kind 1 is HBM. A chip without any has DDR, which is kind 0.
        let free = |kind| {
            let mut free = 0;
            let mut total = 0;
            // SAFETY: the function takes a kind of memory, and writes two sizes.
            unsafe { call!(self, "rtMemGetInfoEx" | "aclrtGetMemInfo", kind => i32, &mut free => &mut u64, &mut total => &mut u64) }.map(|()| free)
        };
        let device_memory = free(1).ok().filter(|&free| free > 0).map_or_else(|| free(0), Ok)?;
        Ok(Capabilities {
            runtime: format!("Ascend {}, device {}", self.name(), self.device),
            no_kernels: Some("Ascend NPUs run no OpenCL kernels".into()),
            device_memory,
            host_memory,
            integrated: false,
            largest_buffer: device_memory,
        })
    }

    pub fn allocate(self, place: Place, bytes: u64) -> Result<Region> {
        let mut address = 0;
        let module = APPLICATION_MODULE;
        // SAFETY: each function writes one address, and otherwise takes integers.
        unsafe {
            match place {
                Place::Device => {
                    call!(self, "rtMalloc" | "aclrtMalloc", &mut address => &mut usize, bytes => u64, 0 => u32, module => u16)
                }
                Place::Host => {
                    call!(self, "rtMallocHost" | "aclrtMallocHost", &mut address => &mut usize, bytes => u64, module => u16)
                }
            }
        }?;
        Failed.unless(address != 0, || "the runtime allocated memory at no address".into())?;
        Ok(Region { place, address, bytes })
    }

    pub fn free(self, buffer: Region) -> Result<()> {
        // SAFETY: the runtime allocated the buffer, and it is freed only once.
        unsafe {
            match buffer.place {
                Place::Device => call!(self, "rtFree" | "aclrtFree", buffer.address => usize),
                Place::Host => call!(self, "rtFreeHost" | "aclrtFreeHost", buffer.address => usize),
            }
        }
    }

    /// Without a stream, this and `fill` return when the work is done.
    pub fn copy(self, source: Region, target: Region, stream: Option<Handle>) -> Result<()> {
        let kind = i32::from(target.place == Place::Device) + 2 * i32::from(source.place == Place::Device);
        let to = target.address;
        let room = target.bytes;
        let from = source.address;
        let bytes = source.bytes;
        // SAFETY: both regions, and the stream if there is one, stay alive until the copy is over.
        unsafe {
            match stream {
                None => {
                    call!(self, "rtMemcpy" | "aclrtMemcpy", to => usize, room => u64, from => usize, bytes => u64, kind => i32)
                }
                Some(on) => {
                    call!(self, "rtMemcpyAsync" | "aclrtMemcpyAsync", to => usize, room => u64, from => usize, bytes => u64, kind => i32, on => Handle)
                }
            }
        }
    }

    pub fn fill(self, target: Region, byte: u8, stream: Option<Handle>) -> Result<()> {
        let at = target.address;
        let bytes = target.bytes;
        let value = byte.into();
        // SAFETY: the region, and the stream if there is one, stay alive until the fill is over.
        unsafe {
            match stream {
                None => call!(self, "rtMemset" | "aclrtMemset", at => usize, bytes => u64, value => u32, bytes => u64),
                Some(on) => {
                    call!(self, "rtMemsetAsync" | "aclrtMemsetAsync", at => usize, bytes => u64, value => u32, bytes => u64, on => Handle)
                }
            }
        }
    }

    pub fn create(self, kind: ResourceKind) -> Result<Handle> {
        let mut made = Handle(0);
        let out = &mut made;
        // SAFETY: each function writes one handle, and otherwise takes integers.
        unsafe {
            match kind {
                ResourceKind::Model => {
                    call!(self, "rtModelCreate" | "aclmdlRIBuildBegin", out => &mut Handle, 0 => u32)
                }
                ResourceKind::Stream => {
                    call!(self, "rtStreamCreate" | "aclrtCreateStream", out => &mut Handle, 0 => i32)
                }
                ResourceKind::PersistentStream => {
                    let flags = if self.is_acl { 4 } else { 1 };
                    call!(self, "rtStreamCreateWithFlags" | "aclrtCreateStreamWithConfig", out => &mut Handle, 0 => i32, flags => u32)
                }
                ResourceKind::Event => call!(self, "rtEventCreate" | "aclrtCreateEvent", out => &mut Handle),
                ResourceKind::Label => call!(self, "rtLabelCreate" | "aclrtCreateLabel", out => &mut Handle),
                ResourceKind::Notify if self.is_acl => call!(self, "aclrtCreateNotify", out => &mut Handle, 0 => u64),
                ResourceKind::Notify => call!(self, "rtNotifyCreate", self.device => i32, out => &mut Handle),
            }
        }?;
        Ok(made)
    }

    pub fn destroy(self, kind: ResourceKind, it: Handle) -> Result<()> {
        // SAFETY: the handle is of this kind, and is destroyed only once.
        unsafe {
            match kind {
                ResourceKind::Model => call!(self, "rtModelDestroy" | "aclmdlRIDestroy", it => Handle),
                ResourceKind::Stream | ResourceKind::PersistentStream => {
                    call!(self, "rtStreamDestroy" | "aclrtDestroyStream", it => Handle)
                }
                ResourceKind::Event => call!(self, "rtEventDestroy" | "aclrtDestroyEvent", it => Handle),
                ResourceKind::Label => call!(self, "rtLabelDestroy" | "aclrtDestroyLabel", it => Handle),
                ResourceKind::Notify => call!(self, "rtNotifyDestroy" | "aclrtDestroyNotify", it => Handle),
            }
        }
    }

    pub fn signal(self, signal: Signal, it: Handle, on: Handle) -> Result<()> {
        // SAFETY: both handles are alive, and are of the kinds that the signal needs.
        unsafe {
            match signal {
                Signal::RecordEvent => call!(self, "rtEventRecord" | "aclrtRecordEvent", it => Handle, on => Handle),
                Signal::WaitEvent => {
                    call!(self, "rtStreamWaitEvent" | "aclrtStreamWaitEvent", on => Handle, it => Handle)
                }
                Signal::ResetEvent => call!(self, "rtEventReset" | "aclrtResetEvent", it => Handle, on => Handle),
                Signal::RecordNotify => call!(self, "rtNotifyRecord" | "aclrtRecordNotify", it => Handle, on => Handle),
                Signal::WaitNotify => {
                    call!(self, "rtNotifyWait" | "aclrtWaitAndResetNotify", it => Handle, on => Handle, 0 => u32)
                }
                Signal::SetLabel => call!(self, "rtLabelSet" | "aclrtSetLabel", it => Handle, on => Handle),
                Signal::GotoLabel => call!(self, "rtLabelGoto", it => Handle, on => Handle),
                Signal::Activate => call!(self, "rtStreamActive" | "aclrtActiveStream", it => Handle, on => Handle),
            }
        }
    }

    /// Before 2022 there is no timeout, so the daemon's limit on a call is the only one.
    pub fn synchronize(self, stream: Handle, timeout_ms: i32) -> Result<()> {
        // SAFETY: the stream is alive.
        let waited = unsafe {
            call!(self, "rtStreamSynchronizeWithTimeout" | "aclrtSynchronizeStreamWithTimeout", stream => Handle, timeout_ms => i32)
        };
        match waited {
            Err(fault) if fault.code.is_none() => {
                // SAFETY: the stream is alive.
                unsafe { call!(self, "rtStreamSynchronize" | "aclrtSynchronizeStream", stream => Handle) }
            }
            outcome => outcome,
        }
    }

    pub fn seconds_between(self, start: Handle, end: Handle) -> Result<f64> {
        let mut millis = 0.0;
        // SAFETY: both events are alive, and the function writes one `float`.
        unsafe {
            call!(self, "rtEventElapsedTime" | "aclrtEventElapsedTime", &mut millis => &mut f32, start => Handle, end => Handle)
        }?;
        Ok(f64::from(millis) / 1e3)
    }

    pub fn bind(self, model: Handle, stream: Handle, head: bool) -> Result<()> {
        let flag = if head { 0 } else { WAIT_TO_BE_ACTIVATED };
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe {
            call!(self, "rtModelBindStream" | "aclmdlRIBindStream", model => Handle, stream => Handle, flag => u32)
        }
    }

    pub fn unbind(self, model: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe { call!(self, "rtModelUnbindStream" | "aclmdlRIUnbindStream", model => Handle, stream => Handle) }
    }

    pub fn end_graph(self, model: Handle, stream: Handle, flags: Option<u32>) -> Result<()> {
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe {
            match flags {
                Some(flags) if !self.is_acl || flags != 0 => {
                    call!(self, "rtEndGraphEx", model => Handle, stream => Handle, flags => u32)
                }
                _ => call!(self, "rtEndGraph" | "aclmdlRIEndTask", model => Handle, stream => Handle),
            }
        }
    }

    pub fn load_complete(self, model: Handle) -> Result<()> {
        // SAFETY: the model is alive, and the reserved argument is null.
        unsafe { call!(self, "rtModelLoadComplete" | "aclmdlRIBuildEnd", model => Handle, 0 => usize) }
    }

    pub fn set_executor(self, model: Handle, ai_cpu: bool) -> Result<()> {
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe { call!(self, "rtModelExecutorSet", model => Handle, 1 + u8::from(ai_cpu) => u8) }
    }

    pub fn execute(self, model: Handle, on: Handle) -> Result<()> {
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe { call!(self, "rtModelExecute" | "aclmdlRIExecuteAsync", model => Handle, on => Handle, 0 => u32) }
    }

    pub fn abort(self, model: Handle) -> Result<()> {
        // SAFETY: the model is alive.
        unsafe { call!(self, "rtModelAbort" | "aclmdlRIAbort", model => Handle) }
    }

    pub fn bind_queue(self, model: Handle, queue: u32, output: bool) -> Result<()> {
        // SAFETY: the handles are alive, and any other argument is an integer.
        unsafe { call!(self, "rtModelBindQueue", model => Handle, queue => u32, output.into() => u32) }
    }

    pub fn model_id(self, model: Handle) -> Result<u32> {
        let mut id = 0;
        // SAFETY: the model is alive, and the function writes one id.
        unsafe { call!(self, "rtModelGetId" | "aclmdlRIGetId", model => Handle, &mut id => &mut u32) }.map(|()| id)
    }

    /// The task's id and its stream's.
    pub fn last_task(self, model: Handle) -> Result<(u32, u32)> {
        let mut task = 0;
        let mut stream = u32::MAX;
        // SAFETY: the model is alive, and the function writes at most two ids.
        unsafe { call!(self, "rtModelGetTaskId", model => Handle, &mut task => &mut u32, &mut stream => &mut u32) }?;
        Unsupported.unless(stream != u32::MAX, || "this rtModelGetTaskId tells no stream".into())?;
        Ok((task, stream))
    }
}
