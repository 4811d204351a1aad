//! The thread that never touches hardware: it tracks cards, hands their tasks to lanes, and watches for stalls.

use super::event::{CardId, Event, Refresh};
use super::lane::{Activity, Lane, SamplerContext};
use super::status::SampledDevice;
use super::task::Task;
use crate::driver::{Card, Driver, OPEN_TIMEOUT, OpenDevice, Outage, READ_TIMEOUT, Scan, catch_panic};
use crate::node::NodeLink;
use crate::{DeviceState, FieldId, Moment};
use anyhow::{Context, anyhow};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// After this long in one read, the other cards leave the thread.
const STALL: Duration = Duration::from_millis(200);
/// A card that has behaved for this long shares a thread again.
const REJOIN_AFTER: Duration = Duration::from_secs(60);
const SCAN_PERIOD: Duration = Duration::from_secs(10);
const SCAN_PERIOD_WHILE_MISSING: Duration = Duration::from_secs(2);
const THREAD_RETRY: Duration = Duration::from_secs(1);
/// Events are taken in bursts, so that many plans cost one look at the lanes. The bound keeps stalls from going unseen.
const MAX_BURST: usize = 4096;

struct TrackedCard {
    card: Card,
    /// Whether the last scan listed it.
    is_listed: bool,
    /// The revision that `tasks` were opened at.
    opened_revision: Option<u64>,
    opening_since: Option<Moment>,
    devices: Vec<Arc<SampledDevice>>,
    tasks: Vec<Arc<Task>>,
    /// Each slow task has a lane to itself.
    slow_lanes: Vec<Lane>,
    /// The fast tasks are on the shared lane, unless the card has stalled or lagged.
    own_lane: Option<OwnLane>,
}

struct OwnLane {
    lane: Lane,
    last_trouble: Moment,
}

impl TrackedCard {
    fn new(card: Card) -> Self {
        Self {
            card,
            is_listed: true,
            opened_revision: None,
            opening_since: None,
            devices: Vec::new(),
            tasks: Vec::new(),
            slow_lanes: Vec::new(),
            own_lane: None,
        }
    }

    fn needs_opening(&self) -> bool {
        self.opened_revision != Some(self.card.revision)
            || self.devices.iter().any(|device| device.state() == DeviceState::Lost)
    }

