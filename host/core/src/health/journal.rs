//! The recent events and the counts of all, written by one thread so that no source waits for the disk.

use super::{Event, EventClass, EventCount, Occurrence};
use crate::state::{SavedState, Shelf};
use crate::{Absence, Node};
use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak, mpsc};

/// For each class, so that a program's storm of page faults cannot push out a hardware fault.
const KEPT_EVENTS: usize = 1000;
const MAX_COUNTS: usize = 10_000;
const MAX_MESSAGE_BYTES: usize = 300;
/// The library and the kernel log report the same fault within this many seconds.
const ECHO_SECONDS: f64 = 10.0;
const CURSOR_KEY: &str = "kernel_cursor";

/// How far the kernel log has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelCursor {
    pub boot_id: String,
    /// The first record not yet read.
    pub next: u64,
}

pub struct Entry {
    pub time: f64,
    pub device_id: Option<String>,
    pub source: &'static str,
    pub what: Occurrence,
}

pub enum Submission {
    Driver(Entry),
    /// Saved together, so that a restart neither repeats nor skips any.
    Kernel(Vec<Entry>, KernelCursor),
    /// Dropped once everything before it has been recorded.
    Flush(mpsc::Sender<()>),
}

pub struct Journal {
    saved: Arc<SavedState>,
    inbox: mpsc::SyncSender<Submission>,
    contents: Mutex<Contents>,
    kernel_log: Mutex<Result<(), Absence>>,
}

#[derive(Default)]
struct Contents {
    events: BTreeMap<EventClass, VecDeque<Arc<Event>>>,
    counts: BTreeMap<EventCount, u64>,
    last_id: u64,
    /// Events with a code that the other source has not reported yet.
    unechoed: VecDeque<Arc<Event>>,
}

/// What the saved state lacks.
#[derive(Default)]
struct Unsaved {
    events: BTreeMap<u64, Option<Arc<Event>>>,
    counts: BTreeMap<EventCount, u64>,
    cursor: Option<KernelCursor>,
}

impl Journal {
    pub(super) fn start(node: &Node, saved: Arc<SavedState>) -> anyhow::Result<Arc<Self>> {
        let mut contents = Contents::default();
        let mut events: Vec<Event> = saved.shelved(Shelf::Events)?;
        events.sort_by_key(|event| event.id);
        for event in events {
            contents.last_id = event.id;
            contents.events.entry(event.what.class).or_default().push_back(Arc::new(event));
        }
        contents.counts = saved.shelved(Shelf::EventCounts)?.into_iter().collect();
        let (inbox, submissions) = node.take_event_channel().context("the node already has a journal")?;
        let journal = Arc::new(Self { saved, inbox, contents: Mutex::new(contents), kernel_log: Mutex::new(Ok(())) });
        let weak = Arc::downgrade(&journal);
        std::thread::Builder::new().name("events".into()).spawn(move || write(&weak, &submissions))?;
        Ok(journal)
    }

    /// Waits if the journal is behind.
    pub fn submit(&self, submission: Submission) {
        self.inbox.send(submission).ok();
    }

    /// Waits until everything submitted so far can be read.
    pub fn flush(&self) {
        let (done, waiting) = mpsc::channel();
        self.submit(Submission::Flush(done));
        waiting.recv().ok();
    }

    /// `None` if the kernel log has never been read with this state.
    pub fn kernel_cursor(&self) -> anyhow::Result<Option<KernelCursor>> {
        Ok(self.saved.shelved(Shelf::KernelCursor)?.pop())
    }

    /// Why the kernel log is not being read, if it is not.
    pub fn kernel_log(&self) -> Result<(), Absence> {
        *self.kernel_log.lock()
    }

    pub fn set_kernel_log(&self, state: Result<(), Absence>) {
        *self.kernel_log.lock() = state;
    }

    /// The kept events that `wanted` accepts, oldest first.
    pub fn find(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Arc<Event>> {
        let mut found: Vec<_> =
            self.contents.lock().events.values().flatten().filter(|event| wanted(event)).cloned().collect();
        found.sort_by_key(|event| event.id);
        found
    }

    pub fn counts(&self) -> Vec<(EventCount, u64)> {
        self.contents.lock().counts.iter().map(|(key, &count)| (key.clone(), count)).collect()
    }

    fn save(&self, unsaved: &Unsaved) -> anyhow::Result<()> {
        self.saved.shelve(|shelves| {
            for (id, event) in &unsaved.events {
                shelves.put(Shelf::Events, id, event.as_ref())?;
            }
            unsaved.counts.iter().try_for_each(|count| shelves.put(Shelf::EventCounts, count.0, Some(&count)))?;
            unsaved.cursor.iter().try_for_each(|cursor| shelves.put(Shelf::KernelCursor, &CURSOR_KEY, Some(cursor)))
        })
    }
}

fn write(journal: &Weak<Journal>, submissions: &mpsc::Receiver<Submission>) {
    let (mut unsaved, mut failing) = (Unsaved::default(), false);
    while let (Ok(first), Some(journal)) = (submissions.recv(), journal.upgrade()) {
        let mut flushes = Vec::new();
        for submission in std::iter::once(first).chain(submissions.try_iter().take(KEPT_EVENTS)) {
            match submission {
                Submission::Driver(entry) => journal.contents.lock().add(entry, &mut unsaved),
                Submission::Kernel(entries, cursor) => {
                    entries.into_iter().for_each(|entry| journal.contents.lock().add(entry, &mut unsaved));
                    unsaved.cursor = Some(cursor);
                }
                Submission::Flush(done) => flushes.push(done),
            }
        }
        match journal.save(&unsaved) {
            Ok(()) => (unsaved, failing) = Default::default(),
            Err(_) if std::mem::replace(&mut failing, true) => {}
            Err(error) => tracing::error!("cannot save events, which are kept in memory meanwhile: {error:#}"),
        }
    }
}

impl Contents {
    fn add(&mut self, Entry { time, device_id, source, mut what }: Entry, unsaved: &mut Unsaved) {
        what.message.truncate(what.message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let event = Arc::new(Event { id: self.last_id + 1, time, device_id, source: source.into(), what });
        if self.is_echo(&event) {
            return;
        }
        self.last_id = event.id;
        let key = event.counted_as();
        if self.counts.len() < MAX_COUNTS || self.counts.contains_key(&key) {
            let count = self.counts.entry(key.clone()).or_default();
            *count += 1;
            unsaved.counts.insert(key, *count);
        }
        unsaved.events.insert(event.id, Some(event.clone()));
        let kept = self.events.entry(event.what.class).or_default();
        kept.push_back(event);
        if let Some(oldest) = (kept.len() > KEPT_EVENTS).then(|| kept.pop_front()).flatten()
            && unsaved.events.remove(&oldest.id).is_none()
        {
            unsaved.events.insert(oldest.id, None);
        }
    }

    /// Pairs reports one to one, so that a fault that really repeats is counted each time.
    fn is_echo(&mut self, new: &Arc<Event>) -> bool {
        if new.what.code.is_none() {
            return false;
        }
        let echoes = |old: &Arc<Event>| {
            (&old.device_id, &old.what.kind, old.what.code) == (&new.device_id, &new.what.kind, new.what.code)
                && old.source != new.source
                && (old.time - new.time).abs() <= ECHO_SECONDS
        };
        if let Some(position) = self.unechoed.iter().position(echoes) {
            return self.unechoed.remove(position).is_some();
        }
        self.unechoed.push_back(new.clone());
        if self.unechoed.len() > KEPT_EVENTS {
            self.unechoed.pop_front();
        }
        false
    }
}
