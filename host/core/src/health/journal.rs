//! Events, and the lines that they are made from. Both are saved together, so that a restart neither repeats nor skips
//! an event.

use super::event_log::EventLog;
use super::lines::LineQueue;
use super::{Event, EventClass, EventCount, EventDraft, KERNEL, KernelCursor, Line, Occurrence, Reader, kind};
use crate::state::{SavedState, Urgency};
use crate::{Absence, Clock, Moment, Node};
use anyhow::Context;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;

/// A loss of lines is reported at most this often.
const LOSS_REPORT_PERIOD: Duration = Duration::from_secs(60);

pub enum Submission {
    Event(EventDraft),
    Line(Line),
    /// Dropped once everything before it has been recorded.
    Flush(mpsc::Sender<()>),
}

/// An event that a plugin has made of a line.
pub struct ClassifiedLine {
    pub line: Arc<Line>,
    pub device_id: Option<String>,
    pub what: Occurrence,
    /// The driver repeats this line, so it is recorded once in each boot.
    pub once: bool,
}

type Callback = Box<dyn Fn() + Send + Sync>;

pub struct Journal {
    saved: Arc<SavedState>,
    inbox: mpsc::SyncSender<Submission>,
    contents: Mutex<JournalContents>,
    lines_done: Condvar,
    kernel_log: Mutex<Result<(), Absence>>,
    read_kernel_log: OnceLock<Callback>,
    on_news: OnceLock<Callback>,
}

struct JournalContents {
    events: EventLog,
    lines: LineQueue,
    clock: Clock,
    loss_reported: Moment,
}

impl Journal {
    pub(super) fn start(node: &Node, saved: Arc<SavedState>) -> anyhow::Result<Arc<Self>> {
        let contents = JournalContents {
            events: EventLog::load(&saved)?,
            lines: LineQueue::load(&saved)?,
            clock: node.clock().clone(),
            loss_reported: Moment::DAWN,
        };
        let (inbox, submissions) = node.take_event_channel().context("the node already has a journal")?;
        let journal = Arc::new(Self {
            saved,
            inbox,
            contents: Mutex::new(contents),
            lines_done: Condvar::new(),
            kernel_log: Mutex::new(Ok(())),
            read_kernel_log: OnceLock::new(),
            on_news: OnceLock::new(),
        });
        let weak = Arc::downgrade(&journal);
        std::thread::Builder::new().name("events".into()).spawn(move || take_submissions(&weak, &submissions))?;
        Ok(journal)
    }

    /// Sets what is called after a new line or event. It must not call into the journal.
    pub fn on_news(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.on_news.get_or_init(|| Box::new(listener));
    }

    pub fn record(&self, entry: EventDraft) {
        let mut contents = self.contents.lock();
        contents.events.add(entry);
        self.save(contents, Urgency::Now);
        self.announce();
    }

    /// Takes in what the kernel and the drivers have reported so far.
    pub fn flush(&self) {
        if let Some(read_kernel_log) = self.read_kernel_log.get() {
            read_kernel_log();
        }
        let (done, waiting) = mpsc::channel();
        self.inbox.send(Submission::Flush(done)).ok();
        waiting.recv().ok();
    }

    /// The kept events that `wanted` accepts, oldest first.
    pub fn find(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Arc<Event>> {
        let mut found: Vec<_> = self.contents.lock().events.all().filter(|event| wanted(event)).cloned().collect();
        found.sort_by_key(|event| event.id);
        found
    }

    /// One device's kept events after the one with this id, oldest first. With `None`, those of no device.
    pub fn of_device(&self, device_id: &Option<String>, after: u64) -> Vec<Arc<Event>> {
        let contents = self.contents.lock();
        let mut found: Vec<_> =
            contents.events.of_device(device_id).filter(|event| event.id > after).cloned().collect();
        found.sort_by_key(|event| event.id);
        found
    }

    /// For a sink: the oldest events after the one with this id, even those that are kept for nobody else.
    pub fn after(&self, id: u64, most: usize) -> Vec<Arc<Event>> {
        self.contents.lock().events.after(id, most)
    }

    pub fn last_id(&self) -> u64 {
        self.contents.lock().events.last_id
    }

    /// How many events were dropped before every sink had had them.
    pub fn dropped(&self) -> u64 {
        self.contents.lock().events.dropped
    }

    pub(super) fn release_delivered(&self) {
        let mut contents = self.contents.lock();
        contents.events.release_delivered(self.saved.last_event_sent_to_all());
        self.save(contents, Urgency::Soon);
    }

    /// An incident may have been saved without its events. New events get higher ids, so that its acknowledgement
    /// does not cover them.
    pub(super) fn skip_ids_through(&self, id: u64) {
        let events = &mut self.contents.lock().events;
        events.last_id = events.last_id.max(id);
    }

    pub fn counts(&self) -> Vec<(EventCount, u64)> {
        self.contents.lock().events.counts()
    }

    fn announce(&self) {
        if let Some(listener) = self.on_news.get() {
            listener();
        }
    }

    /// It takes the lock's guard, since changes must reach the writer in the order in which they were made.
    fn save(&self, mut contents: MutexGuard<JournalContents>, urgency: Urgency) {
        let mut unsaved = contents.lines.take_unsaved();
        unsaved.append(std::mem::take(&mut contents.events.unsaved));
        if !unsaved.is_empty() {
            self.saved.write(urgency, |changes| *changes = unsaved);
        }
    }
}

/// For the reader of the kernel log.
impl Journal {
    /// `None` if the kernel log has never been read with this state.
    pub fn kernel_cursor(&self) -> Option<KernelCursor> {
        self.contents.lock().lines.cursor.clone()
    }

