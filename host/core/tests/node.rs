//! The sampler and the node together, under a driver that the test scripts.

use accelmon_core::catalog::{ENERGY, POWER, UTILIZATION};
use accelmon_core::driver::{Card, Driver, OpenDevice, Readings, Scan, Source};
use accelmon_core::node::NodeSettings;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{Absence, DeviceIndex, DeviceInfo, DeviceState, FieldId, Moment, Node, PciAddress};
use parking_lot::Mutex;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq)]
enum Quirk {
    #[default]
    None,
    FailsToOpen,
    HangsInOpen,
    Panics,
    Dawdles,
    HangsInSlowRead,
    Partitioned,
}

#[derive(Default)]
struct Script {
    /// Bus, UUID and quirk.
    cards: Mutex<Vec<(u8, Option<&'static str>, Quirk)>>,
    /// Bus, thread and fields of each fast read.
    reads: Mutex<Vec<(u8, ThreadId, Vec<FieldId>)>>,
}

struct Scripted(Arc<Script>);

struct Sensor(Arc<Script>, u8, Quirk, bool);

fn hang() -> ! {
    loop {
        thread::park();
    }
}

impl Driver for Scripted {
    fn scan(&self) -> Scan {
        let card = |&(bus, _, quirk): &(u8, _, Quirk)| {
            let outline =
                DeviceInfo { pci: Some(PciAddress { bus, ..PciAddress::default() }), ..DeviceInfo::default() };
            Card { key: bus.to_string(), revision: quirk as u64, outline }
        };
        Scan::new(self.0.cards.lock().iter().map(card).collect(), Vec::new())
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let (bus, uuid, quirk) = *self.0.cards.lock().iter().find(|known| known.0.to_string() == card.key).unwrap();
        anyhow::ensure!(quirk != Quirk::FailsToOpen, "planted failure");
        if quirk == Quirk::HangsInOpen {
            hang();
        }
        let device = |partition| OpenDevice {
            info: DeviceInfo { uuid: uuid.map(Into::into), partition, ..card.outline.clone() },
            sources: [false, true].map(|slow| Box::new(Sensor(self.0.clone(), bus, quirk, slow)) as _).into(),
        };
        let partitions = if quirk == Quirk::Partitioned { vec![Some(0), Some(1)] } else { Vec::new() };
        Ok([None].into_iter().chain(partitions).map(device).collect())
    }
}

impl Source for Sensor {
    fn fields(&self) -> Vec<FieldId> {
        if self.3 { vec![ENERGY] } else { vec![POWER, UTILIZATION] }
    }

