//! What the daemon and an Ascend worker say to each other. `wit/ascend.wit` describes the same calls to plugins.

use crate::compute::{self, Span};
use accelmon_worker::{Reply, ReplyTo, Service};
use serde::{Deserialize, Serialize};

pub struct AscendService;

impl Service for AscendService {
    type Start = Start;
    /// The name of the API that the worker has found.
    type Hello = String;
    type Refusal = AscendError;
    type Request = AscendRequest;
}

pub type Result<T, E = AscendError> = std::result::Result<T, E>;

/// The worker's number for a resource that it holds. No number is used twice.
pub type Id = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AscendError {
    pub kind: AscendErrorKind,
    pub code: Option<i32>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AscendErrorKind {
    /// One that `compute` has too.
    Common(compute::ErrorKind),
    Timeout,
    Hardware,
}

impl From<compute::Error> for AscendError {
    fn from(error: compute::Error) -> Self {
        Self { kind: AscendErrorKind::Common(error.kind), code: None, message: error.message }
    }
}

impl From<AscendError> for compute::Error {
    fn from(fault: AscendError) -> Self {
        let kind = if let AscendErrorKind::Common(kind) = fault.kind { kind } else { compute::ErrorKind::Failed };
        kind.because(fault.message)
    }
}

/// The runtime opens and closes TSD by itself, so a worker has one or the other.
#[derive(Serialize, Deserialize)]
pub enum Start {
    Runtime { opening: compute::Opening, host_memory: u64 },
    Tsd(compute::Opening),
}

/// A span's buffer is an [`Id`].
#[derive(Serialize, Deserialize)]
pub enum AscendRequest {
    Allocate(compute::Place, u64, ReplyTo<Result<Id>>),
    Create(ResourceKind, ReplyTo<Result<Id>>),
    Release(Id, ReplyTo<Result<()>>),
    Write(Id, u64, Vec<u8>, ReplyTo<Result<()>>),
    Read(Span, ReplyTo<Result<Vec<u8>>>),
    /// The seconds between two events.
    Elapsed {
        start: Id,
        end: Id,
        reply: ReplyTo<Result<f64>>,
    },
    Enqueue(Id, Work, ReplyTo<Result<()>>),
    Synchronize {
        stream: Id,
        timeout_ms: u32,
        reply: ReplyTo<Result<()>>,
    },
    Model(Id, ModelCall, ReplyTo<Result<()>>),
    ModelId(Id, ReplyTo<Result<u32>>),
    /// The id of a model's last task, and that of the task's stream.
    LastTask(Id, ReplyTo<Result<(u32, u32)>>),
    Tasks(Id, ReplyTo<Result<Vec<Task>>>),
    Tsd(TsdCall, ReplyTo<Result<()>>),
    ProfilerReports(ReplyTo<Result<Vec<ProfilerReport>>>),
    /// Destroys everything in order, and lets go of the device.
    Close(ReplyTo<Result<()>>),
}

impl AscendRequest {
    /// Answers with an error, for a request that is meant for the other kind of worker.
    pub fn refuse(self, why: &str) -> Reply {
        let error = AscendError::from(compute::ErrorKind::Invalid.because(why));
        match self {
            Self::Allocate(.., reply) | Self::Create(_, reply) | Self::ModelId(_, reply) => reply.with(Err(error)),
            Self::Release(_, reply)
            | Self::Write(.., reply)
            | Self::Enqueue(.., reply)
            | Self::Synchronize { reply, .. }
            | Self::Model(.., reply)
            | Self::Tsd(_, reply)
            | Self::Close(reply) => reply.with(Err(error)),
            Self::Read(_, reply) => reply.with(Err(error)),
            Self::Elapsed { reply, .. } => reply.with(Err(error)),
            Self::LastTask(_, reply) => reply.with(Err(error)),
            Self::Tasks(_, reply) => reply.with(Err(error)),
            Self::ProfilerReports(reply) => reply.with(Err(error)),
        }
    }
}

/// In the order in which they are destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ResourceKind {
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

/// A task that concerns one other resource.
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
