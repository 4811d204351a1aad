//! A session's buffers: which exist, how much they may take, and whether a span lies within one.

use super::ErrorKind::{Invalid, OutOfMemory};
use super::{BufferId, Capabilities, Place, Result, Span};
use std::collections::HashMap;

const MAX_BUFFERS: usize = 4096;
pub const ALIGNMENT: u64 = 4;

#[derive(Default)]
pub struct Ledger {
    buffers: HashMap<BufferId, (Place, u64)>,
    /// Ids begin at 1 and are never used again, so a stale one is an error and not another buffer.
    last_id: u32,
}

impl Ledger {
    pub fn add(&mut self, place: Place, bytes: u64, limits: &Capabilities) -> Result<BufferId> {
        Invalid.unless(bytes > 0 && bytes.is_multiple_of(ALIGNMENT), || {
            format!("a buffer's size must be a positive multiple of {ALIGNMENT}, not {bytes}")
        })?;
        let has_room = self.buffers.len() < MAX_BUFFERS && self.last_id < u32::MAX;
        OutOfMemory.unless(has_room, || format!("a session has at most {MAX_BUFFERS} buffers"))?;
        let left = |limit: u64, counts: &dyn Fn(Place) -> bool| {
            limit.saturating_sub(self.buffers.values().filter(|held| counts(held.0)).map(|held| held.1).sum())
        };
        let device = left(limits.device_memory, &|place| place == Place::Device);
        let host = left(limits.host_memory, &|place| place == Place::Host || limits.integrated);
        let most = limits.largest_buffer.min(match place {
            Place::Host => host,
            Place::Device if limits.integrated => host.min(device),
            Place::Device => device,
        });
        OutOfMemory.unless(bytes <= most, || format!("a {place} buffer can have {most} bytes now, not {bytes}"))?;
        self.last_id += 1;
        self.buffers.insert(BufferId(self.last_id), (place, bytes));
        Ok(BufferId(self.last_id))
    }

    pub fn remove(&mut self, buffer: BufferId) {
        self.buffers.remove(&buffer);
    }

    pub fn find(&self, buffer: BufferId) -> Result<(Place, u64)> {
        self.buffers.get(&buffer).copied().ok_or_else(|| Invalid.because(format!("there is no buffer {}", buffer.0)))
    }

    /// Checks a span, and returns whether its buffer is on the device or the host.
    pub fn check(&self, Span { buffer, offset, length }: Span, alignment: u64) -> Result<Place> {
        let (place, size) = self.find(buffer)?;
        Invalid.unless(length > 0 && offset.checked_add(length).is_some_and(|end| end <= size), || {
            format!("{length} bytes at offset {offset} are not a part of the buffer, which has {size}")
        })?;
        Invalid.unless((offset | length).is_multiple_of(alignment), || {
            format!("the offset {offset} and the length {length} must be multiples of {alignment}")
        })?;
        Ok(place)
    }
}