    fn fast_tasks(&self) -> impl Iterator<Item = Arc<Task>> {
        self.tasks.iter().filter(|task| task.slow_period.is_none()).cloned()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ScanState {
    /// A scan starts at once.
    Due,
    /// `repeat` is set if the driver has stopped meanwhile, which this scan may be too early to see.
    Running { repeat: bool },
    /// `wanted_by` is the driver's own wish for the next scan.
    Done { at: Moment, wanted_by: Moment },
}

pub struct Supervisor {
    driver: Arc<dyn Driver>,
    context: Arc<SamplerContext>,
    cards: BTreeMap<CardId, TrackedCard>,
    next_card: u64,
    shared_lane: Lane,
    scan: ScanState,
    /// Whether the node has been told that every card of a first scan is listed.
    has_finished_discovery: bool,
    has_thread_problem: bool,
}

impl Supervisor {
    pub fn new(driver: Arc<dyn Driver>, link: Arc<NodeLink>, events: mpsc::Sender<Event>) -> Self {
        Self {
            driver,
            context: Arc::new(SamplerContext { link, events, card_count: AtomicU32::new(0) }),
            cards: BTreeMap::new(),
            next_card: 0,
            shared_lane: Lane::new("sampler", Vec::new()),
            scan: ScanState::Due,
            has_finished_discovery: false,
            has_thread_problem: false,
        }
    }

    pub fn run(mut self, inbox: &mpsc::Receiver<Event>) {
        loop {
            let now = self.context.now();
            let next_stall = self.handle_stalls(now);
            let next_slow_open = self.list_slow_cards(now);
            let next_thread = self.start_threads(now);
            let next = next_stall.min(next_slow_open).min(next_thread);
            let Ok(first) = inbox.recv_timeout(next.since(now).min(SCAN_PERIOD)) else { continue };
            for event in std::iter::once(first).chain(inbox.try_iter().take(MAX_BURST)) {
                match event {
                    Event::Plan { device, periods } => self.plan(&device, &periods),
                    Event::Refresh { refresh, slow } => self.refresh(&refresh, slow),
                    Event::Scanned(scan) => self.on_scan(scan),
                    Event::Opened { card, revision, devices } => self.on_open(card, revision, devices),
                    Event::Lagging(card) => self.give_own_lane(card),
                    Event::StateChanged => {}
                    Event::DriverStopped(card) => self.on_driver_stopped(card),
                    Event::Stop => return self.driver.close(),
                }
            }
        }
    }

    fn plan(&self, device: &Arc<SampledDevice>, periods: &[(FieldId, Duration)]) {
        let has_device = |card: &&TrackedCard| card.devices.iter().any(|own| Arc::ptr_eq(own, device));
        let Some(card) = self.cards.values().find(has_device) else { return };
        for task in card.tasks.iter().filter(|task| Arc::ptr_eq(&task.device, device)) {
            task.plan(periods);
        }
        self.wake_lanes(card);
    }

    fn refresh(&self, refresh: &Refresh, slow: bool) {
        for task in self.cards.values().flat_map(|card| &card.tasks) {
            if (slow || task.is_quick()) && task.device.state() != DeviceState::Unresponsive {
                task.refresh(refresh);
            }
        }
        // The lanes are woken last, so that one pass finds the refresh in all of their tasks.
        for card in self.cards.values() {
            self.wake_lanes(card);
        }
    }

    fn wake_lanes(&self, card: &TrackedCard) {
        match &card.own_lane {
            Some(own) => own.lane.wake(),
            None => self.shared_lane.wake(),
        }
        card.slow_lanes.iter().for_each(Lane::wake);
    }

    /// Starts the threads of new lanes, and a scan if one is due. Returns when to do so again.
    ///
    /// A thread that cannot be started is a finding of the driver, and is tried again.
    fn start_threads(&mut self, now: Moment) -> Moment {
        let started = self.start_lanes().and_then(|()| self.scan_if_due(now));
        if started.is_err() != self.has_thread_problem {
            self.has_thread_problem = started.is_err();
            self.context.link.set_thread_problem(started.as_ref().err());
        }
        started.unwrap_or(now + THREAD_RETRY)
    }

    fn start_lanes(&mut self) -> io::Result<()> {
        self.shared_lane.ensure_thread(&self.context)?;
        for card in self.cards.values_mut() {
            let own_lane = card.own_lane.iter_mut().map(|own| &mut own.lane);
            for lane in own_lane.chain(&mut card.slow_lanes) {
                lane.ensure_thread(&self.context)?;
            }
        }
        Ok(())
    }

    /// Returns when the next scan is due.
    fn scan_if_due(&mut self, now: Moment) -> io::Result<Moment> {
        let due = match self.scan {
            ScanState::Due => now,
            ScanState::Running { .. } => Moment::NEVER,
            ScanState::Done { at, wanted_by } => {
                let is_missing_any = self.cards.values().any(TrackedCard::needs_opening);
                wanted_by.min(at + if is_missing_any { SCAN_PERIOD_WHILE_MISSING } else { SCAN_PERIOD })
            }
        };
        if due > now {
            return Ok(due);
        }
        self.call_driver("scan", |driver| Event::Scanned(catch_panic(|| driver.scan())))?;
        self.scan = ScanState::Running { repeat: false };
        Ok(Moment::NEVER)
    }

    /// Calls the driver on a throwaway thread, and takes the result as an event.
    fn call_driver(&self, name: &str, call: impl FnOnce(&dyn Driver) -> Event + Send + 'static) -> io::Result<()> {
        let driver = self.driver.clone();
        // The context holds the link to the node, so a release is not complete until this thread has ended.
        let context = self.context.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || {
            let event = call(&*driver);
            context.events.send(event).ok();
        })?;
        Ok(())
    }

    /// Lists the cards that are slow to open, and returns when the next may be. With none left, discovery is over.
    fn list_slow_cards(&mut self, now: Moment) -> Moment {
        let mut next = Moment::NEVER;
        let mut overdue = Vec::new();
        for (&id, card) in &self.cards {
            match card.opening_since {
                Some(since) if card.devices.is_empty() && now >= since + OPEN_TIMEOUT => overdue.push(id),
                Some(since) if card.devices.is_empty() => next = next.min(since + OPEN_TIMEOUT),
                _ => {}
            }
        }
        for id in overdue {
            self.list_unopened(id, DeviceState::Unresponsive, "the driver does not answer");
        }
        if !self.has_finished_discovery && matches!(self.scan, ScanState::Done { .. }) && next == Moment::NEVER {
            self.has_finished_discovery = true;
            self.context.link.finish_discovery();
        }
        next
    }

    fn on_driver_stopped(&mut self, id: CardId) {
        // If the card is forgotten, a scan has reported the interruption already.
        if self.cards.contains_key(&id) {
            self.scan = match self.scan {
                ScanState::Running { .. } => ScanState::Running { repeat: true },
                _ => ScanState::Due,
            };
        }
    }

    fn on_scan(&mut self, scan: Option<Scan>) {
        let now = self.context.now();
        let must_repeat = self.scan == ScanState::Running { repeat: true };
        let wanted_by = if must_repeat { Some(now) } else { scan.as_ref().and_then(|scan| scan.next_scan) };
        self.scan = ScanState::Done { at: now, wanted_by: wanted_by.unwrap_or(Moment::NEVER) };
        let Some(scan) = scan else { return };
        self.context.link.set_findings(scan.findings);
        if let Some(interruption) = &scan.interruption {
            self.forget_cards(interruption);
        }
        // After a fresh start, the driver must account for the devices that a release has left down.
        if scan.is_fresh_start {
            self.has_finished_discovery = false;
        }
        self.context.card_count.store(scan.cards.len() as u32, SeqCst);
        self.track(scan.cards);

        let ids: Vec<_> = self.cards.keys().copied().collect();
        for id in ids {
            let card = &self.cards[&id];
            if !card.is_listed {
                self.close_unlisted(id);
            } else if card.needs_opening() && card.opening_since.is_none() {
                self.start_opening(id, now);
            }
        }
    }

    fn forget_cards(&mut self, reason: &str) {
        self.context.link.interrupt(reason);
        self.cards.clear();
        // The old shared lane may be stuck in a read.
        self.shared_lane = Lane::new("sampler", Vec::new());
    }

    fn track(&mut self, listed: Vec<Card>) {
        for tracked in self.cards.values_mut() {
            tracked.is_listed = false;
        }
        for card in listed {
            if let Some(tracked) = self.cards.values_mut().find(|tracked| tracked.card.key == card.key) {
                tracked.card = card;
                tracked.is_listed = true;
            } else {
                self.next_card += 1;
                self.cards.insert(CardId(self.next_card), TrackedCard::new(card));
            }
        }
    }

    fn close_unlisted(&mut self, id: CardId) {
        let Some(card) = self.cards.get_mut(&id) else { return };
        card.opened_revision = None;
        self.replace_devices(id, Vec::new(), Vec::new());
    }

    fn start_opening(&mut self, id: CardId, now: Moment) {
        let Some(tracked) = self.cards.get_mut(&id) else { return };
        tracked.opening_since = Some(now);
        let card = tracked.card.clone();
        let revision = card.revision;
        let started = self.call_driver("open", move |driver| {
            let devices = catch_panic(|| driver.open(&card)).unwrap_or_else(|| Err(anyhow!("the driver panicked")));
            Event::Opened { card: id, revision, devices }
        });
        if let Err(error) = started.context("cannot start a thread to open it") {
            self.on_open(id, revision, Err(error));
        }
    }

    fn on_open(&mut self, id: CardId, revision: u64, opened: anyhow::Result<Vec<OpenDevice>>) {
        let Some(card) = self.cards.get_mut(&id) else { return };
        card.opening_since = None;
        if !card.is_listed {
            return;
        }
        let opened = match opened {
            Ok(opened) => opened,
            Err(error) => return self.on_open_error(id, &error),
        };
        card.opened_revision = Some(revision);
        // A card that was lost must prove itself with a read, or it would flap at every scan.
        let (state, reason) = match card.devices.first().map(|device| device.state()) {
            Some(DeviceState::Lost) => (DeviceState::Lost, "the driver reports it gone"),
            _ => (DeviceState::Up, ""),
        };
        let mut devices = Vec::new();
        let mut tasks = Vec::new();
        for OpenDevice { info, sources } in opened {
            let sources: Vec<_> = sources.into_iter().map(|source| (source.fields(), source)).collect();
            let mut supported = Vec::new();
            for (fields, source) in &sources {
                let floor = source.slow_period().unwrap_or_default();
                supported.extend(fields.iter().map(|&field| (field, floor)));
            }
            let device = SampledDevice::new(self.context.link.clone(), info, supported, state, reason);
            for (fields, source) in sources {
                tasks.push(Arc::new(Task::new(id, device.clone(), source, fields)));
            }
            devices.push(device);
        }
        self.replace_devices(id, devices, tasks);
    }

    fn on_open_error(&mut self, id: CardId, error: &anyhow::Error) {
        let outage = error.downcast_ref::<Outage>();
        if outage == Some(&Outage::DriverStopped) {
            return self.on_driver_stopped(id);
        }
        if self.cards[&id].devices.is_empty() {
            let reason = outage.map_or_else(|| format!("{error:#}"), Outage::to_string);
            self.list_unopened(id, DeviceState::Unreachable, &reason);
        }
        // A card that was open before keeps its sources, and their reads decide its state.
        let card = &self.cards[&id];
        if let Some(outage) = outage.filter(|_| card.tasks.is_empty()) {
            for device in &card.devices {
                device.note_outage(outage, self.context.now());
            }
        }
    }

    fn list_unopened(&mut self, id: CardId, state: DeviceState, reason: &str) {
        let outline = self.cards[&id].card.outline.clone();
        let device = SampledDevice::new(self.context.link.clone(), outline, Vec::new(), state, reason);
        self.replace_devices(id, vec![device], Vec::new());
    }

    /// Starts reading what a card has now, and closes what it had before.
    fn replace_devices(&mut self, id: CardId, devices: Vec<Arc<SampledDevice>>, tasks: Vec<Arc<Task>>) {
        let Some(card) = self.cards.get_mut(&id) else { return };
        let closed = std::mem::replace(&mut card.devices, devices);
        self.context.link.replace_devices(&closed, &card.devices);
        if card.tasks.is_empty() && tasks.is_empty() {
            return;
        }
        let slow_tasks = tasks.iter().filter(|task| task.slow_period.is_some());
        card.slow_lanes = slow_tasks.map(|task| Lane::new("slow-read", vec![task.clone()])).collect();
        card.tasks = tasks;
        join_shared_lane(&self.shared_lane, id, card);
    }

    fn give_own_lane(&mut self, id: CardId) {
        let Some(card) = self.cards.get_mut(&id) else { return };
        let now = self.context.now();
        if let Some(own) = &mut card.own_lane {
            own.last_trouble = now;
            return;
        }
        self.shared_lane.edit(|tasks| tasks.retain(|task| task.card != id));
        let lane = Lane::new("sampler", card.fast_tasks().collect());
        card.own_lane = Some(OwnLane { lane, last_trouble: now });
    }

    /// Leaves the shared lane to a card that is stuck in it, and moves the other cards to a new one.
    fn abandon_shared_lane(&mut self, stuck: CardId) {
        let others = self.shared_lane.edit(|tasks| tasks.extract_if(.., |task| task.card != stuck).collect());
        let lane = std::mem::replace(&mut self.shared_lane, Lane::new("sampler", others));
        if let Some(card) = self.cards.get_mut(&stuck) {
            card.own_lane.get_or_insert(OwnLane { lane, last_trouble: self.context.now() });
        }
    }

    /// Deals with stalled reads, and returns the earliest time at which another could count as one.
    fn handle_stalls(&mut self, now: Moment) -> Moment {
        let mut next = match self.shared_lane.activity(now) {
            Activity::Reading { card, since } if now >= since + STALL => {
                self.abandon_shared_lane(card);
                now + STALL
            }
            Activity::Reading { since, .. } => since + STALL,
            Activity::Waiting { until } => until.max(now) + STALL,
        };
        for (&id, card) in &mut self.cards {
            let Some(own) = &mut card.own_lane else { continue };
            let next_for_card = match own.lane.activity(now) {
                Activity::Reading { since, .. } if now >= since + READ_TIMEOUT && !self.driver.is_responsive() => {
                    now + STALL
                }
                Activity::Reading { since, .. } if now >= since + READ_TIMEOUT => {
                    own.last_trouble = now;
                    card.devices.iter().for_each(|device| device.note_stall());
                    now + READ_TIMEOUT
                }
                Activity::Reading { since, .. } => since + READ_TIMEOUT,
                Activity::Waiting { .. } if now >= own.last_trouble + REJOIN_AFTER => {
                    join_shared_lane(&self.shared_lane, id, card);
                    now + STALL
                }
                Activity::Waiting { until } => until.max(now) + READ_TIMEOUT,
            };
            next = next.min(next_for_card);
        }
        next
    }
}

fn join_shared_lane(shared_lane: &Lane, id: CardId, card: &mut TrackedCard) {
    card.own_lane = None;
    shared_lane.edit(|tasks| {
        tasks.retain(|task| task.card != id);
        tasks.extend(card.fast_tasks());
    });
}
