//! `accelmon:plugin/node-fields`.

use crate::bindings::node_fields::{Field, Host};

/// The most inputs of a derivation, and again the most outputs.
pub const MAX_FIELDS: usize = 256;
/// No valid field comes near this, and the host must not hold whatever a guest passes.
const MAX_FIELD_BYTES: usize = 16 << 10;

/// What a derivation has said through this interface.
#[derive(Default)]
pub struct NodeFieldsHost {
    pub declared: Vec<Field>,
    /// It has declared more than the host keeps.
    pub has_overflowed: bool,
    /// Those of the call in progress.
    pub values: Vec<f64>,
}

impl Host for NodeFieldsHost {
    fn declare(&mut self, field: Field) {
        let Field { name, family, labels, unit, help, .. } = &field;
        let label_bytes = labels.iter().map(|(name, value)| size_of::<(String, String)>() + name.len() + value.len());
        let bytes = name.len() + family.len() + unit.len() + help.len() + label_bytes.sum::<usize>();
        if self.declared.len() < MAX_FIELDS && bytes <= MAX_FIELD_BYTES {
            self.declared.push(field);
        } else {
            self.has_overflowed = true;
        }
    }

    fn set(&mut self, values: Vec<f64>) {
        self.values = values;
    }
}
