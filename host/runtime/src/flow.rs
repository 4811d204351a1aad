//! How derivations depend on each other's fields: their order, and the cycles that must be refused.

use std::collections::{HashMap, HashSet, VecDeque};

/// The names of the fields that a plugin reads and writes.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// A plugin's name and flow.
pub type NamedFlow<'a> = (&'a str, &'a Flow);

/// Fails if the plugin would feed on its own output, directly or through the others.
pub fn refuse_cycle((name, flow): NamedFlow, others: &[NamedFlow]) -> anyhow::Result<()> {
    let writers = writers(others);
    let mut visited = HashSet::new();
    let mut pending = VecDeque::from([(flow, name.to_owned())]);
    while let Some((reader, path)) = pending.pop_front() {
        for input in &reader.inputs {
            anyhow::ensure!(!flow.outputs.contains(input), "there is a cycle: {path} reads {input} from {name}");
            if let Some(&position) = writers.get(input.as_str())
                && visited.insert(position)
            {
                let (writer, writers_flow) = others[position];
                pending.push_back((writers_flow, format!("{path} reads {input} from {writer}, which")));
            }
        }
    }
    Ok(())
}

/// For each plugin, the length of the longest chain of others that its inputs come through.
pub fn depths(flows: &[NamedFlow]) -> Vec<usize> {
    let writers = writers(flows);
    let mut depths = vec![0; flows.len()];
    // Each pass settles one more link of every chain, and no chain is longer than the list.
    for _ in 0..flows.len() {
        let depth_of = |(_, flow): &NamedFlow| {
            let sources = flow.inputs.iter().filter_map(|input| writers.get(input.as_str()));
            sources.map(|&source| depths[source] + 1).max().unwrap_or(0)
        };
        let deeper: Vec<_> = flows.iter().map(depth_of).collect();
        if deeper == depths {
            break;
        }
        depths = deeper;
    }
    depths
}

/// For each field, the position of the plugin that writes it.
fn writers<'a>(flows: &[NamedFlow<'a>]) -> HashMap<&'a str, usize> {
    let mut writers = HashMap::new();
    for (position, (_, flow)) in flows.iter().enumerate() {
        writers.extend(flow.outputs.iter().map(|field| (field.as_str(), position)));
    }
    writers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flow(inputs: &[&str], output: &str) -> Flow {
        Flow { inputs: inputs.iter().map(|input| input.to_string()).collect(), outputs: vec![output.into()] }
    }

    #[test]
    fn a_derivation_is_deeper_than_all_that_it_reads_whatever_their_order() {
        let flows = [flow(&["b", "a"], "c"), flow(&["a"], "b"), flow(&["power"], "a"), flow(&["power"], "d")];
        assert_eq!(depths(&flows.each_ref().map(|flow| ("", flow))), [2, 1, 0, 0]);
    }
}
