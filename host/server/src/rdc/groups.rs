//! Named lists of devices and of fields, with rdcd's limits and its way of numbering them.

use super::proto::new_gpu_group::Filling;
use super::status::{Code, Outcome};
use super::{Rdc, SHORT_TEXT, fields, fit, proto};
use accelmon_core::DeviceIndex;
use std::collections::BTreeMap;

/// Of each kind. The built-in field group is one of them.
const MAX_GROUPS: usize = 64;
const MAX_DEVICES: usize = 64;
const MAX_FIELDS: usize = 128;
const JOB_FIELD_GROUP: u32 = 0;
const JOB_FIELDS: [u32; 8] = [501, 300, 100, 500, 400, 401, 101, 201];

#[derive(Clone)]
struct Group {
    name: String,
    members: Vec<u32>,
}

/// Ids count up from 1, and are never used again.
#[derive(Default)]
struct Table {
    groups: BTreeMap<u32, Group>,
    last_id: u32,
}

impl Table {
    fn create(&mut self, name: &str, members: Vec<u32>) -> Outcome<u32> {
        let id = self.last_id.checked_add(1).filter(|_| self.groups.len() < MAX_GROUPS).ok_or(Code::LimitReached)?;
        self.groups.insert(id, Group { name: fit(name, SHORT_TEXT), members });
        self.last_id = id;
        Ok(id)
    }

    fn get(&mut self, id: u32) -> Outcome<&mut Group> {
        self.groups.get_mut(&id).ok_or(Code::NotFound)
    }

    fn listed(&self) -> Vec<u32> {
        self.groups.range(1..).map(|(&id, _)| id).collect()
    }
}

pub struct Groups {
    devices: Table,
    fields: Table,
}

impl Default for Groups {
    fn default() -> Self {
        let built_in = Group { name: "JobStatsFields".into(), members: JOB_FIELDS.into() };
        Self { devices: Table::default(), fields: Table { groups: [(JOB_FIELD_GROUP, built_in)].into(), last_id: 0 } }
    }
}

impl Rdc {
    pub(super) fn new_gpu_group(&self, request: &proto::NewGpuGroup) -> Outcome<proto::CreatedGpuGroup> {
        let members = if request.r#type() == Filling::RdcGroupEmpty { Vec::new() } else { self.roster().physical() };
        if members.len() > MAX_DEVICES {
            return Err(Code::LimitReached);
        }
        let group_id = self.groups.lock().devices.create(&request.group_name, members)?;
        Ok(proto::CreatedGpuGroup { status: 0, group_id })
    }

    pub(super) fn add_member(&self, request: &proto::NewMember) -> Outcome<()> {
        self.roster().device(request.gpu_index)?;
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

    pub(super) fn gpu_group(&self, id: u32) -> Outcome<proto::GpuGroupInfo> {
        let Group { name, members } = self.groups.lock().devices.get(id)?.clone();
        Ok(proto::GpuGroupInfo { status: 0, group_name: name, entity_ids: members })
    }

    /// A group's members that still exist, by the node's own indexes.
    pub(super) fn group_devices(&self, id: u32) -> Outcome<Vec<DeviceIndex>> {
        let members = self.gpu_group(id)?.entity_ids;
        let roster = self.roster();
        Ok(members.into_iter().filter_map(|entity| Some(roster.device(entity).ok()?.index)).collect())
    }

    /// As [`Rdc::group_devices`], for work that needs at least one.
    pub(super) fn occupied_group(&self, id: u32) -> Outcome<Vec<DeviceIndex>> {
        Some(self.group_devices(id)?).filter(|devices| !devices.is_empty()).ok_or(Code::NotFound)
    }

    pub(super) fn gpu_group_ids(&self) -> proto::GpuGroupIds {
        proto::GpuGroupIds { status: 0, group_ids: self.groups.lock().devices.listed() }
    }

    pub(super) async fn remove_gpu_group(&self, id: u32) -> Outcome<()> {
        self.groups.lock().devices.groups.remove(&id).ok_or(Code::NotFound)?;
        self.watches.lock().forget(|pair| pair.group_id == id);
        self.health_watches.lock().remove(&id);
        self.policies.lock().forget_group(id);
        self.clear_config(id).await
    }

    pub(super) fn new_field_group(&self, request: proto::NewFieldGroup) -> Outcome<proto::CreatedFieldGroup> {
        if request.field_ids.len() > MAX_FIELDS {
            return Err(Code::LimitReached);
        }
        request.field_ids.iter().try_for_each(|&id| fields::meaning(&self.host.node, id).map(drop))?;
        let field_group_id = self.groups.lock().fields.create(&request.field_group_name, request.field_ids)?;
        Ok(proto::CreatedFieldGroup { status: 0, field_group_id })
    }

    pub(super) fn field_group(&self, id: u32) -> Outcome<proto::FieldGroupInfo> {
        let Group { name, members } = self.groups.lock().fields.get(id)?.clone();
        Ok(proto::FieldGroupInfo { status: 0, filed_group_name: name, field_ids: members })
    }

    pub(super) fn field_group_ids(&self) -> proto::FieldGroupIds {
        proto::FieldGroupIds { status: 0, field_group_ids: self.groups.lock().fields.listed() }
    }

    pub(super) fn remove_field_group(&self, id: u32) -> Outcome<()> {
        if id == JOB_FIELD_GROUP {
            return Err(Code::BadParameter);
        }
        self.groups.lock().fields.groups.remove(&id).ok_or(Code::NotFound)?;
        self.watches.lock().forget(|pair| pair.field_group_id == id);
        Ok(())
    }
}
