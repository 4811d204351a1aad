//! `accelmon:plugin/kernel-log`.

use super::types::DeviceIndexes;
use crate::bindings::kernel_log::{Host, Line, NewEvent};
use crate::sandbox::{Guest, Sandbox};
use crate::settings::Grant;
use accelmon_core::health::{self, Classed, Occurrence, Reader};
use accelmon_core::text::{clip, printable};
use std::sync::Arc;

/// Enough for each line of a batch to be about a bridge with 16 devices below it.
const MAX_REPORTED_EVENTS: usize = 16 << 10;
const MAX_KIND_BYTES: usize = 32;
const MAX_TEXT_BYTES: usize = 300;

/// The lines that a run has read and not yet committed, with the events that it has made of them.
#[derive(Default)]
pub struct LineBatch {
    pub has_read: bool,
    lines: Vec<Arc<health::Line>>,
    events: Vec<Classed>,
}

impl Sandbox {
    pub fn line_reader(&self) -> Reader<'_> {
        Reader { name: &self.name, is_fallback: self.is_fallback }
    }
}

impl Host for Guest {
    fn read(&mut self) -> Result<Vec<Line>, String> {
        self.require(Grant::KernelLog)?;
        let shared = &self.sandbox.shared;
        self.line_batch.has_read = true;
        if self.line_batch.lines.is_empty() {
            self.line_batch.lines = shared.health.events.read_lines(self.sandbox.line_reader());
        }
        let indexes = DeviceIndexes::new(&shared.node);
        Ok(self.line_batch.lines.iter().map(|line| describe(line, &indexes)).collect())
    }

    fn report(&mut self, event: NewEvent) -> Result<(), String> {
        self.require(Grant::KernelLog)?;
        let lines = &self.line_batch.lines;
        let position = lines.binary_search_by(|line| (line.id as f64).total_cmp(&event.line));
        let line = position.map(|position| lines[position].clone());
        let line = line.map_err(|_| format!("line {} is not one of those last read", event.line))?;
        let device_id = self.subject_id(event.device).ok_or("there is no such device")?;
        let is_plain = event.kind.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if !is_plain || !(1..=MAX_KIND_BYTES).contains(&event.kind.len()) {
            return Err(format!("an event's kind has 1 to {MAX_KIND_BYTES} lower-case letters, digits and _"));
        }
        if self.line_batch.events.len() >= MAX_REPORTED_EVENTS {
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
        self.line_batch.events.push(Classed { line, device_id, what, once: event.once });
        Ok(())
    }

    fn commit(&mut self) {
        let events = std::mem::take(&mut self.line_batch.events);
        if let Some(last) = std::mem::take(&mut self.line_batch.lines).pop() {
            self.sandbox.shared.health.events.commit(self.sandbox.line_reader(), last.id, events);
        }
    }
}

fn describe(line: &health::Line, indexes: &DeviceIndexes) -> Line {
    let devices: Vec<_> = line.place.device_ids.iter().filter_map(|id| indexes.find(id)).collect();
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
