//! The parcels that wait to be delivered, oldest first: a file each, so that they outlast a restart or a power cut.

use super::losses::{Count, Losses};
use super::parcel::{self, Parcel, ReadError};
use accelmon_core::files::{prepare_private_folder, sync_folder};
use rustix::io::Errno;
use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file takes at least a block of the disk.
const BLOCK_BYTES: u64 = 4096;
/// What the disk does not take waits in memory, up to this much.
const MAX_MEMORY_BYTES: u64 = 8 << 20;
/// The state file shares the disk, so the spool leaves it this much, or a tenth of a small disk.
const RESERVE_BYTES: u64 = 16 << 20;
/// On a full disk, the spool may take back this much of what it has freed, since parcels differ in size.
const REUSABLE_BYTES: u64 = 1 << 20;
/// With the pauses between them, these take about a minute.
const MAX_FAILED_READS: u32 = 7;
/// The receiver's reply to the last batch that it refused.
pub const REPLY_FILE: &str = "last-reply";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum DropCause {
    #[strum(to_string = "the spool is full")]
    SpoolFull,
    #[strum(to_string = "the disk is full or cannot be written")]
    DiskFull,
    #[strum(to_string = "the receiver refused them for good")]
    Refused,
    #[strum(to_string = "their files are damaged or missing")]
    Damaged,
    #[strum(to_string = "they were only in memory when the sink last ended")]
    NeverStored,
}

/// A parcel's place in the queue.
#[derive(Clone)]
pub struct Ticket {
    number: u64,
    pub samples: u64,
    bytes: u64,
    /// The contents of its file, for as long as that has not been written.
    unwritten: Option<Arc<[u8]>>,
}

/// Every method may wait for the disk.
pub struct Spool {
    folder: PathBuf,
    queue: VecDeque<Ticket>,
    next_number: u64,
    disk_bytes: u64,
    memory_bytes: u64,
    /// How large the disk lets `disk_bytes` be.
    room: u64,
    /// How often in a row the disk has failed to read the oldest parcel.
    failed_reads: u32,
    /// The parcel that is on its way. If it has to make room, it counts as dropped only if it does not arrive.
    in_flight: Option<u64>,
    losses: Losses,
    saved_losses: Losses,
    new_drops: BTreeMap<DropCause, Count>,
}

