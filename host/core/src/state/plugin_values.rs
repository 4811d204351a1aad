//! Each plugin's own saved keys and values, within a quota.

use super::{SavedState, unix_seconds};
use anyhow::ensure;
use rusqlite::OptionalExtension;

const MAX_KEYS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;
/// Long enough that removing a plugin by mistake, or to replace it, loses nothing.
const ORPHAN_SECONDS: u64 = 30 * 24 * 3600;

impl SavedState {
    pub fn plugin_value(&self, plugin: &str, key: &str) -> anyhow::Result<Option<String>> {
        let database = self.database.lock();
        let mut select = database.prepare_cached("SELECT value FROM plugin_values WHERE plugin = ?1 AND key = ?2")?;
        Ok(select.query_row([plugin, key], |row| row.get(0)).optional()?)
    }

    /// Saves a value, or with `None` removes it.
    pub fn set_plugin_value(&self, plugin: &str, key: &str, value: Option<&str>) -> anyhow::Result<()> {
        let database = self.database.lock();
        let Some(value) = value else {
            database.execute("DELETE FROM plugin_values WHERE plugin = ?1 AND key = ?2", [plugin, key])?;
            return Ok(());
        };
        let others = "SELECT count(*), coalesce(sum(octet_length(key) + octet_length(value)), 0)
                      FROM plugin_values WHERE plugin = ?1 AND key != ?2";
        let (keys, bytes): (usize, usize) =
            database.prepare_cached(others)?.query_row([plugin, key], |row| row.try_into())?;
        ensure!(keys < MAX_KEYS, "a plugin may save {MAX_KEYS} keys");
        ensure!(bytes + key.len() + value.len() <= MAX_BYTES, "a plugin may save {MAX_BYTES} bytes");
        database
            .prepare_cached("REPLACE INTO plugin_values VALUES (?1, ?2, ?3, NULL)")?
            .execute([plugin, key, value])?;
        Ok(())
    }

    /// Notes which plugins exist, and forgets the values of those that have been gone for 30 days.
    pub fn keep_plugin_values(&self, installed: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        let database = self.database.lock();
        let mut list = database.prepare("SELECT DISTINCT plugin, orphaned_at IS NULL FROM plugin_values")?;
        let owners: Vec<(String, bool)> = list.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        for (plugin, was_installed) in owners.iter().filter(|(plugin, was)| installed(plugin) != *was) {
            let orphaned_at = was_installed.then(unix_seconds);
            database.execute("UPDATE plugin_values SET orphaned_at = ?2 WHERE plugin = ?1", (plugin, orphaned_at))?;
        }
        database.execute(
            "DELETE FROM plugin_values WHERE orphaned_at < ?1",
            [unix_seconds().saturating_sub(ORPHAN_SECONDS)],
        )?;
        Ok(())
    }
}
