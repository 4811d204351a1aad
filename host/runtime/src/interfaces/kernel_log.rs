//! `accelmon:plugin/kernel-log`.

use super::health::device_id;
use crate::bindings::kernel_log::{Host, Line, NewEvent};
use crate::grants::Grants;
use crate::policy::Grant;
use accelmon_core::Node;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{self, ClassifiedLine, Journal, Occurrence, Reader};
use accelmon_core::text::{clip, printable};
use std::sync::Arc;

/// Enough for each line of a batch to be about a bridge with 16 devices below it.
const MAX_REPORTED_EVENTS: usize = 16 << 10;
const MAX_KIND_BYTES: usize = 32;
const MAX_TEXT_BYTES: usize = 300;

/// The lines that a run has read and not yet committed, with the events that it has made of them.
#[derive(Default)]
pub struct LineBatch {
    has_read: bool,
    lines: Vec<Arc<health::Line>>,
    events: Vec<ClassifiedLine>,
}

pub struct KernelLogHost<'a> {
    pub node: &'a Node,
    pub journal: &'a Journal,
    pub grants: &'a Grants,
    pub reader: Reader<'a>,
    pub batch: &'a mut LineBatch,
}

impl KernelLogHost<'_> {
    /// Commits what the last call has read. Returns whether it read lines, and more are waiting.
    pub fn finish_call(&mut self) -> bool {
        self.commit();
        let has_read = std::mem::take(&mut self.batch.has_read);
        has_read && self.journal.has_unread_lines(self.reader)
    }
}

impl Host for KernelLogHost<'_> {
    fn read(&mut self) -> Result<Vec<Line>, String> {
        self.grants.require(Grant::KernelLog)?;
        self.batch.has_read = true;
        if self.batch.lines.is_empty() {
            self.batch.lines = self.journal.read_lines(self.reader);
        }
        let indexes = DeviceIndexes::new(self.node);
        Ok(self.batch.lines.iter().map(|line| describe(line, &indexes)).collect())
    }

    fn report(&mut self, event: NewEvent) -> Result<(), String> {
        self.grants.require(Grant::KernelLog)?;
        let lines = &self.batch.lines;
        let position = lines.binary_search_by(|line| (line.id as f64).total_cmp(&event.line));
        let line = position.map(|position| lines[position].clone());
        let line = line.map_err(|_| format!("line {} is not one of those last read", event.line))?;
        let device_id = device_id(self.node, event.device).map_err(|_| "there is no such device")?;
        let is_plain = event.kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if !is_plain || !(1..=MAX_KIND_BYTES).contains(&event.kind.len()) {
            return Err(format!("an event's kind has 1 to {MAX_KIND_BYTES} lower-case letters, digits and _"));
        }
        if self.batch.events.len() >= MAX_REPORTED_EVENTS {
            return Err(format!("one commit takes at most {MAX_REPORTED_EVENTS} events"));
        }
        let one_line = |text: &str| printable(&clip(text, MAX_TEXT_BYTES)).to_string();
        let what = Occurrence {
            kind: event.kind,
            code: event.code,
            class: event.fault.into(),
            message: one_line(&event.message),
            action: event.action.as_deref().map(one_line),
        };
        self.batch.events.push(ClassifiedLine { line, device_id, what, once: event.once });
        Ok(())
    }

    fn commit(&mut self) {
        let events = std::mem::take(&mut self.batch.events);
        if let Some(last) = std::mem::take(&mut self.batch.lines).pop() {
            self.journal.commit(self.reader, last.id, events);
        }
    }
}

fn describe(line: &health::Line, indexes: &DeviceIndexes) -> Line {
    let devices: Vec<_> = line.place.device_ids.iter().filter_map(|id| indexes.find(id)).map(|index| index.0).collect();
    Line {
        id: line.id as f64,
        time: line.time,
        source: line.source.clone(),
        text: line.text.clone(),
        pci_address: line.place.address.map(|address| address.to_string()),
        // A line can wait across a restart, after which its device may be gone.
        has_unlisted: line.place.has_unlisted || devices.len() < line.place.device_ids.len(),
        devices,
        before_installation: line.before_installation,
    }
}
