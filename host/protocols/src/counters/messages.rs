//! What a counter provider has, is asked, and answers. `wit/counters.wit` describes each part.

use serde::{Deserialize, Serialize};

/// By GPA's numbers.
pub const BLOCKS: [&str; 49] = [
    "cpf", "ia", "vgt", "pa", "sc", "spi", "sq", "sx", "ta", "td", "tcp", "tcc", "tca", "db", "cb", "gds", "srbm",
    "grbm", "grbm-se", "rlc", "dma", "mc", "cpg", "cpc", "wd", "tcs", "atc", "atc-l2", "mc-vm-l2", "ea", "rpb", "rmi",
    "umcch", "ge", "gl1a", "gl1c", "gl1cg", "gl2a", "gl2c", "cha", "chc", "chcg", "gus", "gcr", "ph", "utc-l1",
    "ge-dist", "ge-se", "df-mall",
];

/// In the order of Vulkan's pipeline statistics.
pub const STATISTICS: [&str; 11] = [
    "input_vertices",
    "input_primitives",
    "vertex_invocations",
    "geometry_invocations",
    "geometry_primitives",
    "clipping_invocations",
    "clipping_primitives",
    "fragment_invocations",
    "tessellation_patches",
    "tessellation_invocations",
    "compute_invocations",
];

/// The invocations in each group of the host's own shader.
pub const GROUP_SIZE: u64 = 64;
pub const ALL_SHADERS: u8 = 0x7f;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Scope {
    WholeDevice,
    OwnWork,
    Simulated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Properties {
    pub provider: String,
    pub scope: Scope,
    /// Each of these is the reason, if the provider cannot do that.
    pub no_counters: Option<String>,
    pub no_spm: Option<String>,
    pub no_thread_trace: Option<String>,
    pub no_timing: Option<String>,
    pub no_query: Option<String>,
    pub max_thread_trace_bytes: u64,
    pub shader_engines: u32,
    /// Only those that are available.
    pub blocks: Vec<BlockProperties>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockProperties {
    /// A member of [`BLOCKS`].
    pub block: String,
    pub instances: u32,
    pub max_event: u32,
    pub global_only_counters: u32,
    /// All that an instance can count at once.
    pub counters: u32,
    pub spm_counters: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterId {
    pub block: String,
    /// `None` for the sum of all.
    pub instance: Option<u32>,
    pub event: u32,
}

/// For a name that has been checked.
pub fn block_number(name: &str) -> usize {
    BLOCKS.iter().position(|block| *block == name).unwrap_or_default()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub internal_operations: bool,
    pub flush_caches: bool,
    /// GPA's bits.
    pub shader_mask: Option<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spm {
    pub counters: Vec<CounterId>,
    pub interval_cycles: u32,
    pub memory_limit: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreadTrace {
    pub suppress_instruction_tokens: bool,
    /// 0 for all.
    pub engine_mask: u32,
    /// 0 for the most.
    pub memory_limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PipePoint {
    Top,
    Bottom,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Cumulative(Vec<CounterId>),
    Trace { spm: Option<Spm>, thread_trace: Option<ThreadTrace> },
    Timing { before: PipePoint, after: PipePoint },
    Query,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    /// With the entry point `main`, and at most a storage buffer at set 0, binding 0. `None` for the host's own shader.
    pub spirv: Option<Vec<u32>>,
    pub groups: [u32; 3],
    /// It is zeroed before each pass.
    pub buffer_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleRequest {
    pub kind: Kind,
    pub options: Options,
    pub dispatch: Dispatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Data {
    /// One for each counter asked for.
    Counts(Vec<u64>),
    Trace(Vec<u8>),
    Timestamps {
        begin: u64,
        end: u64,
        tick_seconds: f64,
    },
    /// One for each of [`STATISTICS`].
    Statistics(Vec<u64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub scope: Scope,
    pub passes: u32,
    pub data: Data,
}
