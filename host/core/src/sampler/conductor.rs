//! The thread that never touches hardware: it tracks cards, hands their tasks to lanes, and watches for stalls.

use super::lane::{Activity, Lane, Wiring};
use super::presence::Presence;
use super::task::{Refresh, Task};
use super::{contain, spawn};
use crate::driver::{Card, Driver, OpenDevice, Outage, Scan};
use crate::feed::{Announcement, Command, Handle, Notice, Report};
use crate::{DeviceState, Moment};
use anyhow::anyhow;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// After this long in one read, the other cards leave the thread.
const STALL: Duration = Duration::from_millis(200);
const UNRESPONSIVE: Duration = Duration::from_secs(2);
/// A card that has behaved for this long shares a thread again.
const PROBATION: Duration = Duration::from_secs(60);
const SCAN_PERIOD: Duration = Duration::from_secs(10);
const SCAN_PERIOD_WHILE_MISSING: Duration = Duration::from_secs(2);
/// A card that takes longer to open is listed as unresponsive meanwhile.
const OPEN_DEADLINE: Duration = Duration::from_secs(3);

pub enum Event {
    Command(Command),
    Scanned(Option<Scan>),
    Opened { card: usize, revision: u64, devices: anyhow::Result<Vec<OpenDevice>> },
    Lagging { card: usize },
    StateChanged,
    Stop,
}

struct Tracked {
    card: Card,
    present: bool,
    /// The revision that `tasks` were opened at.
    opened: Option<u64>,
    opening_since: Option<Moment>,
    devices: Vec<Arc<Presence>>,
    tasks: Vec<Arc<Task>>,
    slow_lanes: Vec<Lane>,
    /// The lane for its fast tasks while it is kept apart, and when it last misbehaved.
    own_lane: Option<(Lane, Moment)>,
}

impl Tracked {
    fn is_missing(&self) -> bool {
        self.opened != Some(self.card.revision) || self.devices.iter().any(|device| device.state() == DeviceState::Lost)
    }

    fn fast_tasks(&self) -> impl Iterator<Item = Arc<Task>> {
        self.tasks.iter().filter(|task| task.slow_period.is_none()).cloned()
    }
}

pub struct Conductor {
    driver: Arc<dyn Driver>,
    wiring: Arc<Wiring>,
    cards: Vec<Tracked>,
    shared_lane: Lane,
    next_handle: u32,
    /// `None` while a scan runs.
    last_scan: Option<Moment>,
    discovered: bool,
}

impl Conductor {
    pub fn new(driver: Arc<dyn Driver>, report: Arc<dyn Report>, events: mpsc::Sender<Event>) -> Self {
        let wiring = Arc::new(Wiring { report, events, cards: 0.into() });
        let shared_lane = Lane::start("sampler", Vec::new(), wiring.clone());
        let last_scan = Some(Moment::DAWN);
        Self { driver, wiring, cards: Vec::new(), shared_lane, next_handle: 0, last_scan, discovered: false }
    }

