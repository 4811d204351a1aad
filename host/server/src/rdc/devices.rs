//! Discovery: devices' names, their partitions, and versions.

use super::status::{Code, RdcResult};
use super::{Rdc, SHORT_TEXT, fit, proto};
use accelmon_core::device::attribute;
use accelmon_core::store::Device;
use std::str::FromStr;

const PROGRAM: &str = concat!("accelmon ", env!("CARGO_PKG_VERSION"));
/// RDC asks for amdsmi's version, and we use none.
const LIBRARY: &str = "none";
const COMPUTE_DIES_RESOURCE: u32 = 0;

impl Rdc {
    pub(super) fn attributes(&self, entity: u32) -> RdcResult<proto::AttributesReply> {
        let identity = self.rdc_devices().device(entity).map_err(|_| Code::SmiError)?.identity();
        let attributes = Some(proto::Attributes { device_name: fit(&identity.info.model, SHORT_TEXT) });
        Ok(proto::AttributesReply { status: 0, attributes })
    }

    pub(super) fn partition_count(&self, entity: u32) -> RdcResult<proto::PartitionCount> {
        Ok(proto::PartitionCount {
            status: 0,
            num_partition: self.rdc_devices().card(entity)?.partitions().len() as u32,
        })
    }

    pub(super) fn profile(&self, query: &proto::ProfileQuery) -> RdcResult<proto::Profile> {
        let dies = number(self.rdc_devices().device(query.entity_index)?, attribute::COMPUTE_DIES);
        let dies = dies.filter(|_| query.resource_type == COMPUTE_DIES_RESOURCE).ok_or(Code::NotSupported)?;
        Ok(proto::Profile { status: 0, partition_resource: dies, num_partitions_share_resource: 1 })
    }
}

pub fn program_version(component: u32) -> RdcResult<proto::Version> {
    only_version(component, PROGRAM)
}

pub fn library_version(component: u32) -> RdcResult<proto::Version> {
    only_version(component, LIBRARY)
}

fn only_version(component: u32, version: &str) -> RdcResult<proto::Version> {
    if component != 0 {
        return Err(Code::BadParameter);
    }
    Ok(proto::Version { status: 0, version: version.into() })
}

/// A decimal attribute.
pub fn number<T: FromStr>(device: &Device, name: &str) -> Option<T> {
    device.identity().info.attributes.get(name)?.parse().ok()
}