    fn slow_period(&self) -> Option<Duration> {
        self.3.then_some(Duration::from_secs(5))
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        match *self {
            Self(_, _, Quirk::HangsInSlowRead, true) => hang(),
            Self(_, _, Quirk::Panics, _) => panic!("planted panic"),
            Self(_, _, Quirk::Dawdles, false) => thread::sleep(Duration::from_millis(20)),
            _ => {}
        }
        if !self.3 {
            self.0.reads.lock().push((self.1, thread::current().id(), wanted.into()));
        }
        wanted.iter().for_each(|&field| readings.number(field, Ok(self.1.into())));
        Ok(())
    }
}

fn start(cards: &[(u8, Option<&'static str>, Quirk)]) -> (Arc<Node>, Arc<Script>) {
    let script = Arc::new(Script { cards: Mutex::new(cards.into()), ..Script::default() });
    let node =
        Node::new(NodeSettings { period: HOUR, ..NodeSettings::default() }, accelmon_core::Clock::system().unwrap());
    let driver = Arc::new(Scripted(script.clone()));
    node.attach("scripted", move || driver.clone());
    node.start(TIMEOUT);
    assert!(node.refresh(false, TIMEOUT));
    (node, script)
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn ids(node: &Node) -> Vec<String> {
    node.devices().iter().map(|device| device.identity().id.clone()).collect()
}

fn states(node: &Node) -> Vec<DeviceState> {
    node.devices().iter().map(|device| device.lock().state).collect()
}

fn watch_power(node: &Arc<Node>, devices: Option<Vec<DeviceIndex>>, millis: u64) -> accelmon_core::node::Watch {
    let fields = vec![POWER, ENERGY];
    let period = Duration::from_millis(millis);
    node.watch(WatchSpec { devices, fields, period, retention: Retention::ALL })
}

#[test]
fn identities_are_unique_and_indexes_follow_pci_order() {
    let (node, _) =
        start(&[(9, Some("twin"), Quirk::None), (3, Some("twin"), Quirk::Partitioned), (5, None, Quirk::None)]);
    assert_eq!(ids(&node), ["twin", "0000:05:00.0", "twin@0000:09:00.0", "twin/p0", "twin/p1"]);
    assert_eq!(node.devices()[4].identity().parent, Some(DeviceIndex(0)));
    assert_eq!(node.choose_devices(None).unwrap().len(), 3);
}

#[test]
fn a_device_keeps_its_index_when_it_moves_or_is_repartitioned() {
    let (node, script) = start(&[(1, Some("a"), Quirk::Partitioned), (2, Some("b"), Quirk::None)]);
    *script.cards.lock() =
        vec![(1, Some("a"), Quirk::None), (7, Some("b"), Quirk::None), (2, Some("new"), Quirk::Dawdles)];
    // The old card is seen to go before another takes its place.
    let arrivals = script.cards.lock().split_off(1);
    drop(node.release());
    eventually("the losses", || {
        states(&node) == [DeviceState::Up, DeviceState::Lost, DeviceState::Lost, DeviceState::Lost]
    });
    script.cards.lock().extend(arrivals);
    eventually("the arrivals", || states(&node).iter().filter(|state| state.is_up()).count() == 3);
    assert_eq!(ids(&node), ["a", "b", "a/p0", "a/p1", "new"]);
    eventually("the moved card's reading", || {
        node.devices()[1].latest(POWER).is_ok_and(|read| read.value.number() == Some(7.0))
    });
}

#[test]
fn cards_that_fail_hang_or_panic_are_listed_and_spare_the_others() {
    let quirks = [Quirk::FailsToOpen, Quirk::HangsInOpen, Quirk::Panics, Quirk::HangsInSlowRead];
    let (node, script) = start(&(1..).zip(quirks).map(|(bus, quirk)| (bus, Some("id"), quirk)).collect::<Vec<_>>());
    assert_eq!(states(&node), [DeviceState::Unreachable, DeviceState::Unresponsive, DeviceState::Up, DeviceState::Up]);
    let devices = node.devices();
    assert_eq!(devices[0].lock().reason.to_string(), "planted failure");
    assert!(devices[..3].iter().all(|device| device.latest(POWER) == Err(Absence::Error)));
    assert!(devices[3].latest(POWER).is_ok());
    assert_eq!(devices[3].latest(ENERGY), Err(Absence::Stale));

    script.cards.lock()[0] = (1, Some("mended"), Quirk::None);
    eventually("the mended card", || devices[0].latest(POWER).is_ok());
    assert_eq!((node.devices().len(), devices[0].identity().id.as_str()), (4, "mended"));
}

#[test]
fn a_series_follows_its_shortest_watch_and_only_what_is_due_is_read() {
    let (node, script) = start(&[(1, None, Quirk::None), (2, None, Quirk::None)]);
    let period = |device: usize, field| node.devices()[device].lock().series(field).unwrap().period().unwrap();
    let slow = watch_power(&node, None, 50);
    let fast = watch_power(&node, Some(vec![DeviceIndex(1)]), 0);
    assert_eq!([period(0, POWER), period(1, POWER), period(1, ENERGY)].map(|period| period.as_millis()), [50, 1, 5000]);
    script.reads.lock().clear();
    eventually("many reads", || script.reads.lock().len() > 50);
    assert!(script.reads.lock().iter().all(|(_, _, fields)| fields == &[POWER]));
    let newest = Retention { age: HOUR, samples: 5 };
    assert_eq!(node.devices()[1].lock().series(POWER).unwrap().history(Moment::DAWN, newest, Moment::now()).count(), 5);
    drop(fast);
    assert_eq!(period(1, POWER).as_millis(), 50);
    drop(slow);
    assert_eq!(period(1, POWER), HOUR);
}

#[test]
fn a_card_that_reads_slowly_gets_a_thread_of_its_own() {
    let (node, script) = start(&[(1, None, Quirk::Dawdles), (2, None, Quirk::None)]);
    let _watch = watch_power(&node, None, 10);
    let thread_of = |bus| script.reads.lock().iter().rfind(|read| read.0 == bus).map(|read| read.1);
    eventually("the move", || thread_of(1) != thread_of(2));
    assert!(node.missed_ticks() > 0);
}

#[test]
fn a_sample_goes_stale_after_three_periods() {
    let (node, _) = start(&[(1, None, Quirk::None)]);
    let device = node.devices()[0].clone();
    let read_at = device.latest(UTILIZATION).unwrap().at;
    assert!(device.lock().latest(UTILIZATION, read_at + 3 * HOUR).is_ok());
    assert_eq!(device.lock().latest(UTILIZATION, read_at + 4 * HOUR), Err(Absence::Stale));
}
