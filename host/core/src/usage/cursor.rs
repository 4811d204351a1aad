//! Takes each of a series' samples from the store once.

use crate::store::DeviceData;
use crate::watch::Retention;
use crate::{FieldId, Moment, catalog};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct SampleCursor {
    /// The earliest moment whose sample has not been taken.
    next: Moment,
}

impl SampleCursor {
    pub fn starting_at(start: Moment) -> Self {
        Self { next: start }
    }

    /// The samples that have not been taken yet, up to and including `until`, oldest first.
    pub fn take(&mut self, data: &DeviceData, field: FieldId, until: Moment) -> Vec<(Moment, f64)> {
        let history =
            data.series(field).into_iter().flat_map(|series| series.history(self.next, Retention::ALL, until));
        let mut samples: Vec<_> = history.take_while(|&(at, _)| at <= until).collect();
        // With no memory to spare for history, the latest value is all there is. That of `up` is no sample, though.
        if samples.is_empty()
            && field != catalog::UP
            && let Ok(latest) = data.latest(field, until)
            && (self.next..=until).contains(&latest.at)
            && let Some(value) = latest.value.number()
        {
            samples.push((latest.at, value));
        }
        if let Some(&(last, _)) = samples.last() {
            self.next = last + Duration::from_micros(1);
        }
        samples
    }
}
