//! Keeps energy rising on cards whose firmware counts it in 32 bits, and so starts again every 65.5 kJ.

use accelmon_core::Moment;
use std::time::Duration;

const LAP_JOULES: f64 = 65_536.0;
/// More than any card with such a counter draws.
const MOST_WATTS: f64 = 1_000.0;
/// After a longer gap the card may have slept, which clears the counter.
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// The firmware updates its counter in steps, so a short gap can hold more than its share.
const SHORTEST_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Energy {
    last: Option<(f64, Moment)>,
    carried: f64,
}

impl Energy {
    pub fn extend(&mut self, joules: f64, now: Moment) -> f64 {
        if let Some((before, then)) = self.last.replace((joules, now))
            && joules < before
        {
            let gap = now.since(then);
            let used_if_wrapped = LAP_JOULES - before + joules;
            let is_plausible = used_if_wrapped <= MOST_WATTS * gap.max(SHORTEST_GAP).as_secs_f64();
            let wrapped = before < LAP_JOULES && gap <= LONGEST_GAP && is_plausible;
            self.carried = if wrapped { self.carried + LAP_JOULES } else { 0.0 };
        }
        self.carried + joules
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_carries_on_and_a_reset_starts_again() {
        let mut energy = Energy::default();
        let mut at = |second: i64, joules| energy.extend(joules, Moment(second * 1_000_000));
        assert_eq!([at(0, 65_400.0), at(1, 100.0), at(2, 40_000.0)], [65_400.0, 65_636.0, 105_536.0]);
        assert_eq!(at(3, 5.0), 5.0);
        assert_eq!([at(4, 65_400.0), at(600, 100.0)], [65_400.0, 100.0]);
    }
}
