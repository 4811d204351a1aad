//! A source that routes each wanted field to the constant, file or table that gives it.

use super::sensor::{self, Format, Sensor};
use super::sleep::SleepGuard;
use super::sysfs::SysfsProbe;
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId, catalog};
use rustix::io::Errno;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

const SLOW_PERIOD: Duration = Duration::from_secs(5);

enum Route {
    Constant(f64),
    Sensor(Box<Sensor>),
    Group(usize),
}

/// Fields that come from one read, with those of them that this tick wants.
struct Group {
    source: Box<dyn Source>,
    wanted: Vec<FieldId>,
}

/// Several origins may be offered for a field. The first one that can give the field is used.
pub struct Router {
    pub guard: SleepGuard,
    /// Indexed by field.
    routes: Vec<Option<Route>>,
    groups: Vec<Group>,
    /// Fields whose file gave EINVAL when it was tried, as some do for a sensor that the card lacks.
    declined: Vec<FieldId>,
    slow_period: Option<Duration>,
}

impl Router {
    pub fn fast(guard: SleepGuard) -> Self {
        let routes = (0..catalog::HARDWARE_FIELDS).map(|_| None).collect();
        Self { guard, routes, groups: Vec::new(), declined: Vec::new(), slow_period: None }
    }

    /// For files that cost the firmware many messages, or that block while the card resets.
    pub fn slow(guard: SleepGuard) -> Self {
        Self { slow_period: Some(SLOW_PERIOD), ..Self::fast(guard) }
    }

    pub fn has(&self, field: FieldId) -> bool {
        self.routes[field.index()].is_some()
    }

    pub fn offer_constant(&mut self, field: FieldId, value: f64) {
        self.routes[field.index()].get_or_insert(Route::Constant(value));
    }

    /// Returns the file's first reading, if it was taken up and gave one.
    pub fn offer_file(&mut self, probe: &SysfsProbe, field: FieldId, path: &Path, format: Format) -> Option<f64> {
        if self.has(field) {
            return None;
        }
        let (file, content) = probe.open_and_read(path)?;
        if content == Err(Errno::INVAL) {
            self.declined.push(field);
        }
        let first = content.map_err(|errno| file.absence(errno)).and_then(|bytes| format.parse(&bytes));
        if first != Err(Absence::Unsupported) {
            self.routes[field.index()] = Some(Route::Sensor(Box::new(Sensor { file, format })));
        }
        first.ok()
    }

    /// For a value that never changes. The file stays in use only if it cannot be read now.
    pub fn offer_fixed_file(&mut self, probe: &SysfsProbe, field: FieldId, path: &Path, format: Format) {
        if let Some(value) = self.offer_file(probe, field, path, format) {
            self.routes[field.index()] = Some(Route::Constant(value));
        }
    }

    pub fn offer_group(&mut self, source: impl Source + 'static) {
        let mut fields = source.fields();
        fields.retain(|&field| !self.has(field));
        if !fields.is_empty() {
            fields.iter().for_each(|field| self.routes[field.index()] = Some(Route::Group(self.groups.len())));
            self.groups.push(Group { source: Box::new(source), wanted: Vec::with_capacity(fields.len()) });
        }
    }

    pub fn withdraw(&mut self, field: FieldId) {
        self.routes[field.index()] = None;
    }

    pub fn was_declined(&self, field: FieldId) -> bool {
        self.declined.contains(&field)
    }

    /// Those of `fields` that are read from the card, sorted, and only the first where several share a file.
    pub fn one_for_each_file(&self, fields: &[FieldId]) -> Vec<FieldId> {
        let mut seen_groups = HashSet::new();
        let mut chosen = fields.to_vec();
        chosen.retain(|field| match &self.routes[field.index()] {
            Some(Route::Sensor(_)) => true,
            Some(Route::Group(group)) => seen_groups.insert(*group),
            Some(Route::Constant(_)) | None => false,
        });
        chosen.sort_unstable();
        chosen
    }

