//! The batches that wait to be delivered, oldest first: a file each, so that they outlast a restart or a power cut.

use super::batch::{self, EncodedBatch, ReadError};
use super::losses::{BatchCount, Losses};
use accelmon_core::files::{prepare_private_folder, sync_folder};
use rustix::io::Errno;
use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file takes at least a block of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Batches that cannot be written to disk wait in memory, up to this size.
const MAX_MEMORY_BYTES: u64 = 8 << 20;
/// The state file shares the disk, so the spool leaves it this much, or a tenth of a small disk.
const RESERVE_BYTES: u64 = 16 << 20;
/// On a full disk, the spool may take back this much of what it has freed, since batches differ in size.
const REUSABLE_BYTES: u64 = 1 << 20;
/// How often reading a batch may fail before it counts as damaged. With the sender's backoff, that is about a minute.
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

/// A queued batch. Its contents are in a file, or in memory until they can be written.
#[derive(Clone)]
pub struct SpoolEntry {
    number: u64,
    pub samples: u64,
    bytes: u64,
    /// The contents of its file, for as long as that has not been written.
    unwritten: Option<Arc<[u8]>>,
}

/// Every method may wait for the disk.
pub struct Spool {
    folder: PathBuf,
    queue: VecDeque<SpoolEntry>,
    next_number: u64,
    disk_bytes: u64,
    memory_bytes: u64,
    /// The most that `disk_bytes` may be, given the free space at the last push.
    disk_limit: u64,
    /// How often in a row the disk has failed to read the oldest batch.
    failed_reads: u32,
    /// The number of the batch that is being sent. If it is evicted meanwhile, it counts as dropped only if sending fails.
    in_flight: Option<u64>,
    losses: Losses,
    saved_losses: Losses,
    new_drops: BTreeMap<DropCause, BatchCount>,
}

