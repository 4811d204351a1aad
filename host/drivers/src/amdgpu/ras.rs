//! ECC counts, error events and faulty memory pages, from a card's `ras` folder.

use super::sysfs::{self, Attribute, PAGE, SysfsProbe};
use accelmon_core::catalog::{BAD_PAGES, ECC_CORRECTED, ECC_ERRORS, ECC_UNCORRECTED, RAS_EVENTS};
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId};
use rustix::io::Errno;
use std::path::Path;

/// Each severity's key in a block's file, and its total.
const SEVERITIES: [(&str, FieldId); 3] =
    [("ce", ECC_ERRORS.of("corrected")), ("ue", ECC_ERRORS.of("uncorrected")), ("de", ECC_ERRORS.of("deferred"))];
const DEFERRED: usize = 2;

type Counts = [f64; SEVERITIES.len()];

pub struct Ecc {
    blocks: Vec<Block>,
    counts_deferred: bool,
}

struct Block {
    file: Attribute,
    /// By severity. A block that the catalog does not name counts only towards the totals.
    fields: [Option<FieldId>; 2],
}

impl Ecc {
    pub fn open(device: &Path, probe: &SysfsProbe) -> Option<Self> {
        let folder = device.join("ras");
        let names = probe.list(&folder);
        let mut ecc = Self { blocks: Vec::new(), counts_deferred: false };
        let mut taken = Vec::new();
        // A kernel may offer one block under both names.
        let classic = names.iter().filter_map(|name| Some((name.strip_suffix("_err_count")?, name)));
        for (block, name) in classic.chain(names.iter().filter_map(|name| Some((name.strip_prefix("aca_")?, name)))) {
            if taken.contains(&block) {
                continue;
            }
            let Some((file, content)) = probe.open_and_read(&folder.join(name)) else { continue };
            match content.as_deref().map(sysfs::text) {
                // This block has no counters. It is skipped, since its error would make the totals absent for good.
                Err(&Errno::INVAL) => continue,
                Ok(text) if parse_counts(text).is_some() => ecc.counts_deferred |= count(text, DEFERRED).is_some(),
                _ => ecc.counts_deferred = true,
            }
            taken.push(block);
            ecc.blocks.push(Block { file, fields: [ECC_CORRECTED.member(block), ECC_UNCORRECTED.member(block)] });
        }
        (!ecc.blocks.is_empty()).then_some(ecc)
    }
}

impl Source for Ecc {
    fn fields(&self) -> Vec<FieldId> {
        let totals = SEVERITIES.iter().take(DEFERRED + usize::from(self.counts_deferred)).map(|severity| severity.1);
        totals.chain(self.blocks.iter().flat_map(|block| block.fields).flatten()).collect()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let is_wanted = |field: &FieldId| wanted.binary_search(field).is_ok();
        let wants_totals = SEVERITIES.iter().any(|(_, total)| is_wanted(total));
        let mut totals: Result<Counts, Absence> = Ok(Counts::default());
        let mut states_deferred = false;
        for block in self.blocks.iter().filter(|block| wants_totals || block.fields.iter().flatten().any(is_wanted)) {
            let mut buffer = [0; 128];
            let text = block.file.read(&mut buffer).map(sysfs::text).map_err(|errno| block.file.absence(errno));
            if text == Err(Absence::Lost) {
                return Err(Absence::Lost);
            }
            states_deferred |= text.is_ok_and(|text| count(text, DEFERRED).is_some());
            let counts = text.and_then(|text| parse_counts(text).ok_or(Absence::Error));
            for (severity, field) in block.fields.iter().enumerate() {
                if let Some(field) = field.filter(is_wanted) {
                    readings.number(field, counts.map(|counts| counts[severity]));
                }
            }
            // A sum that left a block out would look like a counter that had been reset.
            totals = totals.and_then(|sum| counts.map(|counts| std::array::from_fn(|n| sum[n] + counts[n])));
        }
        for (severity, &(_, field)) in SEVERITIES.iter().enumerate().filter(|(_, (_, field))| is_wanted(field)) {
            let is_stated = severity != DEFERRED || states_deferred;
            readings
                .number(field, totals.and_then(|sum| is_stated.then_some(sum[severity]).ok_or(Absence::Unsupported)));
        }
        Ok(())
    }
}

