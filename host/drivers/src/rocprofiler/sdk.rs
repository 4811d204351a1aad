//! Counts with librocprofiler-sdk's device counting service, once in a process.
#![allow(unsafe_code)]

use super::{Count, Counts, GpuId};
use crate::ffi::{Library, Out, foreign};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// As long as RDC counts.
const WINDOW: Duration = Duration::from_millis(10);
/// The start of `rocprofiler_agent_v0_t`, through `gpu_id`.
const AGENT_BYTES: usize = 200;
const AGENT_TYPE_GPU: u32 = 2;
/// The enums' number for version 0 of an agent or a counter's description.
const VERSION_0: u32 = 1;
const MAX_RECORDS: usize = 16_384;

/// Every id in the API is a struct of one `u64`, which is passed as that.
type Id = u64;
type SetConfig = unsafe extern "C" fn(Id, Id) -> i32;

struct Agent {
    gpu: GpuId,
    id: Id,
    context: Id,
    /// What the library is to count at the next start.
    config: &'static AtomicU64,
}

/// `rocprofiler_counter_record_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct CounterRecord {
    instance: Id,
    value: f64,
    _origin: [u64; 3],
}

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
struct Tool {
    size: usize,
    initialize: extern "C" fn(usize, usize) -> i32,
    finalize: usize,
    data: usize,
}

/// Contexts can be made only while the library calls back, and that call carries nothing of ours.
static WANTED: OnceLock<(Library, Vec<GpuId>)> = OnceLock::new();
static AGENTS: Mutex<Option<Result<Vec<Agent>, String>>> = Mutex::new(None);

/// Like [`foreign!`], it needs an `unsafe` block.
macro_rules! call {
    ($library:expr, $name:literal $($arguments:tt)*) => {
        match foreign!($library, $name $($arguments)*) {
            Some(0) => Ok(()),
            Some(status) => Err(format!("{} failed with status {status}", $name)),
            None => Err(format!("the library has no {}; rocprofiler-sdk 1.0, from ROCm 7, does", $name)),
        }
    };
}

pub fn count(path: &Path, gpus: &[GpuId], passes: &[Vec<String>]) -> Result<BTreeMap<GpuId, Counts>, String> {
    let (library, _) = *WANTED.get_or_init({
        let library = Library::load(path, &[])?;
        move || (library, gpus.into())
    });
    // SAFETY: the callback has the header's type, and gives a structure that lives as long as the process.
    unsafe {
        call!(library, "rocprofiler_force_configure", configure => extern "C" fn(u32, usize, u32, usize) -> &'static Tool)
    }?;
    let runtime = Library::load(&path.with_file_name("libhsa-runtime64.so.1"), &[])?;
    // SAFETY: the function takes no arguments.
    unsafe { call!(runtime, "hsa_init") }?;
    let agents = AGENTS.lock().take().ok_or("the library never started its tool")??;
    let offered = agents.iter().map(|agent| counters(library, agent.id)).collect::<Result<Vec<_>, _>>()?;
    let mut counts: BTreeMap<_, _> = agents.iter().map(|agent| (agent.gpu, Counts::new())).collect();
    let mut records = vec![CounterRecord::default(); MAX_RECORDS];
    for pass in passes {
        let mut started = Vec::new();
        for (agent, offered) in agents.iter().zip(&offered) {
            let ids: Option<Vec<Id>> = pass.iter().map(|name| offered.get(name).copied()).collect();
            if let Some(mut ids) = ids {
                started.extend(agent.start(library, &mut ids)?.map(|since| (agent, ids, since)));
            }
        }
        std::thread::sleep(WINDOW);
        for (agent, ids, since) in started {
            let (sums, seconds) = agent.stop(library, since, &mut records)?;
            let named = pass.iter().zip(ids).filter_map(|(name, id)| Some((name.clone(), *sums.get(&id)?)));
            counts.entry(agent.gpu).or_default().extend(named.map(|(name, sum)| (name, Count { sum, seconds })));
        }
    }
    Ok(counts)
}

impl Agent {
    /// `None` if the hardware cannot count these at once.
    fn start(&self, library: Library, ids: &mut [Id]) -> Result<Option<Instant>, String> {
        let mut config = 0;
        let list = ids.as_mut_ptr();
        let length = ids.len();
        // SAFETY: `list` points to `length` ids, and the function writes one id.
        let created = unsafe {
            call!(library, "rocprofiler_create_counter_config", self.id => Id, list => *mut Id, length => usize, &mut config => &mut Id)
        };
        if created.is_err() {
            return Ok(None);
        }
        self.config.store(config, SeqCst);
        // SAFETY: the library made this context.
        unsafe { call!(library, "rocprofiler_start_context", self.context => Id) }.map(|()| Some(Instant::now()))
    }

    /// Each counter's sum, and the seconds that it ran for.
    fn stop(
        &self,
        library: Library,
        since: Instant,
        room: &mut [CounterRecord],
    ) -> Result<(HashMap<Id, f64>, f64), String> {
        let mut filled = room.len();
        let seconds = since.elapsed().as_secs_f64();
        let mut sums = HashMap::new();
        // SAFETY: `filled` tells the library how many records `room` holds.
        unsafe {
            call!(library, "rocprofiler_sample_device_counting_service", self.context => Id, 0 => u64, 0 => u32, room.as_mut_ptr() => *mut CounterRecord, &mut filled => &mut usize)
        }?;
        // SAFETY: the library made this context.
        unsafe { call!(library, "rocprofiler_stop_context", self.context => Id) }?;
        for record in room.iter().take(filled) {
            let mut counter = 0;
            // SAFETY: the function takes an id, and writes one.
            unsafe {
                call!(library, "rocprofiler_query_record_counter_id", record.instance => Id, &mut counter => &mut Id)
            }?;
            *sums.entry(counter).or_default() += record.value;
        }
        Ok((sums, seconds))
    }
}

extern "C" fn configure(_version: u32, _runtime: usize, _priority: u32, _client: usize) -> &'static Tool {
    extern "C" fn initialize(_finalize: usize, _data: usize) -> i32 {
        *AGENTS.lock() = WANTED.get().map(|(library, gpus)| prepare(*library, gpus));
        0
    }
    &Tool { size: size_of::<Tool>(), initialize, finalize: 0, data: 0 }
}

