//! Per-second values of counters.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, FieldKind, Result, export, smi};
use std::collections::BTreeMap;

const USUAL_FAMILIES: [&str; 7] = [
    "fabric_traffic",
    "fabric_read",
    "fabric_written",
    "pcie_replays",
    "pcie_recoveries",
    "ecc_errors",
    "throttle_time",
];
/// Two samples that are closer than this give no new rate, since jitter in their times would dominate it.
const MIN_SECONDS: f64 = 0.005;
/// Hardware counts events in registers of this range. Amounts, such as bytes, are in wider ones that never wrap.
const REGISTER_RANGE: f64 = 4_294_967_296.0;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rates {
    /// Counters or their families.
    fields: Vec<String>,
    /// Whether each input can wrap.
    #[serde(skip)]
    wraps: Vec<bool>,
    #[serde(skip)]
    last: BTreeMap<u32, Vec<Option<LastSample>>>,
}

#[derive(Clone, Copy)]
struct LastSample {
    time: f64,
    count: f64,
    rate: Option<f64>,
}

impl Derivation for Rates {
    fn describe(&mut self) -> Result<Description> {
        let mut counters = smi::fields();
        counters.retain(|field| field.kind == FieldKind::Counter);
        let is_named = |field: &Field, name: &str| name == field.name || name == field.family;
        if let Some(unknown) = self.fields.iter().find(|name| !counters.iter().any(|field| is_named(field, name))) {
            return Err(format!("[config] fields: {unknown:?} is not a counter").into());
        }
        let names = if self.fields.is_empty() { USUAL_FAMILIES.map(String::from).into() } else { self.fields.clone() };
        counters.retain(|field| names.iter().any(|name| is_named(field, name)));
        self.wraps = counters.iter().map(|field| field.unit.is_empty()).collect();
        let inputs: Vec<_> = counters.iter().map(|field| field.name.as_str()).collect();
        Ok(Description::new("Per-second values of counters", &inputs, counters.iter().map(rate_of).collect()))
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        let last = self.last.entry(row.device()).or_insert_with(|| vec![None; self.wraps.len()]);
        let mut rates = Vec::new();
        for (input, last) in last.iter_mut().enumerate() {
            *last = match (row.time(input), row.value(input)) {
                (Some(time), Some(count)) => Some(advance(*last, time, count, self.wraps[input])),
                // Start afresh after a gap, since the counter may have been reset during it.
                _ => None,
            };
            rates.push(last.and_then(|last| last.rate));
        }
        Ok(rates)
    }
}

fn advance(last: Option<LastSample>, time: f64, count: f64, wraps: bool) -> LastSample {
    let rate = match last {
        // A slow source has not been read again yet.
        Some(last) if (0.0..MIN_SECONDS).contains(&(time - last.time)) => return last,
        Some(last) if time > last.time => {
            let has_wrapped = wraps
                && (REGISTER_RANGE * 0.875..REGISTER_RANGE).contains(&last.count)
                && count < REGISTER_RANGE * 0.125;
            let grown = count - last.count + if has_wrapped { REGISTER_RANGE } else { 0.0 };
            // What was counted just before a reset is unknown.
            (grown >= 0.0).then(|| grown / (time - last.time))
        }
        _ => None,
    };
    LastSample { time, count, rate }
}

fn rate_of(counter: &Field) -> Field {
    let unit = match counter.unit.as_str() {
        "" => "per_second".into(),
        "seconds" => "ratio".into(),
        "joules" => "watts".into(),
        other => format!("{other}_per_second"),
    };
    let rate = Field::gauge(&format!("{}_rate", counter.family), &unit, &format!("How fast {} grows.", counter.family));
    counter.labels.iter().fold(rate, |rate, (label, value)| rate.labelled(label, value))
}

export!(derivation: Rates);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Frame;

    #[test]
    fn rates_are_right_across_wraps_resets_and_gaps() {
        let mut rates = Rates { wraps: vec![true], ..Rates::default() };
        for (time, count, expected) in [
            (0.0, Some(100.0), None),
            (2.0, Some(110.0), Some(5.0)),
            (2.0, Some(110.0), Some(5.0)),
            (3.0, Some(4.0), None),
            (4.0, Some(4.0), Some(0.0)),
            (5.0, None, None),
            (9.0, Some(REGISTER_RANGE - 6.0), None),
            (11.0, Some(2.0), Some(4.0)),
            (1.0, Some(9.0), None),
        ] {
            let mut frame = Frame::of(0, &[count]);
            frame.inputs[0].times[0] += time;
            assert_eq!(rates.derive(frame.row(0)).unwrap(), [expected], "at {time}");
        }
        let bytes = LastSample { time: 0.0, count: REGISTER_RANGE - 6.0, rate: None };
        assert_eq!(advance(Some(bytes), 1.0, 2.0, false).rate, None);
    }
}
