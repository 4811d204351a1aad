//! Fields defined by formulas in the sidecar: `watts_per_percent = "power / (100 * utilization)"`.

mod aggregate;

use accelmon_sdk::derivation::{Description, Frame, Row, declare_node_field};
use accelmon_sdk::{Derivation, Field, Result, export, smi};
use aggregate::{Aggregate, AggregatedInput};
use exmex::{Express, FlatEx};
use std::collections::BTreeMap;

const MAX_FORMULA_BYTES: usize = 1000;

#[derive(Default, serde::Deserialize)]
#[serde(from = "BTreeMap<String, Definition>")]
struct Formula {
    definitions: BTreeMap<String, Definition>,
    /// Each comes after those that it uses.
    steps: Vec<Step>,
    inputs: Vec<String>,
    aggregates: Vec<AggregatedInput>,
    /// Their values in the present frame.
    aggregated: Vec<Option<f64>>,
    /// The devices that have been seen, and those of them that are no partitions.
    device_count: usize,
    whole_devices: Vec<u32>,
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
    /// It uses aggregates and nothing of a single device, so its field is the node's.
    is_of_node: bool,
}

enum Operand {
    Input(usize),
    Step(usize),
    Aggregate(usize),
}

impl From<BTreeMap<String, Definition>> for Formula {
    fn from(definitions: BTreeMap<String, Definition>) -> Self {
        Self { definitions, ..Self::default() }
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
            let names = expression.var_names().iter();
            let operands = names.map(|name| self.operand(name, &outputs)).collect::<Result<Vec<_>>>()?;
            let is_of_node = |operand: &Operand| match *operand {
                Operand::Input(_) => false,
                Operand::Step(step) => self.steps[step].is_of_node,
                Operand::Aggregate(_) => true,
            };
            let is_of_node = !operands.is_empty() && operands.iter().all(is_of_node);
            self.steps.push(Step { expression, operands, is_of_node });
            outputs.push(field);
        }
        let mut of_devices = Vec::new();
        for (field, step) in outputs.into_iter().zip(&self.steps) {
            if step.is_of_node { declare_node_field(&field) } else { of_devices.push(field) }
        }
        let description = Description::new("Fields defined by formulas in the sidecar", &[], of_devices);
        Ok(Description { inputs: self.inputs.clone(), ..description })
    }

    fn derive_node(&mut self, frame: &Frame) -> Result<Vec<Option<f64>>> {
        if self.aggregates.is_empty() {
            return Ok(Vec::new());
        }
        // Devices are only ever added, so their number shows whether they have changed.
        if self.device_count != frame.devices.len() {
            self.device_count = frame.devices.len();
            let whole = smi::devices().into_iter().filter(|device| device.parent.is_none());
            self.whole_devices = whole.map(|device| device.index).collect();
        }
        let value_of = |used: &mut AggregatedInput| used.value(frame, &self.inputs[used.input], &self.whole_devices);
        self.aggregated = self.aggregates.iter_mut().map(value_of).collect();
        self.evaluate(None)
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        self.evaluate(Some(row))
    }
}

impl Formula {
    /// `name` is a field, an earlier formula, or an aggregate as [`braced`] writes it.
    fn operand(&mut self, name: &str, earlier: &[Field]) -> Result<Operand> {
        if let Some(step) = earlier.iter().position(|field| field.name == name) {
            return Ok(Operand::Step(step));
        }
        let Some((word, field)) = name.split_once(':') else { return Ok(Operand::Input(self.input(name))) };
        let aggregate = Aggregate::named(word).filter(|_| !self.definitions.contains_key(field));
        let aggregate = aggregate
            .ok_or_else(|| format!("[config]: {word}({field}) needs a field, and not a formula of this sidecar"))?;
        let input = self.input(field);
        self.aggregates.push(AggregatedInput::new(aggregate, input));
        Ok(Operand::Aggregate(self.aggregates.len() - 1))
    }

    fn input(&mut self, field: &str) -> usize {
        self.inputs.iter().position(|input| input == field).unwrap_or_else(|| {
            self.inputs.push(field.into());
            self.inputs.len() - 1
        })
    }

    /// The values of one device's fields, or without a row those of the node's.
    fn evaluate(&self, row: Option<Row>) -> Result<Vec<Option<f64>>> {
        let mut results: Vec<Option<f64>> = Vec::with_capacity(self.steps.len());
        for Step { expression, operands, .. } in &self.steps {
            let values = operands.iter().map(|operand| match *operand {
                Operand::Input(input) => row?.value(input),
                Operand::Step(step) => results[step],
                Operand::Aggregate(aggregate) => self.aggregated[aggregate],
            });
            let result = values.collect::<Option<Vec<_>>>().map(|values| expression.eval(&values)).transpose()?;
            results.push(result.filter(|number| number.is_finite()));
        }
        let wanted = results.into_iter().zip(&self.steps).filter(|(_, step)| step.is_of_node == row.is_none());
        Ok(wanted.map(|(result, _)| result).collect())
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
    let expression = braced(text).and_then(|text| exmex::parse(&text).map_err(|error| error.to_string()));
    let expression = expression.map_err(|error| format!("[config] {name}: {error}"))?;
    Ok((Field::gauge(name, unit, help.unwrap_or(text)), expression))
}

/// Puts field names in braces. Without them the parser reads `min_power` as `min` and `_power`.
///
/// An aggregate becomes one name too, such as `{sum:power}`.
fn braced(text: &str) -> Result<String, String> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut rest = text.as_str();
    let mut result = String::new();
    while let Some(first) = rest.chars().next() {
        let (piece, after) = rest.split_at(rest.find(|letter| is_word(letter) != is_word(first)).unwrap_or(rest.len()));
        let is_function = after.trim_start().starts_with('(');
        if is_function && Aggregate::named(piece).is_some() {
            let (field, after_call) = after.trim_start()[1..].split_once(')').unwrap_or_default();
            if field.trim().is_empty() || !field.trim().chars().all(is_word) {
                return Err(format!("{piece} takes the name of one field"));
            }
            result += &format!("{{{piece}:{}}}", field.trim());
            rest = after_call;
            continue;
        }
        if first.is_ascii_lowercase() && !is_function {
            result += &format!("{{{piece}}}");
        } else {
            result += piece;
        }
        rest = after;
    }
    Ok(result)
}

export!(derivation: Formula);

#[cfg(test)]
mod tests;