impl Spool {
    /// Fails if the folder is there and cannot be listed, since new parcels would then take the numbers of old ones.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut spool = Self {
            folder: folder.into(),
            queue: VecDeque::new(),
            next_number: 0,
            disk_bytes: 0,
            memory_bytes: 0,
            room: 0,
            failed_reads: 0,
            in_flight: None,
            losses: Losses::default(),
            saved_losses: Losses::default(),
            new_drops: BTreeMap::new(),
        };
        match fs::read_dir(folder) {
            Ok(mut entries) => entries.try_for_each(|entry| spool.take_in(&entry?))?,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => return Err(error),
        }
        spool.queue.make_contiguous().sort_by_key(|ticket| ticket.number);
        spool.next_number = spool.queue.back().map_or(0, |last| last.number + 1);
        spool.losses.dropped = spool.saved_losses.dropped;
        if spool.saved_losses.in_memory.batches > 0 {
            spool.count_drop(DropCause::NeverStored, spool.saved_losses.in_memory);
        }
        // The folder and the file of counts are made now, while the disk may still have room for them.
        prepare_private_folder(folder).ok();
        spool.save_losses();
        Ok(spool)
    }

    fn take_in(&mut self, entry: &fs::DirEntry) -> io::Result<()> {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((number, samples)) = parse_file_name(&name) {
            let bytes = entry.metadata()?.len().next_multiple_of(BLOCK_BYTES);
            self.disk_bytes += bytes;
            self.queue.push_back(Ticket { number, samples, bytes, unwritten: None });
        } else if let Some(losses) = Losses::from_file_name(&name) {
            self.saved_losses = losses;
        } else if name != REPLY_FILE {
            // Anything else is a write that was cut short.
            fs::remove_file(entry.path()).ok();
        }
        Ok(())
    }

    /// Queues a parcel, and drops as many of the oldest as it needs. After an error it waits in memory.
    pub fn push(&mut self, parcel: &Parcel, limit: u64) -> anyhow::Result<()> {
        let contents = parcel.to_bytes();
        let bytes = (contents.len() as u64).next_multiple_of(BLOCK_BYTES);
        let unwritten = Some(contents.into());
        self.queue.push_back(Ticket { number: self.next_number, samples: parcel.samples, bytes, unwritten });
        self.next_number += 1;
        self.memory_bytes += bytes;
        self.shrink_to(limit, DropCause::SpoolFull);

        let reusable = self.room.min(self.disk_bytes + REUSABLE_BYTES);
        self.room = reusable.max(self.disk_bytes.saturating_add(spare_bytes(&self.folder)));
        let stored = self.recycle_and_store(self.room, MAX_MEMORY_BYTES);
        while self.memory_bytes > MAX_MEMORY_BYTES {
            let oldest = self.queue.iter().position(|ticket| ticket.unwritten.is_some());
            let Some(oldest) = oldest.filter(|oldest| oldest + 1 < self.queue.len()) else { break };
            self.evict(oldest, DropCause::DiskFull);
        }
        self.save_losses();
        stored
    }

    /// Before a stop, what is in memory may use the room that is kept for the state file.
    pub fn store_remaining(&mut self) {
        if !self.is_all_on_disk() {
            self.recycle_and_store(u64::MAX, 0).ok();
            self.save_losses();
        }
    }

    /// Stores what is in memory. While the backlog is over `kept_bytes`, the oldest files make room for that.
    fn recycle_and_store(&mut self, room: u64, kept_bytes: u64) -> anyhow::Result<()> {
        let mut freed_in_vain = 0;
        loop {
            let waiting = self.memory_bytes;
            let stored = self.store(room);
            if self.memory_bytes < waiting {
                freed_in_vain = 0;
            }
            let needed = self.queue.iter().find(|ticket| ticket.unwritten.is_some()).map_or(0, |ticket| ticket.bytes);
            // Another program may take all that is freed, and must not get the whole backlog at once.
            let may_help = self.disk_bytes > 0 && freed_in_vain <= needed && self.backlog_bytes() > kept_bytes;
            if !may_help || !stored.as_ref().is_err_and(is_out_of_space) {
                return stored;
            }
            freed_in_vain += self.queue[0].bytes;
            self.evict(0, DropCause::DiskFull);
        }
    }

    /// Moves parcels from memory to the disk, oldest first.
    fn store(&mut self, room: u64) -> anyhow::Result<()> {
        for ticket in &mut self.queue {
            let Some(contents) = &ticket.unwritten else { continue };
            if self.disk_bytes + ticket.bytes > room {
                return Err(io::Error::new(ErrorKind::StorageFull, "the disk is full, or nearly so").into());
            }
            prepare_private_folder(&self.folder)?;
            parcel::write_synced(&self.folder, &ticket.file_name(), contents)?;
            ticket.unwritten = None;
            self.disk_bytes += ticket.bytes;
            self.memory_bytes -= ticket.bytes;
        }
        Ok(())
    }

    fn shrink_to(&mut self, bytes: u64, cause: DropCause) {
        while self.queue.len() > 1 && self.backlog_bytes() > bytes {
            self.evict(0, cause);
        }
    }

    fn evict(&mut self, position: usize, cause: DropCause) {
        let ticket = self.remove(position);
        if self.in_flight != Some(ticket.number) {
            self.count_drop(cause, ticket.count());
        }
    }

    fn remove(&mut self, position: usize) -> Ticket {
        let ticket = self.queue.remove(position).expect("the position is in the queue");
        if ticket.unwritten.is_some() {
            self.memory_bytes -= ticket.bytes;
        } else {
            self.disk_bytes -= ticket.bytes;
            fs::remove_file(self.folder.join(ticket.file_name())).ok();
        }
        ticket
    }

    /// Begins an attempt at the oldest parcel. One of the next three methods ends it.
    pub fn take_oldest(&mut self) -> Option<(Ticket, Result<Parcel, ReadError>)> {
        let ticket = self.queue.front()?.clone();
        self.in_flight = Some(ticket.number);
        let parcel = self.read(&ticket);
        let is_disk_error = |error: &io::Error| Errno::from_io_error(error) == Some(Errno::IO);
        let has_failed = matches!(&parcel, Err(ReadError::Failed(error)) if is_disk_error(error));
        self.failed_reads = if has_failed { self.failed_reads + 1 } else { 0 };
        // If the next one reads, the fault is this file's own, and it must not hold up the rest for ever.
        if self.failed_reads >= MAX_FAILED_READS && self.queue.get(1).is_some_and(|next| self.read(next).is_ok()) {
            self.failed_reads = 0;
            return Some((ticket, Err(ReadError::Damaged)));
        }
        Some((ticket, parcel))
    }

    fn read(&self, ticket: &Ticket) -> Result<Parcel, ReadError> {
        match &ticket.unwritten {
            Some(contents) => Parcel::from_bytes(contents),
            None => Parcel::read(&self.folder.join(ticket.file_name())),
        }
    }

    pub fn delivered(&mut self, ticket: &Ticket) {
        if self.end_attempt(ticket) {
            self.remove(0);
        }
        self.save_losses();
    }

    pub fn give_up(&mut self, ticket: &Ticket, cause: DropCause) {
        self.count_drop(cause, ticket.count());
        self.delivered(ticket);
    }

    pub fn keep(&mut self, ticket: &Ticket) {
        if !self.end_attempt(ticket) {
            self.give_up(ticket, DropCause::SpoolFull);
        }
    }

    /// Returns whether the parcel is still queued.
    fn end_attempt(&mut self, ticket: &Ticket) -> bool {
        self.in_flight = None;
        self.queue.front().is_some_and(|oldest| oldest.number == ticket.number)
    }

    fn count_drop(&mut self, cause: DropCause, count: Count) {
        self.losses.dropped += count;
        *self.new_drops.entry(cause).or_default() += count;
    }

    /// Also makes removals last, so that a power cut repeats at most the parcel that was on its way.
    fn save_losses(&mut self) {
        self.losses.in_memory = Count::default();
        for ticket in self.queue.iter().filter(|ticket| ticket.unwritten.is_some()) {
            self.losses.in_memory += ticket.count();
        }
        if self.losses.save(&self.folder, self.saved_losses).is_ok() {
            self.saved_losses = self.losses;
            sync_folder(&self.folder).ok();
        }
    }

    pub fn is_all_on_disk(&self) -> bool {
        self.memory_bytes == 0
    }

    pub fn backlog_batches(&self) -> u64 {
        self.queue.len() as u64
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.disk_bytes + self.memory_bytes
    }

    pub fn dropped(&self) -> Count {
        self.losses.dropped
    }

    /// What has been dropped since the last call.
    pub fn take_new_drops(&mut self) -> BTreeMap<DropCause, Count> {
        std::mem::take(&mut self.new_drops)
    }
}

