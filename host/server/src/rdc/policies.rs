//! RDC's calls about policies. It holds what clients have asked for, and the core's policy check enforces that.

use super::fields::{self, Conversion, FieldSource};
use super::proto::policy::Action;
use super::proto::policy_condition::Type;
use super::status::{Code, RdcResult};
use super::{Rdc, proto};
use accelmon_core::policies::{Policy, PolicySource};
use std::collections::BTreeMap;
use tokio::sync::mpsc;

const MAX_LISTENERS: usize = 64;
/// The version of the library's callback structure.
const NOTICE_VERSION: u32 = 1;

pub type Notices = mpsc::Receiver<tonic::Result<proto::PolicyNotice>>;

pub struct Policies {
    /// By group and condition.
    rules: BTreeMap<(u32, Type), Rule>,
    listeners: Vec<Listener>,
    /// Wakes the check, which sleeps while there is no rule.
    rule_added: std::sync::mpsc::SyncSender<()>,
}

#[derive(Clone, Copy)]
struct Rule {
    threshold: i64,
    action: Action,
}

struct Listener {
    group: u32,
    notices: mpsc::Sender<tonic::Result<proto::PolicyNotice>>,
}

impl Policies {
    pub fn new(rule_added: std::sync::mpsc::SyncSender<()>) -> Self {
        Self { rules: BTreeMap::new(), listeners: Vec::new(), rule_added }
    }

    pub fn forget_group(&mut self, group: u32) {
        self.rules.retain(|&(owner, _), _| owner != group);
        self.listeners.retain(|listener| listener.group != group);
    }
}

impl Rdc {
    pub(super) fn add_policy(&self, request: &proto::NewPolicy) -> RdcResult<()> {
        self.occupied_group(request.group_id)?;
        let policy = request.policy.ok_or(Code::BadParameter)?;
        let condition = policy.condition.ok_or(Code::BadParameter)?;
        let kind = Type::try_from(condition.r#type).map_err(|_| Code::BadParameter)?;
        let action = Action::try_from(policy.action).map_err(|_| Code::BadParameter)?;
        if condition.value < 0 {
            return Err(Code::BadParameter);
        } else if action == Action::GpuReset && !self.may_write_hardware() {
            return Err(Code::Permission);
        }
        let mut policies = self.policies.lock();
        policies.rules.insert((request.group_id, kind), Rule { threshold: condition.value, action });
        policies.rule_added.try_send(()).ok();
        Ok(())
    }

    pub(super) fn policies_of(&self, group: u32) -> RdcResult<proto::PolicyReply> {
        self.gpu_group(group)?;
        let rules = self.policies.lock().rules.clone().into_iter().filter(|&((owner, _), _)| owner == group);
        let policy = |((_, kind), rule): ((u32, Type), Rule)| proto::Policy {
            condition: Some(proto::PolicyCondition { r#type: kind.into(), value: rule.threshold }),
            action: rule.action.into(),
        };
        let policies: Vec<_> = rules.map(policy).collect();
        Ok(proto::PolicyReply {
            status: 0,
            response: Some(proto::PolicyList { count: policies.len() as u32, policies }),
        })
    }

    pub(super) fn remove_policy(&self, request: &proto::PolicyKey) -> RdcResult<()> {
        let kind = Type::try_from(request.condition_type).map_err(|_| Code::BadParameter)?;
        self.policies.lock().rules.remove(&(request.group_id, kind)).map(drop).ok_or(Code::NotFound)
    }

    /// A refusal is the stream's only message.
    pub(super) fn listen_to_policies(&self, group: u32) -> Notices {
        let (sender, notices) = mpsc::channel(64);
        let exists = self.gpu_group(group);
        let mut policies = self.policies.lock();
        policies.listeners.retain(|listener| !listener.notices.is_closed());
        let is_full = policies.listeners.len() >= MAX_LISTENERS;
        match exists.err().or(is_full.then_some(Code::LimitReached)) {
            None => policies.listeners.push(Listener { group, notices: sender }),
            Some(code) => drop(sender.try_send(Ok(proto::PolicyNotice { status: code as u32, ..Default::default() }))),
        }
        notices
    }

    pub(super) fn stop_listening(&self, group: u32) -> RdcResult<()> {
        self.gpu_group(group)?;
        self.policies.lock().listeners.retain(|listener| listener.group != group);
        Ok(())
    }

    fn to_policy(&self, group_id: u32, kind: Type, rule: Rule) -> Option<Policy> {
        let (rdc_field, unit) = match kind {
            Type::CondMaxPageRetried => (550, "retired pages"),
            Type::CondThermal => (201, "millidegrees"),
            Type::CondPower => (300, "microwatts"),
        };
        let Ok(FieldSource::Stored(field, Conversion::Scale(scale))) = fields::meaning(&self.host.node, rdc_field)
        else {
            return None;
        };
        let devices = self.group_devices(group_id).ok()?;
        let policies = self.policies.lock();
        let of_group = policies.listeners.iter().filter(|listener| listener.group == group_id);
        let listeners: Vec<_> = of_group.map(|listener| listener.notices.clone()).collect();
        let condition = Some(proto::PolicyCondition { r#type: kind.into(), value: rule.threshold });
        let notify = move |value: i64| {
            let notice =
                proto::PolicyNotice { status: 0, version: NOTICE_VERSION, condition, group_id, value: value as u64 };
            for listener in &listeners {
                listener.try_send(Ok(notice)).ok();
            }
        };
        Some(Policy {
            devices,
            field,
            scale,
            unit,
            threshold: rule.threshold,
            resets_device: rule.action == Action::GpuReset,
            on_breach: Box::new(notify),
        })
    }
}

impl PolicySource for Rdc {
    fn policies(&self) -> Vec<Policy> {
        let rules = self.policies.lock().rules.clone();
        rules.into_iter().filter_map(|((group, kind), rule)| self.to_policy(group, kind, rule)).collect()
    }
}
