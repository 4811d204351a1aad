//! Fields defined by formulas in the sidecar: `watts_per_percent = "power / (100 * utilization)"`.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, Result, export};
use exmex::{Express, FlatEx};
use std::collections::BTreeMap;

const MAX_FORMULA_BYTES: usize = 1000;

#[derive(Default, serde::Deserialize)]
#[serde(from = "BTreeMap<String, Definition>")]
struct Formula {
    definitions: BTreeMap<String, Definition>,
    /// Each comes after those that it uses.
    steps: Vec<Step>,
}

#[derive(serde::Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a formula in quotes, or a table with formula, unit and help")]
enum Definition {
    Plain(String),
    Described {
        formula: String,
        #[serde(default)]
        unit: String,
        help: Option<String>,
    },
}

struct Step {
    expression: FlatEx<f64>,
    operands: Vec<Operand>,
}

enum Operand {
    Input(usize),
    Step(usize),
}

impl From<BTreeMap<String, Definition>> for Formula {
    fn from(definitions: BTreeMap<String, Definition>) -> Self {
        Self { definitions, steps: Vec::new() }
    }
}

impl Derivation for Formula {
    fn describe(&mut self) -> Result<Description> {
        let mut pending =
            self.definitions.iter().map(|(name, definition)| parse(name, definition)).collect::<Result<Vec<_>>>()?;
        if pending.is_empty() {
            return Err(
                "[config] is empty; add a line such as: watts_per_percent = \"power / (100 * utilization)\"".into()
            );
        }
        let mut inputs = Vec::<String>::new();
        let mut outputs = Vec::<Field>::new();
        while !pending.is_empty() {
            let is_known =
                |name: &String| !self.definitions.contains_key(name) || outputs.iter().any(|field| field.name == *name);
            let Some(ready) = pending.iter().position(|(_, expression)| expression.var_names().iter().all(is_known))
            else {
                let names: Vec<_> = pending.iter().map(|(field, _)| field.name.as_str()).collect();
                return Err(format!("[config]: there is a cycle among {}", names.join(", ")).into());
            };
            let (field, expression) = pending.remove(ready);
            let mut operands = Vec::new();
            for name in expression.var_names() {
                if let Some(step) = outputs.iter().position(|field| field.name == *name) {
                    operands.push(Operand::Step(step));
                } else if let Some(input) = inputs.iter().position(|input| input == name) {
                    operands.push(Operand::Input(input));
                } else {
                    operands.push(Operand::Input(inputs.len()));
                    inputs.push(name.clone());
                }
            }
            self.steps.push(Step { expression, operands });
            outputs.push(field);
        }
        Ok(Description { inputs, ..Description::new("Fields defined by formulas in the sidecar", &[], outputs) })
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        let mut results: Vec<Option<f64>> = Vec::with_capacity(self.steps.len());
        for Step { expression, operands } in &self.steps {
            let values = operands.iter().map(|operand| match *operand {
                Operand::Input(input) => row.value(input),
                Operand::Step(step) => results[step],
            });
            let result = values.collect::<Option<Vec<_>>>().map(|values| expression.eval(&values)).transpose()?;
            results.push(result.filter(|number| number.is_finite()));
        }
        Ok(results)
    }
}

fn parse(name: &str, definition: &Definition) -> Result<(Field, FlatEx<f64>)> {
    let (text, unit, help) = match definition {
        Definition::Plain(formula) => (formula, "", None),
        Definition::Described { formula, unit, help } => (formula, unit.as_str(), help.as_ref()),
    };
    if text.len() > MAX_FORMULA_BYTES {
        return Err(format!("[config] {name}: a formula has up to {MAX_FORMULA_BYTES} bytes").into());
    }
    let expression = exmex::parse(&braced(text)).map_err(|error| format!("[config] {name}: {error}"))?;
    Ok((Field::gauge(name, unit, help.unwrap_or(text)), expression))
}

/// Puts field names in braces. Without them the parser reads `min_power` as `min` and `_power`.
fn braced(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut rest = text.as_str();
    let mut result = String::new();
    while let Some(first) = rest.chars().next() {
        let (piece, after) = rest.split_at(rest.find(|letter| is_word(letter) != is_word(first)).unwrap_or(rest.len()));
        let is_function = after.trim_start().starts_with('(');
        if first.is_ascii_lowercase() && !is_function {
            result += &format!("{{{piece}}}");
        } else {
            result += piece;
        }
        rest = after;
    }
    result
}

export!(derivation: Formula);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Frame;

    fn formulas(lines: &[(&str, &str)]) -> Formula {
        lines
            .iter()
            .map(|&(name, text)| (name.into(), Definition::Plain(text.into())))
            .collect::<BTreeMap<_, _>>()
            .into()
    }

    #[test]
    fn formulas_build_on_each_other_and_never_make_a_value_up() {
        let mut formula = formulas(&[("a", "2 * b"), ("b", "power / (100 * utilization)"), ("c", "max(power, 5)")]);
        let description = formula.describe().unwrap();
        assert_eq!(description.inputs, ["power", "utilization"]);
        assert_eq!(description.outputs.iter().map(|field| &*field.name).collect::<Vec<_>>(), ["b", "a", "c"]);
        let mut derive = |inputs: [Option<f64>; 2]| formula.derive(Frame::of(0, &inputs).row(0)).unwrap();
        assert_eq!(derive([Some(200.0), Some(0.5)]), [Some(4.0), Some(8.0), Some(200.0)]);
        assert_eq!(derive([Some(200.0), Some(0.0)]), [None, None, Some(200.0)]);
        assert_eq!(derive([None, Some(0.5)]), [None, None, None]);
    }

    #[test]
    fn arithmetic_reads_as_it_is_written() {
        for (text, expected) in [
            ("x - 2 + 3", 11.0),
            ("x / 2 * 5", 25.0),
            ("x - 2 - 3", 5.0),
            ("x / 2 / 5", 1.0),
            ("1 + x ^ 2 * 2", 201.0),
            ("x - x + x", 10.0),
            ("2 * x / 4 * 3", 15.0),
            ("max (x,\r\n\t2.5) + abs(-x)", 20.0),
        ] {
            let mut formula = formulas(&[("y", text)]);
            formula.describe().unwrap();
            assert_eq!(formula.derive(Frame::of(0, &[Some(10.0)]).row(0)).unwrap(), [Some(expected)], "{text}");
        }
    }

    #[test]
    fn names_that_begin_like_functions_are_fields() {
        for name in
            ["energy", "ecc_errors_corrected", "min_power", "max_clock", "log_lines", "exp2_count", "cost", "single"]
        {
            assert_eq!(formulas(&[("y", &format!("{name} + 1"))]).describe().unwrap().inputs, [name]);
        }
    }

    #[test]
    fn mistakes_are_refused_by_name() {
        let error = |lines: &[(&str, &str)]| formulas(lines).describe().unwrap_err().to_string();
        assert!(error(&[("a", "b + 1"), ("b", "a + 1"), ("c", "power")]).ends_with("cycle among a, b"));
        assert!(error(&[("a", "power +")]).starts_with("[config] a: "));
        assert!(error(&[("a", &"(".repeat(5000))]).contains("up to 1000 bytes"));
    }
}
