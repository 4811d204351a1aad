//! RDC's policies: thresholds on a group that notify listeners, open incidents, and may reset a device.

use super::fields::{self, Meaning, Wire};
use super::proto::policy::Action;
use super::proto::policy_condition::Type;
use super::status::{Code, Outcome};
use super::{Rdc, proto};
use crate::{Host, blocking};
use accelmon_core::health::{Finding, Observation, Severity, Trouble};
use accelmon_core::{DeviceIndex, Moment};
use anyhow::Context;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, mpsc};

/// The name that its incidents go by.
const CHECK: &str = "rdc-policy";
const PERIOD: Duration = Duration::from_secs(1);
const MAX_LISTENERS: usize = 64;
/// The version of the library's callback structure.
const NOTICE_VERSION: u32 = 1;
/// However often a threshold is crossed, a device is reset no more often than this.
const RESET_PAUSE: Duration = Duration::from_secs(600);

pub type Notices = mpsc::Receiver<tonic::Result<proto::PolicyNotice>>;

#[derive(Default)]
pub struct Policies {
    /// The threshold and action, by group and condition.
    rules: BTreeMap<(u32, Type), (i64, Action)>,
    listeners: Vec<(u32, mpsc::Sender<tonic::Result<proto::PolicyNotice>>)>,
    changed: Arc<Notify>,
}

impl Policies {
    pub fn forget_group(&mut self, group: u32) {
        self.rules.retain(|&(owner, _), _| owner != group);
        self.listeners.retain(|&(owner, _)| owner != group);
    }
}

/// What the policies have against one device.
#[derive(Default)]
struct Breaches {
    reasons: BTreeSet<String>,
    wants_reset: bool,
}

/// When each device was last reset, and whether its breach has lasted ever since.
type Resets = HashMap<DeviceIndex, (Moment, bool)>;

