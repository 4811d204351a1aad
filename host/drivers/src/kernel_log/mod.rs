//! Follows `/dev/kmsg` from where the last run of the daemon left off, and hands its lines to the journal.

mod names;
mod placing;

use crate::pci_bus::PciBus;
use accelmon_core::health::{Journal, KERNEL, KernelCursor, Line, LineSubject};
use accelmon_core::store::Device;
use accelmon_core::{Absence, DeviceIndex, Moment, Node};
use parking_lot::Mutex;
use placing::DeviceLocator;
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
const MAX_BATCH: usize = 1024;
/// A plain file in the device's place cannot be waited on, so it is polled this often.
const FILE_POLL: Duration = Duration::from_millis(250);

pub fn boot_id(root: &Path) -> String {
    fs::read_to_string(root.join("proc/sys/kernel/random/boot_id")).unwrap_or_default().trim().into()
}

/// Reads what the log already holds, then follows it on a thread. The journal learns why, if it cannot be read.
pub fn follow(root: &Path, node: Arc<Node>, bus: Arc<PciBus>, journal: &Arc<Journal>) -> anyhow::Result<()> {
    let boot_id = boot_id(root);
    let saved = journal.kernel_cursor();
    let age = if saved.is_none() { Age::BeforeInstallation } else { Age::WhileDown };
    let is_resumed = saved.as_ref().is_some_and(|saved| saved.boot_id == boot_id);
    let cursor = saved.filter(|_| is_resumed).unwrap_or(KernelCursor { boot_id, next: 0 });
    if !is_resumed && age == Age::WhileDown {
        // The journal needs to know of a reboot even if the log cannot be read.
        journal.add_kernel_lines(Vec::new(), cursor.clone(), false);
    }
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
    let is_device = file.metadata()?.file_type().is_char_device();
    let waitable = file.try_clone()?;
    let log = BufReader::with_capacity(RECORD_BYTES, file);
    let reader = Arc::new(Mutex::new(KernelLogReader { log, is_device, record: Vec::new(), cursor, age, node, bus }));
    if reader.lock().drain(journal).is_err() {
        journal.set_kernel_log(Err(Absence::Error));
        return Ok(());
    }
    let weak_journal = Arc::downgrade(journal);
    let shared_reader = reader.clone();
    journal.on_flush(move || {
        if let Some(journal) = weak_journal.upgrade() {
            // An error is ignored here, since the thread that follows the log meets it too and reports it.
            shared_reader.lock().drain(&journal).ok();
        }
    });
    let journal = journal.clone();
    std::thread::Builder::new().name("kernel-log".into()).spawn(move || {
        let Err(error) = keep_reading(&reader, &waitable, &journal);
        tracing::error!("the kernel log can no longer be read: {error}");
        journal.set_kernel_log(Err(Absence::Error));
    })?;
    Ok(())
}

/// Hands the journal a made-up line about `devices`, or if there are none, about the device at the address in it.
pub fn plant_line(node: &Node, journal: &Journal, text: &str, devices: &[DeviceIndex]) {
    let address = placing::first_address(text);
    let all = node.devices();
    let is_meant = |device: &&Arc<Device>| match devices {
        [] => address.is_some() && device.identity().info.pci == address,
        named => named.contains(&device.index),
    };
    let device_ids = all.iter().filter(is_meant).map(|device| device.identity().id.clone()).collect();
    let place = LineSubject { address, device_ids, has_unlisted: false };
    let line = Line::new(node.clock().now(), KERNEL, &names::mask(text.trim()), place);
    journal.set_kernel_log(Ok(()));
    journal.add_kernel_lines(vec![line], KernelCursor::default(), false);
}

fn keep_reading(
    reader: &Mutex<KernelLogReader>,
    log: &File,
    journal: &Journal,
) -> io::Result<std::convert::Infallible> {
    loop {
        let pause = reader.lock().drain(journal)?;
        match pause {
            Pause::JournalIsFull => journal.wait_for_room(),
            Pause::EndOfFile => std::thread::sleep(FILE_POLL),
            Pause::WouldBlock => drop(poll(&mut [PollFd::new(log, PollFlags::IN)], None)),
        }
    }
}

enum Pause {
    JournalIsFull,
    EndOfFile,
    WouldBlock,
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    BeforeInstallation,
    WhileDown,
    Live,
}

struct KernelLogReader {
    log: BufReader<File>,
    is_device: bool,
    /// The record being read, which in a plain file may arrive in pieces.
    record: Vec<u8>,
    cursor: KernelCursor,
    age: Age,
    node: Arc<Node>,
    bus: Arc<PciBus>,
}

impl KernelLogReader {
    /// Reads until the log ends, or the journal holds as many lines as it should.
    fn drain(&mut self, journal: &Journal) -> io::Result<Pause> {
        while journal.has_room() {
            let mut lines = Vec::new();
            let pause = self.read_batch(journal, &mut lines);
            if !lines.is_empty() {
                let placing = DeviceLocator::new(&self.node, &self.bus);
                lines.iter_mut().for_each(|line| line.place = placing.place(&line.text));
            }
            journal.add_kernel_lines(lines, self.cursor.clone(), matches!(pause, Ok(None)));
            if let Some(pause) = pause? {
                self.age = Age::Live;
                return Ok(pause);
            }
        }
        Ok(Pause::JournalIsFull)
    }

    /// Returns `None` if the batch is full.
    fn read_batch(&mut self, journal: &Journal, lines: &mut Vec<Line>) -> io::Result<Option<Pause>> {
        while lines.len() < MAX_BATCH {
            match (&mut self.log).take(RECORD_BYTES as u64).read_until(b'\n', &mut self.record) {
                Ok(0) => return Ok(Some(Pause::EndOfFile)),
                Ok(_) if self.record.ends_with(b"\n") || self.record.len() >= RECORD_BYTES => {
                    let record = std::mem::take(&mut self.record);
                    lines.extend(self.interpret(&String::from_utf8_lossy(&record), journal));
                }
                Ok(_) => {}
                // The kernel has overwritten records, which the next one's number shows.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Some(Pause::WouldBlock)),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn interpret(&mut self, record: &str, journal: &Journal) -> Option<Line> {
        let (header, text) = record.split_once(';')?;
        let mut numbers = header.split(',').map(|number| number.parse::<u64>().ok());
        let priority = numbers.next()??;
        let sequence = numbers.next()??;
        let micros = numbers.next()??;
        if sequence < self.cursor.next {
            return None;
        }
        if self.is_device && sequence > self.cursor.next && self.age != Age::BeforeInstallation {
            journal.note_overwritten_lines();
        }
        self.cursor.next = sequence.saturating_add(1);
        // Programs can write to the log, but not under the kernel's own facility, which is 0.
        if priority >= 8 {
            return None;
        }
        // The log's clock drifts from ours, so it dates only the lines that were logged before we started.
        let logged = Moment(micros.try_into().unwrap_or(i64::MAX));
        let at = if self.age == Age::Live { Moment::now() } else { Moment::now().min(logged) };
        let line = Line::new(at, KERNEL, &names::mask(text.trim_end()), Default::default());
        Some(Line { before_installation: self.age == Age::BeforeInstallation, ..line })
    }
}
