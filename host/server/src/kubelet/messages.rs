//! The parts of the answer to `v1.PodResourcesLister/List` that name devices.

use prost::Message;

#[derive(Message)]
pub struct PodList {
    #[prost(message, repeated, tag = 1)]
    pub pods: Vec<Pod>,
}

#[derive(Message)]
pub struct Pod {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub namespace: String,
    #[prost(message, repeated, tag = 3)]
    pub containers: Vec<Container>,
}

#[derive(Message)]
pub struct Container {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, repeated, tag = 2)]
    pub allocations: Vec<Allocation>,
    #[prost(message, repeated, tag = 5)]
    pub claims: Vec<Claim>,
}

/// From a device plugin.
#[derive(Message)]
pub struct Allocation {
    #[prost(string, tag = 1)]
    pub resource: String,
    #[prost(string, repeated, tag = 2)]
    pub ids: Vec<String>,
}

/// From dynamic resource allocation (DRA).
#[derive(Message)]
pub struct Claim {
    #[prost(message, repeated, tag = 4)]
    pub devices: Vec<ClaimedDevice>,
}

#[derive(Message)]
pub struct ClaimedDevice {
    #[prost(message, repeated, tag = 1)]
    pub cdi_devices: Vec<CdiDevice>,
    #[prost(string, tag = 2)]
    pub driver: String,
    #[prost(string, tag = 4)]
    pub name: String,
}

#[derive(Message)]
pub struct CdiDevice {
    /// Such as `nvidia.com/gpu=GPU-1234`.
    #[prost(string, tag = 1)]
    pub name: String,
}
