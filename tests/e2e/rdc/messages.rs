//! The parts of RDC's messages that these tests use.
//!
//! They are written out here, and not generated from the server's proto, so that a changed tag there fails a test.

use prost::Message;

/// Every reply begins like this.
#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(uint32, tag = "1")]
    pub status: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Devices {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(uint32, repeated, tag = "2")]
    pub gpus: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Gpu {
    #[prost(uint32, tag = "1")]
    pub gpu_index: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct AttributesReply {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(message, required, tag = "2")]
    pub attributes: Attributes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attributes {
    #[prost(string, tag = "1")]
    pub device_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewGpuGroup {
    #[prost(uint32, tag = "1")]
    pub filling: u32,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewFieldGroup {
    #[prost(uint32, repeated, tag = "1")]
    pub field_ids: Vec<u32>,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreatedGroup {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(uint32, tag = "2")]
    pub id: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuGroup {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewMember {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
    #[prost(uint32, tag = "2")]
    pub gpu_index: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuGroupInfo {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint32, repeated, tag = "3")]
    pub members: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewWatch {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
    #[prost(uint32, tag = "2")]
    pub field_group_id: u32,
    #[prost(uint64, tag = "3")]
    pub period_microseconds: u64,
    #[prost(double, tag = "4")]
    pub max_keep_seconds: f64,
    #[prost(uint32, tag = "5")]
    pub max_keep_samples: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueQuery {
    #[prost(uint32, tag = "1")]
    pub gpu_index: u32,
    #[prost(uint32, tag = "2")]
    pub field_id: u32,
    #[prost(uint64, tag = "3")]
    pub since_milliseconds: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct LatestValue {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(uint64, tag = "6")]
    pub integer: u64,
    #[prost(double, tag = "7")]
    pub double: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct SinceValue {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(uint64, tag = "2")]
    pub next_milliseconds: u64,
    #[prost(uint64, tag = "7")]
    pub integer: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewJob {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
    #[prost(string, tag = "2")]
    pub job_id: String,
    #[prost(uint64, tag = "3")]
    pub period_microseconds: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Job {
    #[prost(string, tag = "1")]
    pub job_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct JobStats {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(message, repeated, tag = "4")]
    pub gpus: Vec<GpuUsage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuUsage {
    #[prost(uint32, tag = "1")]
    pub gpu_id: u32,
    #[prost(uint64, tag = "4")]
    pub joules: u64,
    #[prost(message, required, tag = "5")]
    pub watts: Spread,
}

#[derive(Clone, PartialEq, Message)]
pub struct Spread {
    #[prost(uint64, tag = "1")]
    pub max: u64,
    #[prost(uint64, tag = "2")]
    pub min: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct HealthWatch {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
    #[prost(uint32, tag = "2")]
    pub components: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct HealthReply {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(message, required, tag = "2")]
    pub health: Health,
}

#[derive(Clone, PartialEq, Message)]
pub struct Health {
    #[prost(uint32, tag = "1")]
    pub overall: u32,
    #[prost(message, repeated, tag = "3")]
    pub incidents: Vec<HealthIncident>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HealthIncident {
    #[prost(uint32, tag = "1")]
    pub gpu_index: u32,
    #[prost(uint32, tag = "2")]
    pub component: u32,
    #[prost(uint32, tag = "3")]
    pub health: u32,
    #[prost(message, required, tag = "4")]
    pub detail: HealthDetail,
}

#[derive(Clone, PartialEq, Message)]
pub struct HealthDetail {
    #[prost(string, tag = "1")]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewPolicy {
    #[prost(uint32, tag = "1")]
    pub group_id: u32,
    #[prost(message, required, tag = "2")]
    pub policy: Policy,
}

#[derive(Clone, PartialEq, Message)]
pub struct Policy {
    #[prost(message, required, tag = "1")]
    pub condition: PolicyCondition,
}

#[derive(Clone, PartialEq, Message)]
pub struct PolicyCondition {
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(int64, tag = "2")]
    pub threshold: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct PolicyNotice {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(message, required, tag = "3")]
    pub condition: PolicyCondition,
    #[prost(uint32, tag = "4")]
    pub group_id: u32,
    #[prost(uint64, tag = "5")]
    pub value: u64,
}
