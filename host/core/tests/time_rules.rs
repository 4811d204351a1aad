//! Rules about time, on a node whose clock the test moves by hand.

use accelmon_core::catalog::{MEMORY_TOTAL, POWER, PROCESSES};
use accelmon_core::clock::Stage;
use accelmon_core::controls::{Controls, Knob};
use accelmon_core::driver::{Card, Driver, OpenDevice, Outage, Readings, Scan, Source};
use accelmon_core::gate::Gate;
use accelmon_core::health::Health;
use accelmon_core::jobs::{Actor, JobLimits, JobSpec, Jobs};
use accelmon_core::node::NodeSettings;
use accelmon_core::policies::{Policy, PolicyCheck};
use accelmon_core::state::SavedState;
use accelmon_core::store::Device;
use accelmon_core::{Absence, Clock, DeviceIndex, DeviceInfo, DeviceState, FieldId, Moment, Node};
use parking_lot::Mutex;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(60);

/// One card, and everything that can be done to it.
#[derive(Clone, Default)]
struct Bench {
    /// `None` while the card does not answer.
    watts: Arc<Mutex<Option<f64>>>,
    resets: Arc<Mutex<u32>>,
    /// The slow read waits for this lock.
    slow_read: Arc<Mutex<()>>,
    slow_reads_begun: Arc<Mutex<u32>>,
}

struct SlowSource(Bench);

impl Source for SlowSource {
    fn fields(&self) -> Vec<FieldId> {
        vec![MEMORY_TOTAL]
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(SECOND)
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        *self.0.slow_reads_begun.lock() += 1;
        let _turn = self.0.slow_read.lock();
        readings.number(MEMORY_TOTAL, Ok(1.0));
        Ok(())
    }
}

impl Driver for Bench {
    fn scan(&self) -> Scan {
        let outline = DeviceInfo { uuid: Some("card".into()), ..DeviceInfo::default() };
        Scan::new(vec![Card { key: "card".into(), revision: 0, outline }], Vec::new())
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        Ok(vec![OpenDevice {
            info: card.outline.clone(),
            sources: vec![Box::new(self.clone()), Box::new(SlowSource(self.clone()))],
        }])
    }
}

impl Source for Bench {
    fn fields(&self) -> Vec<FieldId> {
        vec![POWER, PROCESSES]
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let watts = self.watts.lock().ok_or(Absence::Error)?;
        readings.number(POWER, Ok(watts));
        readings.processes(Ok(Vec::new()));
        Ok(())
    }

    fn outage(&self) -> Option<Outage> {
        self.watts.lock().is_none().then_some(Outage::silent("planted"))
    }
}

impl Controls for Bench {
    fn reset_reaches(&self, _: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>> {
        Ok(vec![device.index])
    }

    fn reset(&self, _: &Device) -> anyhow::Result<()> {
        *self.resets.lock() += 1;
        Ok(())
    }

    fn setting(&self, _: &Device, _: Knob) -> anyhow::Result<String> {
        anyhow::bail!("the card has no settings")
    }

    fn set(&self, _: &Device, _: Knob, _: &str) -> anyhow::Result<()> {
        anyhow::bail!("the card has no settings")
    }
}

struct Rig {
    bench: Bench,
    node: Arc<Node>,
    health: Arc<Health>,
    jobs: Arc<Jobs>,
}

impl Rig {
    fn start(watts: f64) -> Self {
        let bench = Bench::default();
        *bench.watts.lock() = Some(watts);
        let node = Node::new(NodeSettings::default(), Clock::manual(Moment::now().next_tick(SECOND)));
        let driver = Arc::new(bench.clone());
        node.attach("bench", move || driver.clone());
        node.start(TIMEOUT);
        assert!(node.refresh(false, TIMEOUT));
        let saved = Arc::new(SavedState::in_memory().unwrap());
        let health = Health::start(&node, saved.clone(), 30 * SECOND).unwrap();
        let jobs = Jobs::open(node.clone(), saved, "boot".into(), JobLimits::default()).unwrap();
        Self { bench, node, health, jobs }
    }

