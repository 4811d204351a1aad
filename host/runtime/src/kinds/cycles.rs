//! Refuses a derivation that would feed on its own output.

use std::collections::{HashMap, HashSet, VecDeque};

/// The names of the fields that a plugin reads and writes.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

pub fn refuse<'a>(name: &str, flow: &'a Flow, others: impl Iterator<Item = (&'a str, &'a Flow)>) -> anyhow::Result<()> {
    let writers: HashMap<_, _> =
        others.flat_map(|other| other.1.outputs.iter().map(move |field| (field, other))).collect();
    let mut seen = HashSet::new();
    let mut pending = VecDeque::from([(flow, name.to_owned())]);
    while let Some((reader, path)) = pending.pop_front() {
        for input in &reader.inputs {
            anyhow::ensure!(!flow.outputs.contains(input), "there is a cycle: {path} reads {input} from {name}");
            if let Some(&(writer, next)) = writers.get(input).filter(|(writer, _)| seen.insert(*writer)) {
                pending.push_back((next, format!("{path} reads {input} from {writer}, which")));
            }
        }
    }
    Ok(())
}
