//! Runs one round of counting for all GPUs, and decides when to leave them alone.

use super::table::{self, CounterName};
use super::{Counts, CountsByGpu, GpuId, ROLE, RocprofilerSettings, RoundError, RoundRequest};
use crate::ffi::{installed_under, locate};
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::Finding;
use accelmon_core::own_workers::{OwnWorker, Purpose};
use accelmon_core::{Absence, Moment};
use accelmon_worker::Worker;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_FAILURES: u32 = 3;

pub struct Rounds {
    pub counters: Vec<CounterName>,
    pub every: Duration,
    settings: RocprofilerSettings,
    kfd: PathBuf,
    /// Held for a whole round.
    state: Mutex<RoundState>,
    finding: Mutex<Finding>,
}

struct RoundState {
    gpus: BTreeMap<GpuId, GpuRounds>,
    next_round: Moment,
    failures: u32,
    /// It is set once counting has been given up, and is the absence that every field then has.
    disabled_because: Option<Absence>,
}

struct GpuRounds {
    /// Each round fills this. If it is still full at the next, the GPU is gone.
    unread: Option<Result<Counts, Absence>>,
    /// While another profiler has it, it is tried less and less often.
    next_try: Moment,
    backoff: Backoff,
}

impl Rounds {
    pub fn new(root: &Path, settings: RocprofilerSettings) -> Self {
        let mut counters = settings.counters.clone().unwrap_or_else(table::usual);
        counters.sort_by_key(|counter| counter.field);
        counters.dedup_by_key(|counter| counter.field);
        Self {
            counters,
            every: settings.every.max(Duration::from_millis(100)),
            settings,
            kfd: root.join("dev/kfd"),
            state: Mutex::new(RoundState {
                gpus: BTreeMap::new(),
                next_round: Moment::DAWN,
                failures: 0,
                disabled_because: None,
            }),
            finding: Mutex::new(Finding::absent("rocprofiler has counted nothing yet", "it needs an Instinct GPU")),
        }
    }

    pub fn finding(&self) -> Finding {
        self.finding.lock().clone()
    }

    /// The first GPU to ask in a period runs the round for all. `None` if there is nothing new.
    pub fn take(&self, gpu: GpuId) -> Option<Result<Counts, Absence>> {
        let mut state = self.state.lock();
        let asked = Moment::now();
        let backoff = Backoff::new(self.every * 2, self.every * 30);
        let is_due = state.disabled_because.is_none() && asked >= state.next_round;
        state.gpus.retain(|_, gpu| !is_due || gpu.unread.is_none());
        state.gpus.entry(gpu).or_insert(GpuRounds { unread: None, next_try: Moment::DAWN, backoff });
        if is_due {
            self.run(&mut state);
            state.next_round = Moment::now() + self.every / 2;
        }
        state.disabled_because.map(Err).or_else(|| state.gpus.get_mut(&gpu)?.unread.take())
    }

    fn run(&self, state: &mut RoundState) {
        let now = Moment::now();
        state.gpus.values_mut().for_each(|gpu| gpu.unread = Some(Err(Absence::Error)));
        let due: Vec<_> = state.gpus.iter().filter(|(_, gpu)| now >= gpu.next_try).map(|(&id, _)| id).collect();
        if due.is_empty() {
            return;
        }
        let (absence, why) = match self.run_worker(due.clone()) {
            Ok(counted) => return self.distribute(state, &due, counted),
            Err(RoundError::Permission(why)) => (Some(Absence::Permission), why),
            Err(RoundError::Unsupported(why)) => (Some(Absence::Unsupported), why),
            Err(RoundError::Error(why)) => {
                state.failures += 1;
                ((state.failures >= MAX_FAILURES).then_some(Absence::Error), why)
            }
        };
        state.disabled_because = absence;
        let message = format!("rocprofiler {}: {why}", if absence.is_some() { "is off" } else { "failed" });
        tracing::warn!("{message}");
        *self.finding.lock() = Finding::problem(message, "once the cause is gone, `accelmon release` starts it afresh");
    }

    fn distribute(&self, state: &mut RoundState, asked: &[GpuId], mut counted: BTreeMap<GpuId, Counts>) {
        state.failures = 0;
        for (id, gpu) in state.gpus.iter_mut().filter(|(id, _)| asked.contains(id)) {
            match counted.remove(id) {
                Some(counts) => {
                    gpu.unread = Some(Ok(counts));
                    gpu.backoff.reset();
                }
                None => gpu.next_try = Moment::now() + gpu.backoff.next_delay(),
            }
        }
        *self.finding.lock() = match state.gpus.values().filter(|gpu| matches!(gpu.unread, Some(Err(_)))).count() {
            0 => Finding::ok("rocprofiler counts"),
            held => Finding::absent(format!("{held} of the GPUs are not counted"), "another profiler may hold them"),
        };
    }

    fn run_worker(&self, gpus: Vec<GpuId>) -> Result<CountsByGpu, RoundError> {
        let installed = || locate("librocprofiler-sdk.so", &installed_under("/opt/rocm", &["lib", "lib64"]));
        let library = self.settings.library.clone().or_else(installed);
        let library = library.ok_or(RoundError::Unsupported("there is no librocprofiler-sdk.so".into()))?;
        let passes = table::passes(&self.counters);
        let request = RoundRequest { library: library.into(), kfd: self.kfd.clone().into(), gpus, passes };
        let answer = Worker::spawn(ROLE).and_then(|mut worker| {
            // The worker has a queue on every GPU, and must not make them look busy.
            let own = OwnWorker::register(worker.pid(), Purpose::Sampling);
            let answer = worker.start(&request, self.settings.timeout);
            if !worker.stop() {
                // A worker that cannot be killed stays on the GPUs, and stays ours.
                std::mem::forget(own);
            }
            answer
        });
        answer.map_err(|error| RoundError::Error(format!("{error:#}")))?
    }
}
