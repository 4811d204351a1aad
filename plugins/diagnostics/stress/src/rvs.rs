//! Reads the `gst` actions of a ROCm Validation Suite config.

use crate::product::{MAX_SIZE, Shape, TILE};
use std::collections::{BTreeMap, BTreeSet};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

/// For all actions together, so that a run ends within the time that the plugin declares.
pub const MAX_SECONDS: f64 = 1500.0;
const MAX_RUNS: u32 = 100;
const MAX_DEPTH: usize = 16;
const MAX_VALUES: usize = 20_000;
/// Keys of RVS that tune its BLAS calls, its logging or its scheduling. They are named in the result.
const UNUSED_KEYS: &str = "alpha beta copy_matrix hot_calls lda ldb ldc ldd log_interval matrix_init max_violations \
                           parallel rotating transa transb warm_calls";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Action {
    pub name: String,
    /// `None` for the level's.
    pub seconds: Option<f64>,
    /// The start of the run that does not count towards its rate.
    pub ramp_seconds: Option<f64>,
    pub wait_seconds: f64,
    pub shape: Option<Shape>,
    /// In operations a second, with the tolerance taken off.
    pub least_rate: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub unused_keys: BTreeSet<String>,
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        check_extent(text)?;
        let documents = YamlLoader::load_from_str(text).map_err(|error| error.to_string())?;
        let mut documents = documents.iter().filter(|document| !document.is_null() && !document.is_badvalue());
        let (Some(Yaml::Hash(top)), None) = (documents.next(), documents.next()) else {
            return Err("it must be one YAML document that begins with \"actions:\"".into());
        };
        let mut plan = Self::default();
        for (key, actions) in top {
            if key.as_str() != Some("actions") {
                return Err(format!("the key {} is not supported at the top; only \"actions\" is", show(key)));
            }
            for (position, action) in actions.as_vec().into_iter().flatten().enumerate() {
                let name = scalar(&action["name"]).unwrap_or_else(|| format!("action {}", position + 1));
                plan.add(&name, action).map_err(|why| format!("{name}: {why}"))?;
            }
        }
        if plan.actions.is_empty() {
            return Err("\"actions\" must be a list with an action in it".into());
        }
        Ok(plan)
    }

    fn add(&mut self, name: &str, yaml: &Yaml) -> Result<(), String> {
        let keys = yaml.as_hash().ok_or("an action must be a mapping of keys to values")?;
        if yaml["module"].is_badvalue() {
            return Err("it names no module; only gst is supported".into());
        }
        only("module", &yaml["module"], "gst")?;
        let mut action = Action { name: name.into(), ..Action::default() };
        let mut count = 1;
        let mut target = 0.0;
        let mut tolerance = 0.05;
        let mut square = None;
        let mut sizes = [None; 3];
        for (key, value) in keys {
            let word = key.as_str().unwrap_or_default();
            let number = |least: f64, most: f64| {
                let number =
                    scalar(value).and_then(|text| text.parse().ok()).filter(|number| (least..=most).contains(number));
                number.ok_or_else(|| format!("{word} must be a number from {least} to {most}, not {}", show(value)))
            };
            let seconds = || number(0.0, MAX_SECONDS * 1e3).map(|milliseconds| milliseconds / 1e3);
            let size = || number(1.0, MAX_SIZE.into()).map(|size| Some((size as u32).next_multiple_of(TILE)));
            match word {
                "name" | "module" => {}
                // RVS's ids are not ours. Whoever starts the run chooses the devices.
                "device" | "device_index" => only(word, value, "all")?,
                "ops_type" => only(word, value, "sgemm")?,
                "data_type" => only(word, value, "fp32_r")?,
                "count" => count = number(1.0, MAX_RUNS.into())? as usize,
                "duration" => action.seconds = Some(seconds()?).filter(|&seconds| seconds > 0.0),
                "ramp_interval" => action.ramp_seconds = Some(seconds()?),
                "wait" => action.wait_seconds = seconds()?,
                "target_stress" => target = number(0.0, 1e9)? * 1e9,
                "tolerance" => tolerance = number(0.0, 1.0)?,
                "matrix_size" => square = size()?,
                "matrix_size_a" => sizes[0] = size()?,
                "matrix_size_b" => sizes[1] = size()?,
                "matrix_size_c" => sizes[2] = size()?,
                _ if UNUSED_KEYS.split(' ').any(|unused| unused == word) => {
                    self.unused_keys.insert(word.into());
                }
                _ => return Err(format!("the key {} is not supported", show(key))),
            }
        }
        action.shape = match sizes.map(|size| size.or(square)) {
            [Some(m), Some(n), Some(k)] => Some(Shape { m, n, k }),
            [None, None, None] => None,
            _ => return Err("give all of matrix_size_a, matrix_size_b and matrix_size_c, or none".into()),
        };
        action.least_rate = target * (1.0 - tolerance);
        self.actions.extend(std::iter::repeat_n(action, count));
        if self.actions.len() > MAX_RUNS as usize {
            Err(format!("there may be {MAX_RUNS} runs in all"))
        } else {
            Ok(())
        }
    }
}

