//! The numbers by which RDC clients know derived fields.

use super::SavedState;
use anyhow::Context;

const FIRST_ID: u32 = 10_000;

impl SavedState {
    /// The id that this field name has always had, or the next free one.
    pub fn derived_id(&self, name: &str) -> anyhow::Result<u32> {
        let database = self.database.lock();
        let assign = "INSERT OR IGNORE INTO derived_ids SELECT ?1, coalesce(max(id) + 1, ?2) FROM derived_ids";
        let find = || database.query_row("SELECT id FROM derived_ids WHERE name = ?1", [name], |row| row.get(0));
        let id = find().or_else(|_| database.execute(assign, (name, FIRST_ID)).and_then(|_| find()));
        id.with_context(|| format!("cannot save the id of field {name}"))
    }
}
