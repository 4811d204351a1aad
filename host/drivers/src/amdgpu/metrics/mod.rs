//! Reads `gpu_metrics`, the firmware's binary table, for the fields that have no file of their own.

mod energy;
mod fixed;
mod role;
mod span;
mod tagged;
mod throttle;

use super::router::Router;
use super::shared::SharedRead;
use super::sysfs::{Attribute, PAGE, SysfsProbe};
use super::unit::Unit;
use accelmon_core::catalog::{CLOCK_CORE, ENERGY, MEMORY_BANDWIDTH_MAX, UTILIZATION};
use accelmon_core::device::Limit;
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId, Moment};
use energy::Energy;
use role::{Meaning, Role};
use span::Span;
use std::path::Path;
use std::time::Duration;
use throttle::Throttle;

/// Long enough for a card and its partitions to be read in one tick.
const SHARED_FOR: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
struct Header {
    size: usize,
    format: u8,
    content: u8,
}

impl Header {
    /// `None` unless the whole table is there. What follows it is padding.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let &[low, high, format, content] = bytes.first_chunk()?;
        let size = u16::from_le_bytes([low, high]).into();
        (size <= bytes.len()).then_some(Self { size, format, content })
    }
}

/// The members of one version. Where two give the same field, the first that has a value is used.
#[derive(Default)]
struct Layout(Vec<(Role, Span)>);

impl Layout {
    fn add(&mut self, meaning: Meaning, span: Span) {
        self.0.extend(meaning.iter().map(|&role| (role, span)));
    }

    /// Adds members of one width that follow each other.
    fn run(&mut self, offset: usize, width: usize, meanings: &[Meaning]) {
        for (position, meaning) in meanings.iter().enumerate() {
            self.add(meaning, Span::new(offset, width).nth(position));
        }
    }

    fn present(&self, table: &[u8]) -> impl Iterator<Item = (Role, Span)> {
        self.0.iter().copied().filter(|(_, span)| span.value(table).is_some())
    }

    fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for &(role, span) in &self.0 {
            match role {
                Role::Reading(field, unit) => columns.push(Column::mean(field, span, unit)),
                Role::Total(field, unit) => columns.push(Column { field, span, unit, is_sum: true }),
                Role::Each(first, members, unit) => columns.extend(
                    (0..members.min(span.count)).map(|n| Column::mean(FieldId(first.0 + n as u16), span.nth(n), unit)),
                ),
                _ => {}
            }
        }
        columns
    }
}

/// How to take one field out of the table.
#[derive(Clone, Copy)]
struct Column {
    field: FieldId,
    span: Span,
    unit: Unit,
    is_sum: bool,
}

impl Column {
    fn mean(field: FieldId, span: Span, unit: Unit) -> Self {
        Self { field, span, unit, is_sum: false }
    }

    fn get(&self, table: &[u8]) -> Option<f64> {
        let values = self.span.values(table).filter_map(|raw| self.unit.convert(raw as f64));
        let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
        (count > 0.0).then(|| if self.is_sum { sum } else { sum / count })
    }
}

struct TableFile {
    file: Attribute,
    bytes: [u8; PAGE],
    header: Result<Header, Absence>,
}

impl TableFile {
    fn refresh(&mut self) {
        let bytes = self.file.read(&mut self.bytes).map_err(|errno| self.file.absence(errno));
        self.header = bytes.and_then(|bytes| Header::parse(bytes).ok_or(Absence::Error));
    }
}

/// A card's table, as it was when the card was opened.
pub struct Table {
    file: SharedRead<TableFile>,
    /// `None` if it could not be read then.
    first: Option<(Header, Vec<u8>)>,
    layout: Layout,
}

impl Table {
    pub fn open(device: &Path, device_id: u16, probe: &SysfsProbe) -> Option<Self> {
        let (file, content) = probe.open_and_read(&device.join("gpu_metrics"))?;
        let first = match content {
            Ok(mut bytes) => {
                let header = Header::parse(&bytes)?;
                bytes.truncate(header.size);
                Some((header, bytes))
            }
            Err(errno) => {
                if file.absence(errno) != Absence::Permission {
                    probe.mark_incomplete();
                }
                None
            }
        };
        let layout = first.as_ref().and_then(|(header, bytes)| match (header.format, header.content) {
            (1, 9) => Some(tagged::layout(bytes)),
            _ => fixed::layout(*header, device_id),
        });
        let file = SharedRead::new(TableFile { file, bytes: [0; PAGE], header: Err(Absence::Stale) }, SHARED_FOR);
        Some(Self { file, first, layout: layout.unwrap_or_default() })
    }

