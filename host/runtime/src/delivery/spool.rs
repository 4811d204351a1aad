//! The parcels that wait to be delivered, oldest first: a file each, so that they outlast a restart.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A file takes at least a block of the disk.
const BLOCK_BYTES: u64 = 4096;
/// With a full disk parcels wait in memory, up to this much.
const MAX_MEMORY_BYTES: u64 = 8 << 20;

/// One request, or one addition to a file. It carries all that the sink declared, since that may change before it is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub headers: Vec<(String, String)>,
    pub final_statuses: Vec<u16>,
    pub main_path: String,
    pub path: String,
    /// What opens and closes a file.
    pub begin: Vec<u8>,
    pub end: Vec<u8>,
    pub samples: u64,
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// The first line of a spooled file. The body follows.
#[derive(Serialize, Deserialize)]
struct Head<P> {
    body_bytes: usize,
    parcel: P,
}

/// A parcel's place in the queue. Its file is named `NUMBER-SAMPLES.parcel`.
#[derive(Clone)]
pub struct Ticket {
    pub number: u64,
    pub samples: u64,
    bytes: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Disk(PathBuf),
    Memory(Box<Parcel>),
}

#[derive(Default)]
pub struct Spool {
    queue: VecDeque<Ticket>,
    next_number: u64,
    bytes: u64,
    memory_bytes: u64,
}

impl Spool {
    pub fn open(folder: &Path) -> Self {
        let mut tickets = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let ticket = || {
                let name = entry.file_name().into_string().ok()?;
                let (number, samples) = name.strip_suffix(".parcel")?.split_once('-')?;
                let bytes = entry.metadata().ok()?.len().next_multiple_of(BLOCK_BYTES);
                Some(Ticket {
                    number: number.parse().ok()?,
                    samples: samples.parse().ok()?,
                    bytes,
                    place: Place::Disk(entry.path()),
                })
            };
            // Anything else is a write that was cut short.
            tickets.extend(ticket().or_else(|| fs::remove_file(entry.path()).ok().and(None)));
        }
        tickets.sort_by_key(|ticket| ticket.number);
        let (next_number, bytes) =
            (tickets.last().map_or(0, |last| last.number + 1), tickets.iter().map(|ticket| ticket.bytes).sum());
        Self { queue: tickets.into(), next_number, bytes, memory_bytes: 0 }
    }

    pub fn take_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number - 1
    }

    /// Queues a parcel, and returns the oldest ones that had to go for it.
    pub fn push(&mut self, ticket: Ticket, limit: u64) -> Vec<Ticket> {
        self.bytes += ticket.bytes;
        self.memory_bytes += ticket.memory_bytes();
        self.queue.push_back(ticket);
        let mut dropped = Vec::new();
        while self.queue.len() > 1 && (self.bytes > limit || self.memory_bytes > MAX_MEMORY_BYTES) {
            dropped.extend(self.remove(self.queue[0].number));
        }
        dropped
    }

    pub fn oldest(&self) -> Option<Ticket> {
        self.queue.front().cloned()
    }

    /// `None` if it has already gone to make room.
    pub fn remove(&mut self, number: u64) -> Option<Ticket> {
        let ticket = self.queue.pop_front_if(|oldest| oldest.number == number)?;
        self.bytes -= ticket.bytes;
        self.memory_bytes -= ticket.memory_bytes();
        if let Place::Disk(path) = &ticket.place {
            fs::remove_file(path).ok();
        }
        Some(ticket)
    }

    pub fn is_all_on_disk(&self) -> bool {
        self.memory_bytes == 0
    }

    /// Once the disk has room again, what has waited in memory goes there too.
    pub fn move_to_disk(&mut self, folder: &Path) {
        for ticket in self.queue.iter_mut() {
            let Place::Memory(parcel) = &ticket.place else { continue };
            let (stored, Ok(())) = Ticket::store(folder, ticket.number, Parcel::clone(parcel)) else { return };
            self.bytes = self.bytes - ticket.bytes + stored.bytes;
            self.memory_bytes -= ticket.bytes;
            *ticket = stored;
        }
    }

    /// Parcels and bytes.
    pub fn backlog(&self) -> (u64, u64) {
        (self.queue.len() as u64, self.bytes)
    }
}

impl Ticket {
    /// Puts a parcel on the disk or, failing that, in memory.
    pub fn store(folder: &Path, number: u64, parcel: Parcel) -> (Self, anyhow::Result<()>) {
        let (samples, path) = (parcel.samples, folder.join(format!("{number:012}-{}.parcel", parcel.samples)));
        let write = || {
            accelmon_core::files::prepare_private_folder(folder)?;
            let head = serde_json::to_string(&Head { body_bytes: parcel.body.len(), parcel: &parcel })? + "\n";
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(head.as_bytes()).and_then(|()| file.write_all(&parcel.body))?;
            file.persist(&path)?;
            anyhow::Ok((head.len() + parcel.body.len()) as u64)
        };
        let (bytes, place, outcome) = match write() {
            Ok(bytes) => (bytes, Place::Disk(path), Ok(())),
            Err(error) => (parcel.body.len() as u64, Place::Memory(Box::new(parcel)), Err(error)),
        };
        (Self { number, samples, bytes: bytes.next_multiple_of(BLOCK_BYTES), place }, outcome)
    }

    pub fn load(&self) -> anyhow::Result<Parcel> {
        let path = match &self.place {
            Place::Disk(path) => path,
            Place::Memory(parcel) => return Ok(Parcel::clone(parcel)),
        };
        let mut bytes = fs::read(path)?;
        let body = bytes.split_off(bytes.iter().position(|&byte| byte == b'\n').context("it has no head")? + 1);
        let head: Head<Parcel> = serde_json::from_slice(&bytes)?;
        ensure!(head.body_bytes == body.len(), "it is cut short");
        Ok(Parcel { body, ..head.parcel })
    }

    fn memory_bytes(&self) -> u64 {
        if matches!(self.place, Place::Memory(_)) { self.bytes } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(spool: &mut Spool, folder: &Path, body: &str) -> Vec<u64> {
        let parcel = Parcel { body: body.into(), samples: body.len() as u64, ..Parcel::default() };
        let (ticket, _) = Ticket::store(folder, spool.take_number(), parcel);
        spool.push(ticket, 2 * BLOCK_BYTES).iter().map(|dropped| dropped.samples).collect()
    }

    #[test]
    fn the_oldest_gives_way_and_the_rest_outlast_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path());
        assert_eq!(["a", "b\nb", "cc"].map(|body| push(&mut spool, folder.path(), body)), [vec![], vec![], vec![1]]);
        fs::write(folder.path().join(".tmp-left-over"), "").unwrap();
        let mut spool = Spool::open(folder.path());
        assert_eq!(spool.oldest().unwrap().load().unwrap().body, b"b\nb");
        assert_eq!(push(&mut spool, folder.path(), "d"), [3]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn without_a_disk_parcels_wait_in_memory() {
        let (mut spool, nowhere) = (Spool::default(), Path::new("/dev/null/spool"));
        push(&mut spool, nowhere, "a");
        assert_eq!(spool.oldest().unwrap().load().unwrap().body, b"a");
    }
}