    #[cfg(test)]
    pub fn offer_failing(&mut self, field: FieldId, errno: Errno) {
        let sensor = Sensor { file: super::sysfs::Attribute::failing(errno), format: Format::LinkSpeed };
        self.routes[field.index()] = Some(Route::Sensor(Box::new(sensor)));
        self.declined.extend((errno == Errno::INVAL).then_some(field));
    }
}

impl Source for Router {
    fn fields(&self) -> Vec<FieldId> {
        (0..self.routes.len() as u16).map(FieldId).filter(|&field| self.has(field)).collect()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.slow_period
    }

    /// A job's report needs the ECC counts at its very start and end.
    fn joins_every_refresh(&self) -> bool {
        true
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.guard.ensure_awake()?;
        let mut buffer = [0; sensor::BUFFER];
        let mut summary = ReadSummary::default();
        for &field in wanted {
            match self.routes.get(field.index()).and_then(Option::as_ref) {
                Some(Route::Constant(value)) => readings.number(field, Ok(*value)),
                Some(Route::Sensor(sensor)) => readings.number(field, summary.count(sensor.read(&mut buffer))),
                Some(Route::Group(group)) => self.groups[*group].wanted.push(field),
                None => readings.number(field, Err(Absence::Unsupported)),
            }
        }
        for group in self.groups.iter_mut().filter(|group| !group.wanted.is_empty()) {
            if let Err(absence) = summary.count(group.source.read(&group.wanted, readings)) {
                group.wanted.iter().for_each(|&field| readings.number(field, Err(absence)));
            }
            group.wanted.clear();
        }
        match summary {
            ReadSummary { lost: true, .. } => Err(Absence::Lost),
            ReadSummary { refused: true, given: false, .. } if self.guard.cannot_see_sleep() => Err(Absence::Suspended),
            // A card gives the same errors while it sleeps and while it resets, and only its power state tells which.
            ReadSummary { refused: true, .. } => self.guard.recheck(),
            _ => Ok(()),
        }
    }
}

/// What the reads of one tick say about the device as a whole.
#[derive(Default)]
struct ReadSummary {
    given: bool,
    refused: bool,
    lost: bool,
}

impl ReadSummary {
    #[inline]
    fn count<T>(&mut self, result: Result<T, Absence>) -> Result<T, Absence> {
        match result {
            Ok(_) => self.given = true,
            Err(Absence::Suspended) => self.refused = true,
            Err(Absence::Lost) => self.lost = true,
            Err(_) => {}
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::super::unit::Unit;
    use super::*;
    use accelmon_core::Value;
    use catalog::{MEMORY_USED, POWER};

    /// Reads a synthetic card whose power file fails, and whose memory file works.
    fn read_with(errno: Errno, wanted: &[FieldId]) -> Result<Vec<Result<Value, Absence>>, Absence> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let format = Format::Integer(Unit::COUNT);
        std::fs::write(&file, "7\n").unwrap();
        let mut source = Router::fast(SleepGuard::default());
        source.offer_file(&SysfsProbe::default(), MEMORY_USED, file.path(), format);
        source.offer_failing(POWER, errno);
        let mut readings = Readings::default();
        source.read(wanted, &mut readings)?;
        Ok(readings.values.into_iter().map(|(_, value)| value).collect())
    }

    #[test]
    fn a_failing_file_costs_only_its_own_field() {
        for (errno, absence) in
            [(Errno::ACCESS, Absence::Permission), (Errno::PERM, Absence::Suspended), (Errno::IO, Absence::Error)]
        {
            assert_eq!(read_with(errno, &[POWER, MEMORY_USED]), Ok(vec![Err(absence), Ok(Value::Number(7.0))]));
        }
    }

    #[test]
    fn loss_and_outright_refusal_are_the_state_of_the_device() {
        assert_eq!(read_with(Errno::NODEV, &[POWER, MEMORY_USED]), Err(Absence::Lost));
        assert_eq!(read_with(Errno::PERM, &[POWER]), Err(Absence::Suspended));
        assert_eq!(read_with(Errno::BUSY, &[POWER]), Err(Absence::Suspended));
    }
}
