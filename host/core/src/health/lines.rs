//! The lines of the kernel log and of vendors' libraries, which wait here until every plugin that reads them is done.

use super::saved::SavedLine;
use crate::clock::WallClock;
use crate::state::{Changes, SavedState, StateTable};
use crate::{Moment, PciAddress};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// The source of the kernel log's lines.
pub const KERNEL: &str = "kernel";

const MAX_LINE_BYTES: usize = 1024;
const BATCH_LINES: usize = 1024;
/// While even the fastest reader is this far behind, further lines are left in the kernel's own buffer.
const WINDOW_LINES: u64 = 4096;
/// A reader that falls further behind than this loses its oldest lines.
const MAX_LINES: usize = 32_768;
/// So many lines stay in memory after all have read them, for a plugin that is installed later.
const TAIL_LINES: usize = 2048;
const CURSOR_KEY: &str = "kernel_cursor";

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// Rises with each line, across restarts too. The queue sets it.
    pub id: u64,
    /// Unix seconds.
    pub time: f64,
    pub at: Moment,
    /// [`KERNEL`], or a driver's name.
    pub source: String,
    pub text: String,
    pub place: LineSubject,
    /// It was already in the log when accelmon first ran on this node.
    pub before_installation: bool,
}

/// What a line is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LineSubject {
    pub address: Option<PciAddress>,
    /// The listed devices at that address, or below it if it is a bridge.
    pub device_ids: Vec<String>,
    /// An accelerator or fabric switch that is not listed is at or below that address.
    pub has_unlisted: bool,
}

impl Line {
    pub fn new(at: Moment, source: &str, text: &str, place: LineSubject) -> Self {
        Self {
            id: 0,
            time: WallClock::now().unix_seconds(at),
            at,
            source: source.into(),
            text: text[..text.floor_char_boundary(MAX_LINE_BYTES)].into(),
            place,
            before_installation: false,
        }
    }
}

/// How far the kernel log has been read. This is its saved form too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelCursor {
    pub boot_id: String,
    /// The first record not yet read.
    pub next: u64,
}

/// A plugin that reads lines.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub name: &'a str,
    /// A built-in that runs with its defaults because the site's files are rejected. The lines that it reads are kept
    /// for the site's own version.
    pub is_fallback: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Position {
    /// The last line that it is done with.
    done: u64,
    done_by_fallback: u64,
    /// No line is held back for a plugin that has been removed.
    is_removed: bool,
}

/// How far each reader has got. This is its saved form too.
#[derive(Default, Serialize, Deserialize)]
struct ReaderPositions {
    last_id: u64,
    readers: BTreeMap<String, Position>,
    /// The last event before this boot.
    last_event_of_earlier_boots: u64,
}

#[derive(Default)]
pub(super) struct LineQueue {
    lines: VecDeque<Arc<Line>>,
    progress: ReaderPositions,
    pub cursor: Option<KernelCursor>,
    /// The kernel log holds more than has been read from it.
    pub kernel_has_more: bool,
    /// The lines up to this one are needed by no reader, and so are not saved.
    released: u64,
    unsaved: Changes,
    /// The positions or the cursor have changed since they were last saved.
    has_moved: bool,
}

impl LineQueue {
    pub fn load(saved: &SavedState) -> anyhow::Result<Self> {
        let mut lines: Vec<Line> = saved.load::<SavedLine>(StateTable::Lines)?.into_iter().map(Into::into).collect();
        lines.sort_by_key(|line| line.id);
        let progress: ReaderPositions = saved.load(StateTable::LineProgress)?.pop().unwrap_or_default();
        Ok(Self {
            released: lines.first().map_or(progress.last_id, |first| first.id - 1),
            lines: lines.into_iter().map(Arc::new).collect(),
            progress,
            cursor: saved.load(StateTable::KernelCursor)?.pop(),
            ..Self::default()
        })
    }

    /// Returns whether a reader has lost a line to make room.
    pub fn push(&mut self, mut line: Line) -> bool {
        self.progress.last_id += 1;
        line.id = self.progress.last_id;
        self.unsaved.insert(StateTable::Lines, &line.id, &SavedLine::from(line.clone()));
        self.lines.push_back(Arc::new(line));
        self.has_moved = true;
        let Some(oldest) = self.lines.front().map(|line| line.id).filter(|_| self.lines.len() > MAX_LINES) else {
            return false;
        };
        let was_needed = oldest > self.released;
        self.release(oldest);
        self.lines.pop_front();
        was_needed
    }

    pub fn set_cursor(&mut self, cursor: KernelCursor, last_event: u64) {
        if self.cursor.as_ref().is_some_and(|old| old.boot_id != cursor.boot_id) {
            self.progress.last_event_of_earlier_boots = last_event;
        }
        self.has_moved |= self.cursor.as_ref() != Some(&cursor);
        self.cursor = Some(cursor);
    }

    pub fn last_event_of_earlier_boots(&self) -> u64 {
        self.progress.last_event_of_earlier_boots
    }

    pub fn has_room(&self) -> bool {
        self.progress.last_id - self.furthest_done().max(self.released) < WINDOW_LINES
    }

