//! A health check of thresholds that clients set while the daemon runs, as RDC's do. A breach opens a warning, and may
//! reset the device.

use crate::clock::Stage;
use crate::controls::Controls;
use crate::gate::Gate;
use crate::health::{CheckOutcome, Health, Observation, Problem, Severity};
use crate::store::Device;
use crate::{DeviceIndex, FieldId, Moment, Node};
use anyhow::Context;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

/// The name that its incidents go by.
const CHECK: &str = "rdc-policy";
const PERIOD: Duration = Duration::from_secs(1);
/// However often a threshold is crossed, a device is reset no more often than this.
const RESET_PAUSE: Duration = Duration::from_secs(600);

pub struct Policy {
    pub devices: Vec<DeviceIndex>,
    pub field: FieldId,
    /// Multiplies a reading into `unit`.
    pub scale: f64,
    pub unit: &'static str,
    pub threshold: i64,
    pub resets_device: bool,
    /// Called with the reading, in `unit`, for each device that is over the threshold.
    pub on_breach: Box<dyn Fn(i64)>,
}

/// Whoever holds the policies. It is asked at each round, since a policy's devices can change.
pub trait PolicySource: Send + Sync {
    fn policies(&self) -> Vec<Policy>;
}

pub struct PolicyCheck {
    node: Arc<Node>,
    health: Arc<Health>,
    gate: Arc<Gate>,
    /// `None` unless the config allows writing to hardware.
    controls: Option<Arc<dyn Controls>>,
    last_resets: HashMap<DeviceIndex, LastReset>,
}

struct LastReset {
    at: Moment,
    /// A breach that the reset did not end is no reason for another reset.
    breach_has_ended: bool,
}

/// What the policies have against one device.
#[derive(Default)]
struct Breaches {
    reasons: BTreeSet<String>,
    calls_for_reset: bool,
}

impl PolicyCheck {
    pub fn new(node: Arc<Node>, health: Arc<Health>, gate: Arc<Gate>, controls: Option<Arc<dyn Controls>>) -> Self {
        Self { node, health, gate, controls, last_resets: HashMap::new() }
    }

    /// Runs on its own thread, since a reset blocks, until the source is dropped. While there is no policy it sleeps
    /// until `added` gets a message.
    pub fn start(mut self, source: Weak<dyn PolicySource>, added: mpsc::Receiver<()>) -> std::io::Result<()> {
        let keep_checking = move || {
            let member = self.node.clock().register(Stage::Checks);
            while let Some(policies) = source.upgrade().map(|source| source.policies()) {
                self.run_round(&policies);
                let is_idle = policies.is_empty();
                // Their callbacks may hold a client's stream open.
                drop(policies);
                if is_idle {
                    member.finished_until(Moment::NEVER);
                    added.recv().ok();
                } else {
                    pollster::block_on(member.next_tick(PERIOD));
                }
            }
        };
        std::thread::Builder::new().name("policies".into()).spawn(keep_checking)?;
        Ok(())
    }

    pub fn run_round(&mut self, policies: &[Policy]) {
        let began = self.node.clock().now();
        let mut covered = BTreeSet::new();
        for (index, breaches) in self.find_breaches(policies, began) {
            let Some(device) = self.node.device(index) else { continue };
            covered.insert(Some(device.identity().id.clone()));
            if let Some(breaches) = breaches {
                self.act_on(&device, breaches, began);
            }
        }
        self.health.incidents.abandon(|incident| incident.check == CHECK && !covered.contains(&incident.device_id));
    }

    /// Has an entry for each device with a policy. The entry is `None` if none of its readings is current.
    fn find_breaches(&self, policies: &[Policy], now: Moment) -> BTreeMap<DeviceIndex, Option<Breaches>> {
        let mut found = BTreeMap::<_, Option<Breaches>>::new();
        for policy in policies {
            for &index in &policy.devices {
                let entry = found.entry(index).or_default();
                let Some(value) = self.read(policy, index, now) else { continue };
                let breaches = entry.get_or_insert_default();
                if value > policy.threshold {
                    breaches.reasons.insert(format!("over a policy's {} {}", policy.threshold, policy.unit));
                    breaches.calls_for_reset |= policy.resets_device;
                    (policy.on_breach)(value);
                }
            }
        }
        found
    }

    fn read(&self, policy: &Policy, index: DeviceIndex, now: Moment) -> Option<i64> {
        let device = self.node.device(index)?;
        let data = device.lock();
        let reading = data.latest(data.stand_in(policy.field), now).ok()?.value.number()?;
        Some((reading * policy.scale).round() as i64)
    }

    fn act_on(&mut self, device: &Device, mut breaches: Breaches, began: Moment) {
        let last_reset = self.last_resets.get_mut(&device.index);
        if breaches.calls_for_reset {
            let may_reset = last_reset.is_none_or(|last| last.breach_has_ended && began.since(last.at) >= RESET_PAUSE);
            if may_reset && let Err(why) = self.reset(device, began) {
                breaches.reasons.insert(format!("reset not done: {why:#}"));
            }
        } else if let Some(last_reset) = last_reset {
            last_reset.breach_has_ended = true;
        }
        let outcome = if breaches.reasons.is_empty() {
            CheckOutcome::Nothing
        } else {
            CheckOutcome::Problem(Problem {
                severity: Severity::Warn,
                lasting: false,
                until_tested: false,
                reason: Vec::from_iter(breaches.reasons).join("; "),
                action: Some("see the group's policies with `rdci policy`".into()),
            })
        };
        let identity = device.identity();
        let observation = Observation { check: CHECK, device_id: Some(&identity.id), began, outcome, last_event: 0 };
        self.health.incidents.observe(observation);
    }

    fn reset(&mut self, device: &Device, now: Moment) -> anyhow::Result<()> {
        let index = device.index;
        let controls = self.controls.as_ref().context("hardware writes are off")?;
        let mut claims = Vec::new();
        for other in controls.reset_reaches(&self.node, device)? {
            claims.push(self.gate.claim(other, false).with_context(|| format!("device {other}"))?);
        }
        // A reset that a busy device has prevented is tried again at the next round, and one that fails is not.
        self.last_resets.insert(index, LastReset { at: now, breach_has_ended: false });
        tracing::warn!("resetting device {index}, as an RDC policy asks");
        controls.reset(device).inspect_err(|error| tracing::error!("cannot reset device {index}: {error:#}"))
    }
}