    pub fn was_read(&self) -> bool {
        self.first.is_some()
    }

    pub fn version(&self) -> Option<String> {
        self.first.as_ref().map(|(header, _)| format!("{}.{}", header.format, header.content))
    }

    pub fn offer_card(&self, limits: &[Limit], source: &mut Router) {
        let Some((_, table)) = &self.first else {
            let versions = fixed::every_layout().flat_map(|layout| layout.columns());
            return self.offer_unread(versions.map(|column| column.field).chain(Throttle::every_field()), source);
        };
        let columns = self.layout.columns();
        if let Some(peak) = columns.iter().find(|column| column.field == MEMORY_BANDWIDTH_MAX)
            && let Some(value) = peak.get(table)
        {
            source.offer_constant(peak.field, value);
        }
        self.offer(columns, Some(Throttle::new(&self.layout, table, limits)), source);
    }

    /// `dies` is the number of compute dies in each partition.
    pub fn offer_partition(&self, partition: usize, dies: usize, source: &mut Router) {
        if self.first.is_none() {
            return self.offer_unread([UTILIZATION, CLOCK_CORE].into_iter(), source);
        }
        let columns = self.layout.0.iter().filter_map(|&(role, span)| {
            let (field, unit) = match role {
                Role::DieActivity => (UTILIZATION, Unit::PERCENT),
                Role::Reading(CLOCK_CORE, unit) if span.count > 1 => (CLOCK_CORE, unit),
                _ => return None,
            };
            Some(Column::mean(field, span.of_partition(partition, dies)?, unit))
        });
        self.offer(columns.collect(), None, source);
    }

    fn offer(&self, mut columns: Vec<Column>, throttle: Option<Throttle>, source: &mut Router) {
        let Some((header, table)) = &self.first else { return };
        columns.retain(|column| column.get(table).is_some());
        columns.sort_by_key(|column| column.field);
        columns.dedup_by_key(|column| column.field);
        let file = self.file.another_reader();
        source.offer_group(TableSource { file, header: *header, columns, throttle, energy: Energy::default() });
    }

    fn offer_unread(&self, fields: impl Iterator<Item = FieldId>, source: &mut Router) {
        source.offer_group(UnreadTableSource { file: self.file.another_reader(), fields: fields.collect() });
    }
}

struct TableSource {
    file: SharedRead<TableFile>,
    header: Header,
    /// Sorted by field.
    columns: Vec<Column>,
    throttle: Option<Throttle>,
    energy: Energy,
}

impl Source for TableSource {
    fn fields(&self) -> Vec<FieldId> {
        self.columns.iter().map(|column| column.field).chain(self.throttle.iter().flat_map(Throttle::fields)).collect()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let file = self.file.get(TableFile::refresh);
        if file.header? != self.header {
            return Err(Absence::Error);
        }
        let table = &file.bytes[..self.header.size];
        for &field in wanted {
            let reading = match (self.columns.binary_search_by_key(&field, |column| column.field), &mut self.throttle) {
                // The column had a value when the card was opened, so its loss is a fault.
                (Ok(position), _) => self.columns[position].get(table).ok_or(Absence::Error),
                // The throttle counters advance only when one of their fields is read, so that a flag covers the whole
                // time since its last read.
                (_, Some(throttle)) => {
                    throttle.advance(table);
                    throttle.get(field, table)
                }
                _ => Err(Absence::Unsupported),
            };
            let extend = |value| if field == ENERGY { self.energy.extend(value, Moment::now()) } else { value };
            readings.number(field, reading.map(extend));
        }
        Ok(())
    }
}

/// Stands for a table of unknown version, so that what it may hold is absent for the true reason.
struct UnreadTableSource {
    file: SharedRead<TableFile>,
    fields: Vec<FieldId>,
}

impl Source for UnreadTableSource {
    fn fields(&self) -> Vec<FieldId> {
        self.fields.clone()
    }

    fn read(&mut self, _: &[FieldId], _: &mut Readings) -> Result<(), Absence> {
        // If the table has become readable, its fields are stale until the next scan has the card opened again.
        self.file.get(TableFile::refresh).header.and(Err(Absence::Stale))
    }
}
