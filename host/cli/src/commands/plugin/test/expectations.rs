//! What `--expect` asks of each kind of plugin, and whether it was met.

use super::assignment::{Assignment, FieldValues, holder_name};
use accelmon_core::health::Verdict;
use accelmon_core::{Absence, Node, Value};
use accelmon_runtime::PluginKind;
use anyhow::{anyhow, ensure};

/// A value may differ by this share, since a derivation computes in floating point.
const TOLERANCE: f64 = 1e-6;

/// A list has a member for each step, and a single value is for the last step.
pub enum Expectations {
    /// Empty if nothing is expected.
    Verdicts(Vec<Verdict>),
    Values(Vec<FieldValues>),
    Texts(Vec<String>),
}

impl Expectations {
    pub fn parse(kind: PluginKind, words: &[String], node: &Node) -> anyhow::Result<Self> {
        Ok(match kind {
            PluginKind::Diagnostic => {
                ensure!(words.len() <= 1, "a diagnostic takes one verdict, or a list with one for each step");
                let verdicts = words.iter().flat_map(|list| list.split(',')).map(parse_verdict);
                Self::Verdicts(verdicts.collect::<anyhow::Result<_>>()?)
            }
            PluginKind::Derivation => {
                let mut values = Vec::new();
                for word in words {
                    values.extend(word.parse::<Assignment>()?.to_fields(node)?);
                }
                Self::Values(values)
            }
            PluginKind::Sink => Self::Texts(words.into()),
        })
    }

    pub fn longest_list(&self) -> usize {
        match self {
            Self::Verdicts(verdicts) => verdicts.len(),
            Self::Values(fields) => fields.iter().map(|field| field.values.len()).max().unwrap_or(0),
            Self::Texts(_) => 0,
        }
    }
}

/// The member of a list that is for this step. A short list ends at the last step.
pub fn for_step<T>(list: &[T], step: usize, steps: usize) -> Option<&T> {
    list.iter().rev().nth(steps - step)
}

/// A line for each device whose value is not the expected one.
pub fn wrong_values(expected: &[FieldValues], step: usize, steps: usize) -> Vec<String> {
    let mut wrong = Vec::new();
    for FieldValues { id, field, holders, values } in expected {
        let Some(wanted) = for_step(values, step, steps) else { continue };
        for holder in holders {
            let found = holder.latest(*id).map(|sample| sample.value);
            if !is_as_expected(&found, wanted) {
                let place = holder_name(holder);
                wrong.push(format!("expected {} to be {} on {place}, got {}", field.name, show(wanted), show(&found)));
            }
        }
    }
    wrong
}

fn is_as_expected(found: &Result<Value, Absence>, wanted: &Result<Value, Absence>) -> bool {
    match (found, wanted) {
        (Ok(Value::Number(found)), Ok(Value::Number(wanted))) => (found - wanted).abs() <= TOLERANCE * wanted.abs(),
        // This is the word `absent`, which stands for any reason.
        (Err(_), Err(Absence::Unsupported)) => true,
        _ => found == wanted,
    }
}

fn show(reading: &Result<Value, Absence>) -> String {
    match reading {
        Ok(Value::Number(number)) => number.to_string(),
        Ok(Value::Text(text)) => format!("{text:?}"),
        Err(Absence::Unsupported) => "absent".into(),
        Err(why) => why.to_string(),
    }
}

fn parse_verdict(text: &str) -> anyhow::Result<Verdict> {
    text.trim().parse().map_err(|_| anyhow!("a verdict is pass, warn, fail, skip or error"))
}
