//! What the daemon and an Ascend worker say to each other. `wit/ascend.wit` describes the same things to plugins.

use crate::compute::{self, Span};
use serde::{Deserialize, Serialize};

pub const VENDOR: &str = "huawei";
/// The worker gets a [`Start`], answers with `Result<Reply>`, and then serves [`Request`]s.
pub const ROLE: &str = "ascend";

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// The worker's number for something that it holds. None is used twice.
pub type Id = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub code: Option<i32>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FaultKind {
    /// One that `compute` has too.
    Common(compute::ErrorKind),
    Timeout,
    Hardware,
}

impl From<compute::Error> for Fault {
    fn from(error: compute::Error) -> Self {
        Self { kind: FaultKind::Common(error.kind), code: None, message: error.message }
    }
}

impl From<Fault> for compute::Error {
    fn from(fault: Fault) -> Self {
        let kind = if let FaultKind::Common(kind) = fault.kind { kind } else { compute::ErrorKind::Failed };
        kind.because(fault.message)
    }
}

/// The runtime opens and closes TSD by itself, so a worker has one or the other.
#[derive(Serialize, Deserialize)]
pub enum Start {
    Runtime { opening: compute::Opening, host_memory: u64 },
    Tsd(compute::Opening),
}

/// Each is answered with a `Result<Reply>`. A span's buffer is an [`Id`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    Allocate(compute::Place, u64),
    Create(Thing),
    Release(Id),
    Write(Id, u64, Vec<u8>),
    Read(Span),
    Elapsed {
        start: Id,
        end: Id,
    },
    Enqueue(Id, Work),
    Synchronize {
        stream: Id,
        timeout_ms: u32,
    },
    Model(Id, ModelCall),
    Tsd(TsdCall),
    /// Destroys everything in order, and lets go of the device.
    Close,
}

/// In the order in which they are destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Thing {
    Model,
    Label,
    Stream,
    PersistentStream,
    Event,
    Notify,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Work {
    Copy { source: Span, target: Span },
    Fill(Span, u8),
    Signal(Signal, Id),
}

/// A task about one other thing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Signal {
    RecordEvent,
    WaitEvent,
    ResetEvent,
    RecordNotify,
    WaitNotify,
    SetLabel,
    GotoLabel,
    Activate,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ModelCall {
    Bind { stream: Id, head: bool },
    Unbind(Id),
    EndGraph(Id, Option<u32>),
    LoadComplete,
    SetExecutor { ai_cpu: bool },
    Execute(Id),
    Abort,
    BindQueue { queue: u32, output: bool },
    Id,
    LastTask,
    Tasks,
}

#[derive(Serialize, Deserialize)]
pub enum TsdCall {
    Open { rank_size: u32, mode: Option<u32> },
    Close,
    StartQueueScheduler(Option<String>),
    StartFlowGateway { group: Option<String>, policy: u64, interval: u64 },
    SetProfilingMode(u32),
    SetAttribute(String, String),
    Listen,
    Reports,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    Api(String),
    Number(u32),
    Bytes(Vec<u8>),
    Seconds(f64),
    TaskId { task: u32, stream: u32 },
    Tasks(Vec<Task>),
    Reports(Vec<ProfilerReport>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    /// The runtime's number for its type.
    pub kind: u32,
    pub stream: u32,
    pub subject: Option<u32>,
    pub bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct ProfilerReport {
    pub module: u32,
    pub kind: u32,
    pub tag: String,
    pub data: Vec<u8>,
}