impl Spool {
    /// Fails if the folder is there and cannot be listed, since new batches would then take the numbers of old ones.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut spool = Self {
            folder: folder.into(),
            queue: VecDeque::new(),
            next_number: 0,
            disk_bytes: 0,
            memory_bytes: 0,
            disk_limit: 0,
            failed_reads: 0,
            in_flight: None,
            losses: Losses::default(),
            saved_losses: Losses::default(),
            new_drops: BTreeMap::new(),
        };
        match fs::read_dir(folder) {
            Ok(files) => {
                for file in files {
                    spool.load_file(&file?)?;
                }
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => return Err(error),
        }
        spool.queue.make_contiguous().sort_by_key(|entry| entry.number);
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

    /// Accounts for one file that an earlier daemon has left in the folder.
    fn load_file(&mut self, file: &fs::DirEntry) -> io::Result<()> {
        let name = file.file_name().to_string_lossy().into_owned();
        if let Some((number, samples)) = parse_file_name(&name) {
            let bytes = file.metadata()?.len().next_multiple_of(BLOCK_BYTES);
            self.disk_bytes += bytes;
            self.queue.push_back(SpoolEntry { number, samples, bytes, unwritten: None });
        } else if let Some(losses) = Losses::from_file_name(&name) {
            self.saved_losses = losses;
        } else if name != REPLY_FILE {
            // Anything else is a write that was cut short.
            fs::remove_file(file.path()).ok();
        }
        Ok(())
    }

    /// Queues a batch, and drops as many of the oldest as it needs. After an error it waits in memory.
    pub fn push(&mut self, batch: &EncodedBatch, limit: u64) -> anyhow::Result<()> {
        let contents = batch.to_bytes();
        let bytes = (contents.len() as u64).next_multiple_of(BLOCK_BYTES);
        let unwritten = Some(contents.into());
        self.queue.push_back(SpoolEntry { number: self.next_number, samples: batch.samples, bytes, unwritten });
        self.next_number += 1;
        self.memory_bytes += bytes;
        self.shrink_to(limit, DropCause::SpoolFull);

        let reusable = self.disk_limit.min(self.disk_bytes + REUSABLE_BYTES);
        self.disk_limit = reusable.max(self.disk_bytes.saturating_add(spare_bytes(&self.folder)));
        let stored = self.store_with_eviction(self.disk_limit, MAX_MEMORY_BYTES);
        while self.memory_bytes > MAX_MEMORY_BYTES {
            let oldest = self.queue.iter().position(|entry| entry.unwritten.is_some());
            let Some(oldest) = oldest.filter(|oldest| oldest + 1 < self.queue.len()) else { break };
            self.evict(oldest, DropCause::DiskFull);
        }
        self.save_losses();
        stored
    }

    /// Before a stop, what is in memory may use the room that is kept for the state file.
    pub fn store_remaining(&mut self) {
        if !self.is_all_on_disk() {
            self.store_with_eviction(u64::MAX, 0).ok();
            self.save_losses();
        }
    }

    /// Writes the batches that are in memory. If the disk is full, this evicts the oldest batches to make room, but stops
    /// once the backlog is down to `kept_bytes`.
    fn store_with_eviction(&mut self, disk_limit: u64, kept_bytes: u64) -> anyhow::Result<()> {
        let mut freed_without_progress = 0;
        loop {
            let waiting = self.memory_bytes;
            let stored = self.store(disk_limit);
            if self.memory_bytes < waiting {
                freed_without_progress = 0;
            }
            let needed = self.queue.iter().find(|entry| entry.unwritten.is_some()).map_or(0, |entry| entry.bytes);
            // Another program may take the space as fast as we free it. So stop evicting once we have freed more
            // than the next batch needs, or the whole backlog would go.
            let may_help = self.disk_bytes > 0 && freed_without_progress <= needed && self.backlog_bytes() > kept_bytes;
            if !may_help || !stored.as_ref().is_err_and(is_out_of_space) {
                return stored;
            }
            freed_without_progress += self.queue[0].bytes;
            self.evict(0, DropCause::DiskFull);
        }
    }

    /// Moves batches from memory to the disk, oldest first.
    fn store(&mut self, disk_limit: u64) -> anyhow::Result<()> {
        for entry in &mut self.queue {
            let Some(contents) = &entry.unwritten else { continue };
            if self.disk_bytes + entry.bytes > disk_limit {
                return Err(io::Error::new(ErrorKind::StorageFull, "the disk is full, or nearly so").into());
            }
            prepare_private_folder(&self.folder)?;
            batch::write_synced(&self.folder, &entry.file_name(), contents)?;
            entry.unwritten = None;
            self.disk_bytes += entry.bytes;
            self.memory_bytes -= entry.bytes;
        }
        Ok(())
    }

    fn shrink_to(&mut self, bytes: u64, cause: DropCause) {
        while self.queue.len() > 1 && self.backlog_bytes() > bytes {
            self.evict(0, cause);
        }
    }

    fn evict(&mut self, position: usize, cause: DropCause) {
        let entry = self.remove(position);
        if self.in_flight != Some(entry.number) {
            self.count_drop(cause, entry.count());
        }
    }

    fn remove(&mut self, position: usize) -> SpoolEntry {
        let entry = self.queue.remove(position).expect("the position is in the queue");
        if entry.unwritten.is_some() {
            self.memory_bytes -= entry.bytes;
        } else {
            self.disk_bytes -= entry.bytes;
            fs::remove_file(self.folder.join(entry.file_name())).ok();
        }
        entry
    }

    /// Reads the oldest batch and marks it as being sent. Call `delivered`, `give_up` or `keep` with the outcome.
    pub fn take_oldest(&mut self) -> Option<(SpoolEntry, Result<EncodedBatch, ReadError>)> {
        let entry = self.queue.front()?.clone();
        self.in_flight = Some(entry.number);
        let batch = self.read(&entry);
        let is_disk_error = |error: &io::Error| Errno::from_io_error(error) == Some(Errno::IO);
        let has_failed = matches!(&batch, Err(ReadError::Failed(error)) if is_disk_error(error));
        self.failed_reads = if has_failed { self.failed_reads + 1 } else { 0 };
        // If the next file can be read, the disk works and only this file is bad. It must not block the queue for ever.
        if self.failed_reads >= MAX_FAILED_READS && self.queue.get(1).is_some_and(|next| self.read(next).is_ok()) {
            self.failed_reads = 0;
            return Some((entry, Err(ReadError::Damaged)));
        }
        Some((entry, batch))
    }

    fn read(&self, entry: &SpoolEntry) -> Result<EncodedBatch, ReadError> {
        match &entry.unwritten {
            Some(contents) => EncodedBatch::from_bytes(contents),
            None => EncodedBatch::read(&self.folder.join(entry.file_name())),
        }
    }

    pub fn delivered(&mut self, entry: &SpoolEntry) {
        if self.end_attempt(entry) {
            self.remove(0);
        }
        self.save_losses();
    }

    pub fn give_up(&mut self, entry: &SpoolEntry, cause: DropCause) {
        self.count_drop(cause, entry.count());
        self.delivered(entry);
    }

    /// Leaves the batch queued for a retry. If it was evicted while it was being sent, it now counts as dropped.
    pub fn keep(&mut self, entry: &SpoolEntry) {
        if !self.end_attempt(entry) {
            self.give_up(entry, DropCause::SpoolFull);
        }
    }

    /// Returns whether the batch is still queued.
    fn end_attempt(&mut self, entry: &SpoolEntry) -> bool {
        self.in_flight = None;
        self.queue.front().is_some_and(|oldest| oldest.number == entry.number)
    }

    fn count_drop(&mut self, cause: DropCause, count: BatchCount) {
        self.losses.dropped += count;
        *self.new_drops.entry(cause).or_default() += count;
    }

    /// Saves the counts and syncs the folder. The sync also makes deletions durable, so that after a power cut at most
    /// one batch is sent twice.
    fn save_losses(&mut self) {
        self.losses.in_memory = BatchCount::default();
        for entry in self.queue.iter().filter(|entry| entry.unwritten.is_some()) {
            self.losses.in_memory += entry.count();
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

    pub fn dropped(&self) -> BatchCount {
        self.losses.dropped
    }

    /// What has been dropped since the last call.
    pub fn take_new_drops(&mut self) -> BTreeMap<DropCause, BatchCount> {
        std::mem::take(&mut self.new_drops)
    }
}

impl SpoolEntry {
    fn file_name(&self) -> String {
        format!("{:012}-{}.parcel", self.number, self.samples)
    }

    fn count(&self) -> BatchCount {
        BatchCount { batches: 1, samples: self.samples }
    }
}

/// A batch's number and samples.
fn parse_file_name(name: &str) -> Option<(u64, u64)> {
    let (number, samples) = name.strip_suffix(".parcel")?.split_once('-')?;
    Some((number.parse().ok()?, samples.parse().ok()?))
}

/// The free space beyond the reserve. If the file system reports no size, there is no limit until a write fails.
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
        let batch = EncodedBatch { body: body.into(), samples: body.len() as u64, ..EncodedBatch::default() };
        spool.push(&batch, 2 * BLOCK_BYTES).ok();
    }

    #[test]
    fn the_oldest_gives_way_and_the_rest_and_the_counts_outlast_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        for body in ["a", "b\nb", "cc"] {
            push(&mut spool, body);
        }
        fs::write(folder.path().join(".tmp-left-over"), "").unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        assert_eq!(spool.dropped(), BatchCount { batches: 1, samples: 1 });
        let (entry, batch) = spool.take_oldest().unwrap();
        assert_eq!(batch.unwrap().body, b"b\nb");
        push(&mut spool, "d");
        spool.keep(&entry);
        assert_eq!(spool.dropped(), BatchCount { batches: 2, samples: 4 });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }

    #[test]
    fn a_file_on_a_bad_sector_is_given_up_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path()).unwrap();
        for body in ["a", "b"] {
            push(&mut spool, body);
        }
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