    /// Why the kernel log is not being read, if it is not.
    pub fn kernel_log(&self) -> Result<(), Absence> {
        *self.kernel_log.lock()
    }

    pub fn set_kernel_log(&self, state: Result<(), Absence>) {
        *self.kernel_log.lock() = state;
        self.contents.lock().lines.kernel_has_more &= state.is_ok();
    }

    /// Sets how [`Journal::flush`] has the kernel log read at once.
    pub fn on_flush(&self, read: impl Fn() + Send + Sync + 'static) {
        self.read_kernel_log.get_or_init(|| Box::new(read));
    }

    pub fn has_room(&self) -> bool {
        self.contents.lock().lines.has_room()
    }

    pub fn wait_for_room(&self) {
        self.lines_done.wait_while(&mut self.contents.lock(), |contents| !contents.lines.has_room());
    }

    /// `cursor` is the place after these lines, and `has_more` whether the log goes on there.
    pub fn add_kernel_lines(&self, lines: Vec<Line>, cursor: KernelCursor, has_more: bool) {
        let mut contents = self.contents.lock();
        let is_news = !lines.is_empty() || contents.lines.kernel_has_more != has_more;
        // The first cursor is saved at once. Without it, the next start would take these lines for ones from before the
        // installation.
        let urgency = if contents.lines.cursor.is_none() { Urgency::Now } else { Urgency::Soon };
        let last_event = contents.events.last_id;
        contents.lines.set_cursor(cursor, last_event);
        contents.lines.kernel_has_more = has_more;
        lines.into_iter().for_each(|line| contents.push(line));
        self.save(contents, urgency);
        if is_news {
            self.announce();
        }
    }

    pub fn note_overwritten_lines(&self) {
        self.contents.lock().report_loss("the kernel has overwritten lines of its log before they were read");
    }
}

/// For the plugins that read lines.
impl Journal {
    pub fn read_lines(&self, reader: Reader) -> Vec<Arc<Line>> {
        self.contents.lock().lines.read(reader)
    }

    /// Whether there are lines that no reader is done with.
    pub fn has_new_lines(&self) -> bool {
        self.contents.lock().lines.has_new()
    }

    pub fn has_unread_lines(&self, reader: Reader) -> bool {
        self.contents.lock().lines.has_unread(reader)
    }

    /// Records the events and, in the same step, that the reader is done with the lines up to `through`.
    pub fn commit(&self, reader: Reader, through: u64, events: Vec<ClassifiedLine>) {
        let mut contents = self.contents.lock();
        let JournalContents { events: log, lines, .. } = &mut *contents;
        let last_event = log.last_id;
        // Two instances of a plugin can be given the same lines, and only the first one's events count.
        let done = lines.done(reader);
        let read_by_others = lines.furthest_done();
        for ClassifiedLine { line, device_id, what, once } in events.into_iter().filter(|event| event.line.id > done) {
            let entry = EventDraft { time: line.time, at: line.at, device_id, source: line.source.clone(), what };
            let is_repeat = once && log.has_repeat(&entry, lines.last_event_of_earlier_boots());
            let is_from_another = line.id <= read_by_others && log.has(&entry, last_event);
            if !is_repeat && !is_from_another {
                log.add(entry);
            }
        }
        lines.advance(reader, through);
        let has_new_events = log.last_id > last_event;
        self.save(contents, if has_new_events { Urgency::Now } else { Urgency::Soon });
        self.lines_done.notify_all();
        if has_new_events {
            self.announce();
        }
    }

    /// Stops holding lines for the plugins that have been removed.
    pub fn keep_readers(&self, is_installed: impl Fn(&str) -> bool) {
        let mut contents = self.contents.lock();
        contents.lines.keep_readers(is_installed);
        self.save(contents, Urgency::Soon);
    }
}

impl JournalContents {
    fn push(&mut self, line: Line) {
        if self.lines.push(line) {
            self.report_loss("a plugin is so far behind the kernel log that it has lost lines");
        }
    }

    fn report_loss(&mut self, message: &str) {
        if self.clock.now().since(self.loss_reported) >= LOSS_REPORT_PERIOD {
            self.loss_reported = self.clock.now();
            tracing::warn!("{message}");
            self.events.add(EventDraft::new(
                self.clock.now(),
                None,
                KERNEL,
                Occurrence::new(kind::LINES_LOST, EventClass::Notice, message),
            ));
        }
    }
}

fn take_submissions(journal: &Weak<Journal>, submissions: &mpsc::Receiver<Submission>) {
    for submission in submissions {
        let Some(journal) = journal.upgrade() else { return };
        match submission {
            Submission::Event(entry) => journal.record(entry),
            Submission::Line(line) => {
                let mut contents = journal.contents.lock();
                contents.push(line);
                // This is saved at once, since a library, unlike the kernel, does not repeat its report after a restart.
                journal.save(contents, Urgency::Now);
                journal.announce();
            }
            Submission::Flush(done) => drop(done),
        }
    }
}
