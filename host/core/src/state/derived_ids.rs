//! The numbers by which RDC clients know derived fields.

use super::{SavedState, StateTable, Urgency};

const FIRST_ID: u32 = 10_000;

impl SavedState {
    pub(super) fn load_derived_ids(&self) -> anyhow::Result<()> {
        *self.derived_ids.lock() = self.load::<(String, u32)>(StateTable::DerivedIds)?.into_iter().collect();
        Ok(())
    }

    /// The id that this field name has always had, or the next free one.
    pub fn derived_id(&self, name: &str) -> u32 {
        let mut ids = self.derived_ids.lock();
        if let Some(&id) = ids.get(name) {
            return id;
        }
        let id = ids.values().max().map_or(FIRST_ID, |last| last + 1);
        ids.insert(name.into(), id);
        self.write(Urgency::Now, |changes| changes.put(StateTable::DerivedIds, &name, &(name, id)));
        id
    }
}