fn count(text: &str, severity: usize) -> Option<f64> {
    sysfs::value_of(text, SEVERITIES[severity].0, ':')?.parse::<u64>().ok().map(|count| count as f64)
}

/// Only some blocks can defer an error.
fn parse_counts(text: &str) -> Option<Counts> {
    Some([count(text, 0)?, count(text, 1)?, count(text, DEFERRED).unwrap_or(0.0)])
}

/// The letter that ends a page's line, and the field that counts it.
const PAGE_STATES: [(&str, FieldId); 3] =
    [("R", BAD_PAGES.of("retired")), ("P", BAD_PAGES.of("pending")), ("F", BAD_PAGES.of("unreservable"))];

pub struct BadPages {
    file: Attribute,
    counts: [f64; PAGE_STATES.len()],
}

impl BadPages {
    pub fn open(device: &Path, probe: &SysfsProbe) -> Option<Self> {
        Some(Self { file: probe.open(&device.join("ras/gpu_vram_bad_pages"))?, counts: Default::default() })
    }
}

impl Source for BadPages {
    fn fields(&self) -> Vec<FieldId> {
        PAGE_STATES.map(|(_, field)| field).into()
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let mut buffer = [0; PAGE];
        let mut offset = 0;
        let mut counts = [0.0; PAGE_STATES.len()];
        loop {
            let chunk = self.file.read_at(offset, &mut buffer).map_err(sysfs::absence)?;
            // The kernel fills each read with as many whole lines as fit, so only a nearly full one can be followed by more.
            let is_last = chunk.len() < PAGE - 128 || chunk.contains(&0);
            let last_newline = || chunk.iter().rposition(|&byte| byte == b'\n').ok_or(Absence::Error);
            let lines = if is_last { chunk } else { &chunk[..=last_newline()?] };
            for line in str::from_utf8(lines).map_err(|_| Absence::Error)?.trim_end_matches('\0').trim().lines() {
                let letter = line.rsplit_once(':').map(|(_, letter)| letter.trim());
                counts[PAGE_STATES.iter().position(|state| Some(state.0) == letter).ok_or(Absence::Error)?] += 1.0;
            }
            if is_last {
                break;
            }
            offset += lines.len() as u64;
        }
        // The kernel gives an empty file on any error. A bad page never becomes good again, so the old counts are kept.
        if counts.iter().any(|&count| count > 0.0) {
            self.counts = counts;
        }
        PAGE_STATES.iter().zip(self.counts).for_each(|(&(_, field), count)| readings.number(field, Ok(count)));
        Ok(())
    }
}

/// The name that starts an event's line, and the field that counts it.
const EVENTS: [(&str, FieldId); 3] = [
    ("Fatal Error", RAS_EVENTS.of("fatal")),
    ("Poison Creation", RAS_EVENTS.of("poison_created")),
    ("Poison Consumption", RAS_EVENTS.of("poison_consumed")),
];

/// The kernel keeps one set of these counts for a whole hive, and shows it on each member.
pub struct RasEvents(Attribute);

impl RasEvents {
    pub fn open(device: &Path, probe: &SysfsProbe) -> Option<Self> {
        let (file, content) = probe.open_and_read(&device.join("ras/event_state"))?;
        (content != Err(Errno::INVAL)).then_some(Self(file))
    }
}

impl Source for RasEvents {
    fn fields(&self) -> Vec<FieldId> {
        EVENTS.map(|(_, field)| field).into()
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let mut buffer = [0; 512];
        let text = sysfs::text(self.0.read(&mut buffer).map_err(sysfs::absence)?);
        for (name, field) in EVENTS {
            readings.number(field, event_count(text, name).ok_or(Absence::Error));
        }
        Ok(())
    }
}

/// From a line such as `Fatal Error: count:1, last_seqno:7`.
fn event_count(text: &str, name: &str) -> Option<f64> {
    let (count, _) = sysfs::value_of(text, name, ':')?.strip_prefix("count:")?.split_once(',')?;
    count.parse::<u64>().ok().map(|count| count as f64)
}