impl Ticket {
    fn file_name(&self) -> String {
        format!("{:012}-{}.parcel", self.number, self.samples)
    }

    fn count(&self) -> Count {
        Count { batches: 1, samples: self.samples }
    }
}

/// A parcel's number and samples.
fn parse_file_name(name: &str) -> Option<(u64, u64)> {
    let (number, samples) = name.strip_suffix(".parcel")?.split_once('-')?;
    Some((number.parse().ok()?, samples.parse().ok()?))
}

/// How much the file system has free beyond the reserve. Where it does not say, writing will tell.
fn spare_bytes(folder: &Path) -> u64 {
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    disk.filter(|disk| disk.f_blocks > 0).map_or(u64::MAX, |disk| {
        let reserve = RESERVE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 10);
        disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(reserve)
    })
}

fn is_out_of_space(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(spool: &mut Spool, body: &str) {
        let parcel = Parcel { body: body.into(), samples: body.len() as u64, ..Parcel::default() };
        spool.push(&parcel, 2 * BLOCK_BYTES).ok();
    }

    #[test]
    fn the_oldest_gives_way_and_the_rest_and_the_counts_outlast_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        ["a", "b\nb", "cc"].into_iter().for_each(|body| push(&mut spool, body));
        fs::write(folder.path().join(".tmp-left-over"), "").unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        assert_eq!(spool.dropped(), Count { batches: 1, samples: 1 });
        let (ticket, parcel) = spool.take_oldest().unwrap();
        assert_eq!(parcel.unwrap().body, b"b\nb");
        push(&mut spool, "d");
        spool.keep(&ticket);
        assert_eq!(spool.dropped(), Count { batches: 2, samples: 4 });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }

    #[test]
    fn a_file_on_a_bad_sector_is_given_up_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        ["a", "b"].into_iter().for_each(|body| push(&mut spool, body));
        let oldest = folder.path().join(spool.queue[0].file_name());
        fs::remove_file(&oldest).unwrap();
        // Reading this from its start always gives EIO.
        std::os::unix::fs::symlink("/proc/self/mem", &oldest).unwrap();
        for _ in 1..MAX_FAILED_READS {
            assert!(matches!(spool.take_oldest().unwrap().1, Err(ReadError::Failed(_))));
        }
        assert!(matches!(spool.take_oldest().unwrap().1, Err(ReadError::Damaged)));
    }

    #[test]
    fn without_a_disk_parcels_wait_in_memory() {
        let mut spool = Spool::open(Path::new("/dev/null/spool")).unwrap();
        push(&mut spool, "a");
        assert_eq!(spool.take_oldest().unwrap().1.unwrap().body, b"a");
    }
}