    /// The last line that any reader is done with.
    pub fn furthest_done(&self) -> u64 {
        self.progress.readers.values().map(Position::furthest).max().unwrap_or(0)
    }

    /// The next lines that the reader is not done with. From now on, lines are held for it.
    pub fn read(&mut self, reader: Reader) -> Vec<Arc<Line>> {
        self.progress.readers.entry(reader.name.into()).or_default().is_removed = false;
        let done = self.done(reader);
        let first = self.lines.partition_point(|line| line.id <= done);
        self.lines.range(first..).take(BATCH_LINES).cloned().collect()
    }

    pub fn has_new(&self) -> bool {
        self.kernel_has_more || self.progress.last_id > self.furthest_done()
    }

    pub fn has_unread(&self, reader: Reader) -> bool {
        self.kernel_has_more || self.lines.back().is_some_and(|last| last.id > self.done(reader))
    }

    /// The last line that the reader is done with.
    pub fn done(&self, reader: Reader) -> u64 {
        let position = self.progress.readers.get(reader.name);
        position.map_or(0, |position| if reader.is_fallback { position.furthest() } else { position.done })
    }

    pub fn advance(&mut self, reader: Reader, through: u64) {
        let position = self.progress.readers.entry(reader.name.into()).or_default();
        let done = if reader.is_fallback { &mut position.done_by_fallback } else { &mut position.done };
        *done = through.max(*done);
        self.has_moved = true;
        self.trim();
    }

    pub fn keep_readers(&mut self, is_installed: impl Fn(&str) -> bool) {
        for (name, position) in &mut self.progress.readers {
            position.is_removed = !is_installed(name);
        }
        self.has_moved = true;
        self.trim();
    }

    fn trim(&mut self) {
        let waiting = self.progress.readers.values().filter(|position| !position.is_removed);
        if let Some(slowest) = waiting.map(|position| position.done).min() {
            self.release(slowest);
        }
        while self.lines.len() > TAIL_LINES && self.lines[0].id <= self.released {
            self.lines.pop_front();
        }
        // A plugin that comes back must not read a line twice, so its position stays while any of its lines do.
        let oldest = self.lines.front().map_or(u64::MAX, |line| line.id);
        self.progress.readers.retain(|_, position| !position.is_removed || position.furthest() >= oldest);
    }

    fn release(&mut self, through: u64) {
        for id in self.released + 1..=through {
            self.unsaved.remove(StateTable::Lines, &id);
        }
        self.released = self.released.max(through);
    }

    pub fn take_unsaved(&mut self) -> Changes {
        let mut changes = std::mem::take(&mut self.unsaved);
        if self.has_moved {
            self.has_moved = false;
            changes.put(StateTable::LineProgress, &(), &self.progress);
            if let Some(cursor) = &self.cursor {
                changes.put(StateTable::KernelCursor, &CURSOR_KEY, cursor);
            }
        }
        changes
    }
}

impl Position {
    fn furthest(&self) -> u64 {
        self.done.max(self.done_by_fallback)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAST: Reader = Reader { name: "fast", is_fallback: false };
    const SLOW: Reader = Reader { name: "slow", is_fallback: false };

    fn push(queue: &mut LineQueue, count: usize) -> usize {
        (0..count).filter(|_| queue.push(Line::new(Moment::now(), KERNEL, "text", LineSubject::default()))).count()
    }

    fn ids(lines: Vec<Arc<Line>>) -> Vec<u64> {
        lines.iter().map(|line| line.id).collect()
    }

    fn restart(queue: &mut LineQueue, saved: &SavedState) -> LineQueue {
        let write_id = saved.write(crate::state::Urgency::Now, |changes| changes.append(queue.take_unsaved()));
        saved.wait(write_id).unwrap();
        LineQueue::load(saved).unwrap()
    }

    #[test]
    fn a_restart_keeps_just_the_lines_that_some_reader_needs() {
        let saved = SavedState::in_memory().unwrap();
        let mut queue = LineQueue::default();
        push(&mut queue, 3);
        assert_eq!(ids(queue.read(SLOW)), [1, 2, 3]);
        queue.advance(FAST, 3);
        queue.advance(SLOW, 1);
        let mut queue = restart(&mut queue, &saved);
        push(&mut queue, 1);
        assert_eq!(ids(queue.read(FAST)), [4]);
        assert_eq!(ids(queue.read(SLOW)), [2, 3, 4]);
        queue.keep_readers(|name| name == FAST.name);
        assert_eq!(ids(restart(&mut queue, &saved).read(SLOW)), [4]);
    }

    #[test]
    fn a_stalled_reader_holds_up_no_other_and_its_loss_is_told() {
        let mut queue = LineQueue::default();
        queue.read(SLOW);
        assert_eq!(push(&mut queue, MAX_LINES), 0);
        assert!(!queue.has_room());
        queue.advance(FAST, MAX_LINES as u64);
        assert!(queue.has_room());
        assert_eq!(push(&mut queue, 2), 2);
        assert_eq!(queue.read(SLOW)[0].id, 3);
    }
}