impl Rdc {
    pub(super) fn add_policy(&self, request: &proto::NewPolicy) -> Outcome<()> {
        self.occupied_group(request.group_id)?;
        let (policy, condition) =
            request.policy.and_then(|policy| Some((policy, policy.condition?))).ok_or(Code::BadParameter)?;
        let (kind, action) = Type::try_from(condition.r#type)
            .ok()
            .zip(Action::try_from(policy.action).ok())
            .ok_or(Code::BadParameter)?;
        if condition.value < 0 {
            return Err(Code::BadParameter);
        } else if action == Action::GpuReset && !self.may_write_hardware() {
            return Err(Code::Permission);
        }
        let mut policies = self.policies.lock();
        policies.rules.insert((request.group_id, kind), (condition.value, action));
        policies.changed.notify_one();
        Ok(())
    }

    pub(super) fn policies_of(&self, group: u32) -> Outcome<proto::PolicyReply> {
        self.gpu_group(group)?;
        let rules = self.policies.lock().rules.clone().into_iter().filter(|&((owner, _), _)| owner == group);
        let policy = |((_, kind), (value, action)): ((u32, Type), (i64, Action))| proto::Policy {
            condition: Some(proto::PolicyCondition { r#type: kind.into(), value }),
            action: action.into(),
        };
        let policies: Vec<_> = rules.map(policy).collect();
        Ok(proto::PolicyReply {
            status: 0,
            response: Some(proto::PolicyList { count: policies.len() as u32, policies }),
        })
    }

    pub(super) fn remove_policy(&self, request: &proto::PolicyKey) -> Outcome<()> {
        let kind = Type::try_from(request.condition_type).map_err(|_| Code::BadParameter)?;
        self.policies.lock().rules.remove(&(request.group_id, kind)).map(drop).ok_or(Code::NotFound)
    }

    /// A refusal is the stream's only message.
    pub(super) fn listen_to_policies(&self, group: u32) -> Notices {
        let (sender, notices) = mpsc::channel(64);
        let exists = self.gpu_group(group);
        let listeners = &mut self.policies.lock().listeners;
        listeners.retain(|(_, listener)| !listener.is_closed());
        match exists.and_then(|_| (listeners.len() < MAX_LISTENERS).then_some(()).ok_or(Code::LimitReached)) {
            Ok(()) => listeners.push((group, sender)),
            Err(code) => drop(sender.try_send(Ok(proto::PolicyNotice { status: code as u32, ..Default::default() }))),
        }
        notices
    }

    pub(super) fn stop_listening(&self, group: u32) -> Outcome<()> {
        self.gpu_group(group)?;
        self.policies.lock().listeners.retain(|&(owner, _)| owner != group);
        Ok(())
    }

    /// Sleeps while there is no policy.
    pub(super) async fn enforce_policies(&self) -> ! {
        let changed = self.policies.lock().changed.clone();
        let mut resets = Resets::new();
        loop {
            let began = Moment::now();
            let breaches = self.find_breaches();
            let host = self.host.clone();
            let is_idle = self.policies.lock().rules.is_empty();
            let acted = blocking::run(move || act(&host, breaches, began, resets)).await;
            resets = acted.unwrap_or_default();
            if is_idle { changed.notified().await } else { tokio::time::sleep(PERIOD).await }
        }
    }

    /// Has an entry for each device that some policy could be checked on. Tells the listeners as it goes.
    fn find_breaches(&self) -> BTreeMap<DeviceIndex, Option<Breaches>> {
        let rules = self.policies.lock().rules.clone();
        let mut found = BTreeMap::<_, Option<Breaches>>::new();
        for ((group_id, kind), (threshold, action)) in rules {
            let (id, what) = match kind {
                Type::CondMaxPageRetried => (550, "retired pages"),
                Type::CondThermal => (201, "millidegrees"),
                Type::CondPower => (300, "microwatts"),
            };
            for device in self.group_devices(group_id).unwrap_or_default() {
                let entry = found.entry(device).or_default();
                let Some(value) = self.current(device, id) else { continue };
                let breaches = entry.get_or_insert_default();
                if value > threshold {
                    breaches.reasons.insert(format!("over a policy's {threshold} {what}"));
                    breaches.wants_reset |= action == Action::GpuReset;
                    let condition = Some(proto::PolicyCondition { r#type: kind.into(), value: threshold });
                    let notice = proto::PolicyNotice {
                        status: 0,
                        version: NOTICE_VERSION,
                        condition,
                        group_id,
                        value: value as u64,
                    };
                    let policies = self.policies.lock();
                    let listeners = policies.listeners.iter().filter(|&&(owner, _)| owner == group_id);
                    listeners.for_each(|(_, listener)| drop(listener.try_send(Ok(notice))));
                }
            }
        }
        found
    }

    /// In RDC's unit. An absent or stale reading breaches nothing.
    fn current(&self, device: DeviceIndex, id: u32) -> Option<i64> {
        let Ok(Meaning::Stored(field, conversion)) = fields::meaning(&self.host.node, id) else { return None };
        let device = self.host.node.device(device)?;
        let data = device.lock();
        let value = data.latest(data.stand_in(field), Moment::now()).ok()?.value;
        if let Ok(Wire::Integer(value)) = conversion.apply(value, || Err(Code::NoData)) { Some(value) } else { None }
    }
}

fn act(host: &Host, found: BTreeMap<DeviceIndex, Option<Breaches>>, began: Moment, mut resets: Resets) -> Resets {
    let mut covered = BTreeSet::new();
    for (index, breaches) in found {
        let Some(identity) = host.node.device(index).map(|device| device.identity()) else { continue };
        covered.insert(Some(identity.id.clone()));
        let Some(Breaches { mut reasons, wants_reset }) = breaches else { continue };
        resets.entry(index).and_modify(|(_, lasting)| *lasting &= wants_reset);
        if wants_reset && resets.get(&index).is_none_or(|&(at, lasting)| !lasting && began.since(at) >= RESET_PAUSE) {
            let tried = reset(host, index, || _ = resets.insert(index, (began, true)));
            reasons.extend(tried.err().map(|why| format!("reset not done: {why:#}")));
        }
        let reason = Vec::from_iter(reasons).join("; ");
        let action = Some("see the group's policies with `rdci policy`".into());
        let finding = match reason.is_empty() {
            true => Finding::Nothing,
            false => Finding::Trouble(Trouble {
                severity: Severity::Warn,
                lasting: false,
                until_tested: false,
                reason,
                action,
            }),
        };
        let device_id = Some(identity.id.as_str());
        host.health.incidents.observe(Observation { check: CHECK, device_id, began, finding, last_event: 0 });
    }
    host.health.incidents.abandon(|incident| incident.check == CHECK && !covered.contains(&incident.device_id));
    resets
}

/// `attempted` is called once every device that it takes down is known to be idle.
fn reset(host: &Host, index: DeviceIndex, attempted: impl FnOnce()) -> anyhow::Result<()> {
    let (controls, device) = host.controls.as_ref().zip(host.node.device(index)).context("hardware writes are off")?;
    let reached = controls.reset_reaches(&host.node, &device)?.into_iter();
    let claims = reached.map(|other| host.gate.claim(other, false).with_context(|| format!("device {other}")));
    let _claims = claims.collect::<anyhow::Result<Vec<_>>>()?;
    attempted();
    tracing::warn!("resetting device {index}, as an RDC policy asks");
    controls.reset(&device).inspect_err(|error| tracing::error!("cannot reset device {index}: {error:#}"))
}
