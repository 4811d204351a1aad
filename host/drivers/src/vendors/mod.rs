//! The table of vendors. Each row ties a vendor's drivers and runtimes to the rest of the host.

mod amd;
mod huawei;
mod nvidia;

pub use amd::AMD;
pub use huawei::HUAWEI;
pub use nvidia::NVIDIA;

use crate::vendor::Vendor;

pub const VENDORS: &[Vendor] = &[AMD, NVIDIA, HUAWEI];