/// Refuses YAML that is too deep or too large, since the loader recurses without limit and copies what an alias names.
fn check_extent(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    let mut values = 0;
    let mut open = Vec::new();
    let mut sizes = BTreeMap::new();
    while open.len() <= MAX_DEPTH && values <= MAX_VALUES {
        match parser.next_token().map_err(|error| error.to_string())?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => open.push((anchor, values)),
            Event::SequenceEnd | Event::MappingEnd => {
                if let Some((anchor, values_before)) = open.pop() {
                    sizes.insert(anchor, values - values_before);
                }
            }
            Event::Alias(anchor) => values += sizes.get(&anchor).unwrap_or(&0),
            _ => {}
        }
        values += 1;
    }
    Err(format!("it may nest {MAX_DEPTH} deep, and have {MAX_VALUES} values once its aliases are filled in"))
}

fn only(key: &str, value: &Yaml, supported: &str) -> Result<(), String> {
    match scalar(value) {
        Some(text) if text.eq_ignore_ascii_case(supported) => Ok(()),
        _ => Err(format!("{key} {} is not supported; only {supported} is", show(value))),
    }
}

fn scalar(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.trim().into()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn show(value: &Yaml) -> String {
    scalar(value).map_or("(not a plain value)".into(), |text| format!("\"{text}\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GST: &str = "actions:\n- name: burn\n  module: gst\n  device: all\n  parallel: true\n  count: 2\n  duration: 1500\n  \
                       target_stress: 1000\n  tolerance: 0.5\n  matrix_size: 1000\n  matrix_size_c: 256\n  ops_type: sgemm\n";

    #[test]
    fn an_action_is_read_in_base_units_however_the_file_was_saved() {
        let plan = Plan::parse(GST).unwrap();
        let seconds = Some(1.5);
        let shape = Some(Shape { m: 1024, n: 1024, k: 256 });
        let action = Action { name: "burn".into(), seconds, shape, least_rate: 5e11, ..Action::default() };
        assert_eq!(plan, Plan { actions: vec![action; 2], unused_keys: ["parallel".into()].into() });
        assert_eq!(
            Plan::parse(&format!("\u{feff}---\n{GST}").replace('\n', "\r\n").replace("1500", "'1500'")),
            Ok(plan)
        );
    }

    #[test]
    fn what_is_not_supported_is_named() {
        for (from, to, expected) in [
            ("gst", "iet", "burn: module \"iet\" is not supported"),
            ("sgemm", "dgemm", "ops_type \"dgemm\" is not supported"),
            ("all", "3254", "device \"3254\" is not supported"),
            ("tolerance", "tolerence", "the key \"tolerence\" is not supported"),
            ("1500", "10s", "duration must be a number from 0 to 1500000, not \"10s\""),
            ("1500", "[1", "line"),
            ("  matrix_size: 1000\n", "", "give all of"),
            ("actions", "action", "the key \"action\""),
        ] {
            let error = Plan::parse(&GST.replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
