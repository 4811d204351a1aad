//! Named lists of devices and of fields, with rdcd's limits and its way of numbering them.

use super::proto::new_gpu_group::Filling;
use super::status::{Code, RdcResult};
use super::{Rdc, SHORT_TEXT, fields, fit, proto};
use accelmon_core::DeviceIndex;
use std::collections::BTreeMap;

/// The limit for device groups, and again for field groups, where the built-in group counts as one.
const MAX_GROUPS: usize = 64;
const MAX_DEVICES: usize = 64;
const MAX_FIELDS: usize = 128;
const JOB_FIELD_GROUP: u32 = 0;
const JOB_FIELDS: [u32; 8] = [501, 300, 100, 500, 400, 401, 101, 201];

#[derive(Clone)]
struct NamedGroup {
    name: String,
    members: Vec<u32>,
}

/// Ids count up from 1, and are never used again.
#[derive(Default)]
struct GroupTable {
    groups: BTreeMap<u32, NamedGroup>,
    last_id: u32,
}

impl GroupTable {
    fn create(&mut self, name: &str, members: Vec<u32>) -> RdcResult<u32> {
        let id = self.last_id.checked_add(1).filter(|_| self.groups.len() < MAX_GROUPS).ok_or(Code::LimitReached)?;
        self.groups.insert(id, NamedGroup { name: fit(name, SHORT_TEXT), members });
        self.last_id = id;
        Ok(id)
    }

    fn get(&mut self, id: u32) -> RdcResult<&mut NamedGroup> {
        self.groups.get_mut(&id).ok_or(Code::NotFound)
    }

    /// The ids that clients have created. rdcd does not list the built-in group, whose id is 0.
    fn listed(&self) -> Vec<u32> {
        self.groups.range(1..).map(|(&id, _)| id).collect()
    }
}

pub struct RdcGroups {
    devices: GroupTable,
    fields: GroupTable,
}

impl Default for RdcGroups {
    fn default() -> Self {
        let built_in = NamedGroup { name: "JobStatsFields".into(), members: JOB_FIELDS.into() };
        Self {
            devices: GroupTable::default(),
            fields: GroupTable { groups: [(JOB_FIELD_GROUP, built_in)].into(), last_id: 0 },
        }
    }
}

impl Rdc {
    pub(super) fn new_gpu_group(&self, request: &proto::NewGpuGroup) -> RdcResult<proto::CreatedGpuGroup> {
        let members =
            if request.r#type() == Filling::RdcGroupEmpty { Vec::new() } else { self.rdc_devices().physical() };
        if members.len() > MAX_DEVICES {
            return Err(Code::LimitReached);
        }
        let group_id = self.groups.lock().devices.create(&request.group_name, members)?;
        Ok(proto::CreatedGpuGroup { status: 0, group_id })
    }

    pub(super) fn add_member(&self, request: &proto::NewMember) -> RdcResult<()> {
        self.rdc_devices().device(request.gpu_index)?;
        let mut groups = self.groups.lock();
        let members = &mut groups.devices.get(request.group_id)?.members;
        if members.contains(&request.gpu_index) {
            return Err(Code::BadParameter);
        } else if members.len() >= MAX_DEVICES {
            return Err(Code::LimitReached);
        }
        members.push(request.gpu_index);
        Ok(())
    }

    pub(super) fn gpu_group(&self, id: u32) -> RdcResult<proto::GpuGroupInfo> {
        let mut groups = self.groups.lock();
        let NamedGroup { name, members } = groups.devices.get(id)?.clone();
        Ok(proto::GpuGroupInfo { status: 0, group_name: name, entity_ids: members })
    }

    /// A group's members that still exist, by the node's own indexes.
    pub(super) fn group_devices(&self, id: u32) -> RdcResult<Vec<DeviceIndex>> {
        let members = self.gpu_group(id)?.entity_ids;
        let rdc_devices = self.rdc_devices();
        Ok(members.into_iter().filter_map(|entity| Some(rdc_devices.device(entity).ok()?.index)).collect())
    }

    /// As [`Rdc::group_devices`], for work that needs at least one.
    pub(super) fn occupied_group(&self, id: u32) -> RdcResult<Vec<DeviceIndex>> {
        let devices = self.group_devices(id)?;
        if devices.is_empty() { Err(Code::NotFound) } else { Ok(devices) }
    }

    pub(super) fn gpu_group_ids(&self) -> proto::GpuGroupIds {
        proto::GpuGroupIds { status: 0, group_ids: self.groups.lock().devices.listed() }
    }

    pub(super) async fn remove_gpu_group(&self, id: u32) -> RdcResult<()> {
        self.groups.lock().devices.groups.remove(&id).ok_or(Code::NotFound)?;
        self.watches.lock().forget(|pair| pair.group_id == id);
        self.health_watches.lock().remove(&id);
        self.policies.lock().forget_group(id);
        self.clear_config(id).await
    }

    pub(super) fn new_field_group(&self, request: proto::NewFieldGroup) -> RdcResult<proto::CreatedFieldGroup> {
        if request.field_ids.len() > MAX_FIELDS {
            return Err(Code::LimitReached);
        }
        for &id in &request.field_ids {
            fields::meaning(&self.host.node, id)?;
        }
        let field_group_id = self.groups.lock().fields.create(&request.field_group_name, request.field_ids)?;
        Ok(proto::CreatedFieldGroup { status: 0, field_group_id })
    }

    pub(super) fn field_group(&self, id: u32) -> RdcResult<proto::FieldGroupInfo> {
        let mut groups = self.groups.lock();
        let NamedGroup { name, members } = groups.fields.get(id)?.clone();
        Ok(proto::FieldGroupInfo { status: 0, filed_group_name: name, field_ids: members })
    }

    pub(super) fn field_group_ids(&self) -> proto::FieldGroupIds {
        proto::FieldGroupIds { status: 0, field_group_ids: self.groups.lock().fields.listed() }
    }

    pub(super) fn remove_field_group(&self, id: u32) -> RdcResult<()> {
        if id == JOB_FIELD_GROUP {
            return Err(Code::BadParameter);
        }
        self.groups.lock().fields.groups.remove(&id).ok_or(Code::NotFound)?;
        self.watches.lock().forget(|pair| pair.field_group_id == id);
        Ok(())
    }
}