    /// Lets some seconds pass, with a reading at the end of each.
    fn run_for(&self, seconds: u32, watts: Option<f64>) {
        *self.bench.watts.lock() = watts;
        for _ in 0..seconds {
            self.node.clock().advance(SECOND);
            assert!(self.node.refresh(false, TIMEOUT));
        }
    }

    fn state(&self) -> DeviceState {
        self.node.devices()[0].lock().state
    }
}

#[test]
fn a_silent_card_is_unreachable_at_once_and_lost_after_five_seconds() {
    let rig = Rig::start(100.0);
    rig.run_for(5, None);
    assert_eq!(rig.state(), DeviceState::Unreachable);
    rig.run_for(1, None);
    assert_eq!(rig.state(), DeviceState::Lost);
}

#[test]
fn a_jobs_energy_leaves_out_an_hour_without_readings() {
    let rig = Rig::start(200.0);
    let actor = Actor { uid: Some(0), privileged: true };
    let spec = JobSpec { id: "job".into(), devices: None, period: SECOND, shown_as: None, ends_with: None };
    rig.jobs.start(spec, actor).unwrap();
    rig.run_for(10, Some(200.0));
    rig.jobs.report("job", None).unwrap();
    rig.node.clock().advance(3600 * SECOND);
    assert!(rig.node.refresh(false, TIMEOUT));
    rig.run_for(5, Some(200.0));
    let report = rig.jobs.stop("job", actor).unwrap();
    assert_eq!(report.heading.seconds.round(), 3615.0);
    assert_eq!(report.summary.unobserved_seconds.round(), 3600.0);
    assert_eq!(report.summary.energy.map(|energy| (energy.joules, energy.seconds)), Some((3000.0, 15.0)));
}

#[test]
fn a_policy_resets_a_card_once_for_each_breach_and_at_most_every_ten_minutes() {
    let rig = Rig::start(100.0);
    let gate = Gate::new(rig.node.clone(), rig.jobs.clone(), None);
    let mut check = PolicyCheck::new(rig.node.clone(), rig.health.clone(), gate, Some(Arc::new(rig.bench.clone())));
    let policies = [Policy {
        devices: vec![DeviceIndex(0)],
        field: POWER,
        scale: 1.0,
        unit: "watts",
        threshold: 300,
        resets_device: true,
        on_breach: Box::new(|_| ()),
    }];
    let mut resets_and_incidents_after = |seconds, watts| {
        for _ in 0..seconds {
            rig.run_for(1, Some(watts));
            check.run_round(&policies);
        }
        (*rig.bench.resets.lock(), rig.health.incidents.open().len())
    };
    assert_eq!(resets_and_incidents_after(1, 300.0), (0, 0));
    assert_eq!(resets_and_incidents_after(700, 400.0), (1, 1), "a reset that has not helped is not repeated");
    assert_eq!(resets_and_incidents_after(30, 100.0), (1, 1));
    assert_eq!(resets_and_incidents_after(1, 100.0), (1, 0), "the incident closes after 30 s without a breach");
    assert_eq!(resets_and_incidents_after(1, 400.0), (2, 1));
    assert_eq!(resets_and_incidents_after(1, 100.0), (2, 1));
    assert_eq!(resets_and_incidents_after(598, 400.0), (2, 1));
    assert_eq!(resets_and_incidents_after(1, 400.0), (3, 1));
}

#[test]
fn a_check_waits_for_the_slow_reading_of_its_tick() {
    let rig = Rig::start(100.0);
    let clock = rig.node.clock();
    assert!(rig.node.refresh(true, TIMEOUT));
    let mut check = pin!(clock.next_tick(Stage::Checks, SECOND));
    let mut has_begun = || check.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
    assert!(!has_begun());
    let slow_read = rig.bench.slow_read.lock();
    let earlier_reads = *rig.bench.slow_reads_begun.lock();
    rig.run_for(1, Some(100.0));
    // A refresh ends just before the lane tells the clock when it is due. By its next read it has done so.
    while *rig.bench.slow_reads_begun.lock() == earlier_reads {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(!has_begun());
    drop(slow_read);
    pollster::block_on(check);
    assert_eq!(rig.node.devices()[0].latest(MEMORY_TOTAL).unwrap().at, clock.now());
}