    pub fn run(mut self, inbox: &mpsc::Receiver<Event>) {
        loop {
            let now = Moment::now();
            let next = self.watch_lanes(now).min(self.watch_discovery(now));
            let Ok(first) = inbox.recv_timeout(next.since(now).min(SCAN_PERIOD)) else { continue };
            // Taken together, a burst of plans costs one look at the lanes. The bound keeps the watchdog running.
            for event in std::iter::once(first).chain(inbox.try_iter().take(4096)) {
                match event {
                    Event::Command(command) => self.obey(command),
                    Event::Scanned(scan) => self.scanned(scan),
                    Event::Opened { card, revision, devices } => self.opened(card, revision, devices),
                    Event::Lagging { card } => self.set_apart(card),
                    Event::StateChanged => {}
                    Event::Stop => return self.driver.close(),
                }
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Plan { device, periods } => {
                if let Some(card) = self.cards.iter().find(|card| card.devices.iter().any(|open| open.handle == device))
                {
                    card.tasks
                        .iter()
                        .filter(|task| task.presence.handle == device)
                        .for_each(|task| task.plan(&periods));
                    self.rouse(card);
                }
            }
            Command::Refresh { token, slow } => {
                let refresh = Arc::new(Refresh { token, report: self.wiring.report.clone() });
                for card in &self.cards {
                    let tasks = card.tasks.iter().filter(|task| slow || task.is_quick());
                    let answering = tasks.filter(|task| task.presence.state() != DeviceState::Unresponsive);
                    answering.for_each(|task| task.refresh(&refresh));
                    self.rouse(card);
                }
            }
        }
    }

    fn rouse(&self, card: &Tracked) {
        card.own_lane.as_ref().map_or(&self.shared_lane, |(lane, _)| lane).rouse();
        card.slow_lanes.iter().for_each(Lane::rouse);
    }

    /// Starts a scan if one is due, lists cards that are slow to open, and returns when to look again.
    fn watch_discovery(&mut self, now: Moment) -> Moment {
        let mut next = Moment::NEVER;
        for index in 0..self.cards.len() {
            if let (Some(since), true) = (self.cards[index].opening_since, self.cards[index].devices.is_empty()) {
                if now < since + OPEN_DEADLINE {
                    next = next.min(since + OPEN_DEADLINE);
                } else {
                    self.list_unopened(index, DeviceState::Unresponsive, "the driver does not answer");
                }
            }
        }
        let Some(last_scan) = self.last_scan else { return next };
        if !self.discovered && last_scan != Moment::DAWN && next == Moment::NEVER {
            self.discovered = true;
            self.wiring.report.notice(Notice::Discovered);
        }
        let missing = self.cards.iter().any(Tracked::is_missing);
        let due = last_scan + if missing { SCAN_PERIOD_WHILE_MISSING } else { SCAN_PERIOD };
        if due > now {
            return next.min(due);
        }
        self.last_scan = None;
        // With the wiring it holds the feed, so that a release knows of it.
        let driver = self.driver.clone();
        let wiring = self.wiring.clone();
        spawn("scan", move || drop(wiring.events.send(Event::Scanned(contain(|| driver.scan())))));
        next
    }

    fn scanned(&mut self, scan: Option<Scan>) {
        let now = Moment::now();
        self.last_scan = Some(now);
        let Some(scan) = scan else { return };
        self.wiring.report.notice(Notice::Findings(scan.findings));
        self.wiring.cards.store(scan.cards.len() as u32, SeqCst);
        self.cards.iter_mut().for_each(|tracked| tracked.present = false);
        scan.cards.into_iter().for_each(|card| self.track(card));
        for index in 0..self.cards.len() {
            let tracked = &mut self.cards[index];
            if !tracked.present {
                tracked.opened = None;
                tracked
                    .devices
                    .iter()
                    .for_each(|device| _ = device.set(DeviceState::Lost, "the driver no longer lists it"));
                self.replace(index, Vec::new(), Vec::new());
            } else if tracked.is_missing() && tracked.opening_since.is_none() {
                tracked.opening_since = Some(now);
                let driver = self.driver.clone();
                let wiring = self.wiring.clone();
                let card = tracked.card.clone();
                spawn("open", move || {
                    let devices = contain(|| driver.open(&card)).unwrap_or_else(|| Err(anyhow!("the driver panicked")));
                    wiring.events.send(Event::Opened { card: index, revision: card.revision, devices }).ok();
                });
            }
        }
    }

    fn track(&mut self, card: Card) {
        match self.cards.iter_mut().find(|tracked| tracked.card.key == card.key) {
            Some(tracked) => (tracked.card, tracked.present) = (card, true),
            None => self.cards.push(Tracked {
                card,
                present: true,
                opened: None,
                opening_since: None,
                devices: Vec::new(),
                tasks: Vec::new(),
                slow_lanes: Vec::new(),
                own_lane: None,
            }),
        }
    }

    fn opened(&mut self, card: usize, revision: u64, devices: anyhow::Result<Vec<OpenDevice>>) {
        let tracked = &mut self.cards[card];
        tracked.opening_since = None;
        let devices = match devices {
            _ if !tracked.present => return,
            Ok(devices) => devices,
            Err(error) => return self.failed_to_open(card, &error),
        };
        tracked.opened = Some(revision);
        // A card that was lost must prove itself with a read, or it would flap at every scan.
        let (state, reason) = match tracked.devices.first().map(|device| device.state()) {
            Some(DeviceState::Lost) => (DeviceState::Lost, "the driver reports it gone"),
            _ => (DeviceState::Up, ""),
        };
        let mut presences = Vec::new();
        let mut tasks = Vec::new();
        let mut announcements = Vec::new();
        for OpenDevice { info, sources } in devices {
            let presence = self.new_presence(state);
            let mut fields = Vec::new();
            for source in sources {
                let task = Task::new(card, presence.clone(), source);
                fields.extend(task.fields.iter().map(|&field| (field, task.slow_period.unwrap_or_default())));
                tasks.push(Arc::new(task));
            }
            announcements.push(Announcement { device: presence.handle, info, fields, state, reason: reason.into() });
            presences.push(presence);
        }
        self.wiring.report.notice(Notice::Opened(announcements));
        self.replace(card, presences, tasks);
    }

    fn failed_to_open(&mut self, card: usize, error: &anyhow::Error) {
        let outage = error.downcast_ref::<Outage>().copied();
        if self.cards[card].devices.is_empty() {
            let reason = outage.map_or_else(|| format!("{error:#}"), |outage| outage.to_string());
            self.list_unopened(card, DeviceState::Unreachable, &reason);
        }
        // A card that was open before keeps its sources, and their reads decide its state.
        let tracked = &self.cards[card];
        if let Some(outage) = outage.filter(|_| tracked.tasks.is_empty()) {
            tracked.devices.iter().for_each(|device| _ = device.note_outage(outage, Moment::now()));
        }
    }

    fn list_unopened(&mut self, card: usize, state: DeviceState, reason: &str) {
        let presence = self.new_presence(state);
        let info = self.cards[card].card.outline.clone();
        let outline = Announcement { device: presence.handle, info, fields: Vec::new(), state, reason: reason.into() };
        self.wiring.report.notice(Notice::Opened(vec![outline]));
        self.replace(card, vec![presence], Vec::new());
    }

    fn new_presence(&mut self, state: DeviceState) -> Arc<Presence> {
        self.next_handle += 1;
        Arc::new(Presence::new(Handle(self.next_handle), state, self.wiring.report.clone()))
    }

    /// Closes what a card had open, and starts reading what it has now.
    fn replace(&mut self, card: usize, devices: Vec<Arc<Presence>>, tasks: Vec<Arc<Task>>) {
        let tracked = &mut self.cards[card];
        for closed in std::mem::replace(&mut tracked.devices, devices) {
            self.wiring.report.notice(Notice::Closed(closed.handle));
        }
        if tracked.tasks.is_empty() && tasks.is_empty() {
            return;
        }
        let slow = tasks.iter().filter(|task| task.slow_period.is_some());
        tracked.slow_lanes =
            slow.map(|task| Lane::start("slow-read", vec![task.clone()], self.wiring.clone())).collect();
        tracked.tasks = tasks;
        self.share_lane(card);
    }

    fn share_lane(&mut self, card: usize) {
        let tracked = &mut self.cards[card];
        tracked.own_lane = None;
        self.shared_lane.edit(|tasks| {
            tasks.retain(|task| task.card != card);
            tasks.extend(tracked.fast_tasks());
        });
    }

    /// Gives a card that reads slowly a lane of its own.
    fn set_apart(&mut self, card: usize) {
        let tracked = &mut self.cards[card];
        let lane = tracked.own_lane.take().map(|(lane, _)| lane).unwrap_or_else(|| {
            self.shared_lane.edit(|tasks| tasks.retain(|task| task.card != card));
            Lane::start("sampler", tracked.fast_tasks().collect(), self.wiring.clone())
        });
        tracked.own_lane = Some((lane, Moment::now()));
    }

    /// Leaves the shared lane to a card that is stuck in it, and moves everyone else on.
    fn abandon_shared_lane(&mut self, card: usize) {
        let others = self.shared_lane.edit(|tasks| tasks.extract_if(.., |task| task.card != card).collect());
        let stuck = std::mem::replace(&mut self.shared_lane, Lane::start("sampler", others, self.wiring.clone()));
        self.cards[card].own_lane.get_or_insert((stuck, Moment::now()));
    }

    /// Deals with stalled reads, and returns the earliest time at which another could count as one.
    fn watch_lanes(&mut self, now: Moment) -> Moment {
        let mut next = match self.shared_lane.activity() {
            Activity::Reading { card, since } if now >= since + STALL => {
                self.abandon_shared_lane(card);
                now + STALL
            }
            Activity::Reading { since, .. } => since + STALL,
            Activity::Waiting { until } => until.max(now) + STALL,
        };
        for card in 0..self.cards.len() {
            let tracked = &mut self.cards[card];
            let Some((lane, misbehaved)) = &mut tracked.own_lane else { continue };
            next = next.min(match lane.activity() {
                Activity::Reading { since, .. } if now >= since + UNRESPONSIVE => {
                    *misbehaved = now;
                    tracked.devices.iter().for_each(|device| device.note_stall());
                    now + UNRESPONSIVE
                }
                Activity::Reading { since, .. } => since + UNRESPONSIVE,
                Activity::Waiting { .. } if now >= *misbehaved + PROBATION => {
                    self.share_lane(card);
                    now + STALL
                }
                Activity::Waiting { until } => until.max(now) + UNRESPONSIVE,
            });
        }
        next
    }
}
