//! Fields computed from other fields.

use crate::bindings::derivation::exports::accelmon::plugin::derivation::Guest;
pub use crate::bindings::derivation::exports::accelmon::plugin::derivation::{Column, Description, Frame};
use crate::bindings::{Glue, start, with_plugin};
use crate::host::node_fields;
use crate::{About, Field, Result};

pub trait Derivation {
    /// Runs first in every instance. An error keeps the plugin from loading.
    fn describe(&mut self) -> Result<Description>;

    /// Returns a value or `None` for each declared output, for one device.
    fn derive(&mut self, _row: Row) -> Result<Vec<Option<f64>>> {
        Ok(Vec::new())
    }

    /// Returns a value or `None` for each field that `describe` has passed to [`declare_node_field`]. It runs once for
    /// each frame, before the rows.
    fn derive_node(&mut self, _frame: &Frame) -> Result<Vec<Option<f64>>> {
        Ok(Vec::new())
    }
}

/// Call in `describe` for each field that belongs to the node, and to no device.
pub fn declare_node_field(field: &Field) {
    node_fields::declare(field);
}

impl Description {
    pub fn new(summary: &str, inputs: &[&str], outputs: Vec<Field>) -> Self {
        Self { about: About::new(summary), inputs: inputs.iter().map(|&name| name.into()).collect(), outputs }
    }
}

/// One device's inputs. Inputs are numbered in the order that they were declared.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    frame: &'a Frame,
    position: usize,
}

impl<'a> Row<'a> {
    pub fn device(self) -> u32 {
        self.frame.devices[self.position]
    }

    pub fn value(self, input: usize) -> Option<f64> {
        Some(self.frame.inputs[input].values[self.position]).filter(|value| !value.is_nan())
    }

    /// When the input was read, in Unix seconds.
    pub fn time(self, input: usize) -> Option<f64> {
        Some(self.frame.inputs[input].times[self.position]).filter(|time| !time.is_nan())
    }

    /// Every device's inputs, for comparing this one with its peers.
    pub fn frame(self) -> &'a Frame {
        self.frame
    }
}

impl Frame {
    /// A frame with these inputs for one device, for tests.
    pub fn of(device: u32, inputs: &[Option<f64>]) -> Self {
        let column = |value: &Option<f64>| Column {
            times: vec![value.map_or(f64::NAN, |_| 0.0)],
            values: vec![value.unwrap_or(f64::NAN)],
        };
        Self { time: 0.0, devices: vec![device], inputs: inputs.iter().map(column).collect() }
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        Row { frame: self, position }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.devices.len()).map(|position| self.row(position))
    }
}

#[doc(hidden)]
pub struct Exported<G>(G);

impl<G: Glue<Plugin: Derivation>> Guest for Exported<G> {
    fn start(config: String) -> Result<Description, String> {
        start::<G, _>(&config, Derivation::describe, |description| &mut description.about)
    }

    fn derive(frame: Frame) -> Result<Vec<Vec<f64>>, String> {
        let of_node = with_plugin::<G, _>(|plugin| plugin.derive_node(&frame)).map_err(|error| error.to_string())?;
        if !of_node.is_empty() {
            node_fields::set(&Vec::from_iter(of_node.into_iter().map(|value| value.unwrap_or(f64::NAN))));
        }
        let mut columns: Vec<Vec<f64>> = Vec::new();
        for row in frame.rows() {
            let values = with_plugin::<G, _>(|plugin| plugin.derive(row)).map_err(|error| error.to_string())?;
            // Rows of unequal length give columns of unequal length, which the host refuses.
            columns.resize(columns.len().max(values.len()), Vec::new());
            for (column, value) in columns.iter_mut().zip(values) {
                column.push(value.unwrap_or(f64::NAN));
            }
        }
        Ok(columns)
    }
}