fn prepare(library: Library, gpus: &[GpuId]) -> Result<Vec<Agent>, String> {
    type Listed = Vec<(GpuId, Id)>;
    unsafe extern "C" fn list(
        _version: u32,
        agents: *const &[u8; AGENT_BYTES],
        count: usize,
        listed: &mut Listed,
    ) -> i32 {
        // SAFETY: the library passes `count` agents, of at least the size that it was told.
        let agents = (0..count).map(|at| Out::copy_of(unsafe { **agents.add(at) }));
        listed.extend(agents.filter(|agent| agent.u32(16) == AGENT_TYPE_GPU).map(|gpu| (gpu.u32(192), gpu.u64(8))));
        0
    }
    unsafe extern "C" fn choose(context: Id, _agent: Id, set: SetConfig, config: &AtomicU64) {
        // SAFETY: the library passes `set` to be called here, with this context.
        unsafe { set(context, config.load(SeqCst)) };
    }
    let mut listed = Listed::new();
    // SAFETY: the library calls `list` with `listed` before it returns, and keeps neither.
    unsafe {
        call!(library, "rocprofiler_query_available_agents", VERSION_0 => u32, list as *const c_void => *const c_void, AGENT_BYTES => usize, &mut listed => &mut Listed)
    }?;
    let agents = listed.into_iter().filter(|(gpu, _)| gpus.contains(gpu)).map(|(gpu, id)| {
        let mut context = 0;
        let config = &*Box::leak(Box::new(AtomicU64::new(0)));
        // SAFETY: the function writes one id.
        unsafe { call!(library, "rocprofiler_create_context", &mut context => &mut Id) }?;
        // SAFETY: `choose` takes `config` as its last argument, and `config` is never freed.
        unsafe { call!(library, "rocprofiler_configure_device_counting_service", context => Id, 0 => Id, id => Id, choose as *const c_void => *const c_void, config => &AtomicU64) }?;
        Ok(Agent { gpu, id, context, config })
    });
    agents.collect()
}

/// What an agent can count, by name.
fn counters(library: Library, agent: Id) -> Result<HashMap<String, Id>, String> {
    unsafe extern "C" fn list(_agent: Id, counters: *const Id, count: usize, ids: &mut Vec<Id>) -> i32 {
        // SAFETY: the library passes `count` ids.
        ids.extend((0..count).map(|at| unsafe { *counters.add(at) }));
        0
    }
    let mut ids = Vec::new();
    // SAFETY: the library calls `list` with `ids` before it returns, and keeps neither.
    unsafe {
        call!(library, "rocprofiler_iterate_agent_supported_counters", agent => Id, list as *const c_void => *const c_void, &mut ids => &mut Vec<Id>)
    }?;
    let named = ids.into_iter().map(|id| {
        let mut info = Out::new();
        // SAFETY: version 0 of the description is smaller than an `Out`.
        unsafe { call!(library, "rocprofiler_query_counter_info", id => Id, VERSION_0 => u32, &mut info => &mut Out) }?;
        // SAFETY: after a success, the description's second word points to the counter's name.
        Ok((unsafe { CStr::from_ptr(info.u64(8) as *const c_char) }.to_string_lossy().into_owned(), id))
    });
    named.collect()
}
