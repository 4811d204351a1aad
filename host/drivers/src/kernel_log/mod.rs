//! Follows `/dev/kmsg` for events, from where the last run of the daemon left off.

mod messages;
mod placing;

use accelmon_core::clock::WallClock;
use accelmon_core::health::{Entry, EventClass, Journal, KernelCursor, Submission};
use accelmon_core::{Absence, Moment, Node};
use placing::Placing;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The kernel refuses a read that is too short for a whole record.
const RECORD_BYTES: usize = 8192;
const MAX_BATCH: usize = 1000;
/// For a plain file in the device's place, which cannot be waited on.
const FILE_POLL: Duration = Duration::from_millis(250);

pub fn boot_id(root: &Path) -> String {
    fs::read_to_string(root.join("proc/sys/kernel/random/boot_id")).unwrap_or_default().trim().into()
}

/// Records what the log already holds, then follows it on a thread. The journal learns why, if it cannot be read.
pub fn follow(root: &Path, node: Arc<Node>, journal: Arc<Journal>) -> anyhow::Result<()> {
    let opened = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(root.join("dev/kmsg"));
    let file = match opened {
        Ok(file) => file,
        Err(error) => {
            journal.set_kernel_log(Err(match error.kind() {
                ErrorKind::NotFound => Absence::Unsupported,
                ErrorKind::PermissionDenied => Absence::Permission,
                _ => Absence::Error,
            }));
            return Ok(());
        }
    };
    let boot_id = boot_id(root);
    let saved = journal.kernel_cursor()?;
    let backlog = if saved.is_none() { Age::BeforeInstallation } else { Age::WhileDown };
    let cursor = saved.filter(|saved| saved.boot_id == boot_id).unwrap_or(KernelCursor { boot_id, next: 0 });
    let (log, placing) = (BufReader::with_capacity(RECORD_BYTES, file), Placing::new(node, root.into()));
    let mut reader = Reader { log, line: Vec::new(), cursor, placing, journal };
    if reader.drain(backlog).is_err() {
        reader.journal.set_kernel_log(Err(Absence::Error));
        return Ok(());
    }
    reader.journal.submit(Submission::Kernel(Vec::new(), reader.cursor.clone()));
    reader.journal.flush();
    std::thread::Builder::new().name("kernel-log".into()).spawn(move || {
        let Err(error) = reader.keep_reading();
        tracing::error!("the kernel log can no longer be read: {error}");
        reader.journal.set_kernel_log(Err(Absence::Error));
    })?;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    /// The fault may have been dealt with since.
    BeforeInstallation,
    WhileDown,
    Live,
}

struct Reader {
    log: BufReader<File>,
    /// The record being read, which in a plain file may arrive in pieces.
    line: Vec<u8>,
    cursor: KernelCursor,
    placing: Placing,
    journal: Arc<Journal>,
}

impl Reader {
    fn keep_reading(&mut self) -> io::Result<std::convert::Infallible> {
        let is_device = self.log.get_ref().metadata()?.file_type().is_char_device();
        loop {
            if self.drain(Age::Live)? || !is_device {
                std::thread::sleep(FILE_POLL);
            } else {
                poll(&mut [PollFd::new(self.log.get_ref(), PollFlags::IN)], None).ok();
            }
        }
    }

    /// Reads all that there is, and returns whether that ended like a file.
    fn drain(&mut self, age: Age) -> io::Result<bool> {
        let mut entries = Vec::new();
        let outcome = loop {
            match (&mut self.log).take(RECORD_BYTES as u64).read_until(b'\n', &mut self.line) {
                Ok(0) => break Ok(true),
                Ok(_) if self.line.ends_with(b"\n") || self.line.len() >= RECORD_BYTES => {
                    let line = std::mem::take(&mut self.line);
                    self.interpret(&String::from_utf8_lossy(&line), age, &mut entries);
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    tracing::warn!("kernel log lines were overwritten unread")
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break Ok(false),
                Err(error) => break Err(error),
            }
            if entries.len() >= MAX_BATCH {
                self.journal.submit(Submission::Kernel(std::mem::take(&mut entries), self.cursor.clone()));
            }
        };
        if !entries.is_empty() {
            self.journal.submit(Submission::Kernel(entries, self.cursor.clone()));
        }
        outcome
    }

    fn interpret(&mut self, line: &str, age: Age, entries: &mut Vec<Entry>) -> Option<()> {
        let (header, text) = line.split_once(';')?;
        let mut numbers = header.split(',').map(|number| number.parse::<u64>().ok());
        let (priority, sequence, micros) = (numbers.next()??, numbers.next()??, numbers.next()??);
        let is_unread = sequence >= self.cursor.next;
        self.cursor.next = self.cursor.next.max(sequence.saturating_add(1));
        // Programs can write to the log, but not under the kernel's own facility, which is 0.
        let mut sighting = messages::recognise(text.trim_end()).filter(|_| priority < 8)?;
        // Lines that were read before still show which running totals are old.
        let devices = self.placing.devices_of(&sighting).into_iter().filter(|_| is_unread);
        if age == Age::BeforeInstallation {
            sighting.what.class = sighting.what.class.min(EventClass::Suspect);
        }
        // The log's clock drifts from ours, so it is used only for what we did not see happen.
        let at = if age == Age::Live { Moment::now() } else { Moment::now().min(Moment(micros.try_into().ok()?)) };
        let time = WallClock::now().unix_seconds(at);
        entries.extend(devices.map(|device_id| Entry {
            time,
            device_id,
            source: "kernel",
            what: sighting.what.clone(),
        }));
        Some(())
    }
}
