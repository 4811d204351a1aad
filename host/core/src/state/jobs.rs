//! The rows that hold jobs, running and finished.

use super::SavedState;
use rusqlite::OptionalExtension;

pub(crate) struct SavedJob<'a> {
    pub id: &'a str,
    pub owner: Option<u32>,
    pub running: bool,
    pub heading: String,
    pub record: String,
}

impl SavedState {
    /// Saves all of them or none.
    pub(crate) fn save_jobs<'a>(&self, jobs: impl Iterator<Item = anyhow::Result<SavedJob<'a>>>) -> anyhow::Result<()> {
        let mut database = self.database.lock();
        let transaction = database.transaction()?;
        for job in jobs {
            let SavedJob { id, owner, running, heading, record } = job?;
            let replace = "REPLACE INTO jobs (id, owner, running, heading, record) VALUES (?1, ?2, ?3, ?4, ?5)";
            transaction.prepare_cached(replace)?.execute((id, owner, running, heading, record))?;
        }
        Ok(transaction.commit()?)
    }

    pub(crate) fn running_jobs(&self) -> anyhow::Result<Vec<String>> {
        self.texts("SELECT record FROM jobs WHERE running")
    }

    pub(crate) fn finished_job_headings(&self) -> anyhow::Result<Vec<String>> {
        self.texts("SELECT heading FROM jobs WHERE NOT running")
    }

    pub(crate) fn last_job_sequence(&self) -> anyhow::Result<u64> {
        Ok(self.database.lock().query_row("SELECT coalesce(max(sequence), 0) FROM jobs", [], |row| row.get(0))?)
    }

    pub(crate) fn jobs_finished_after(&self, sequence: u64, most: usize) -> anyhow::Result<Vec<(u64, String)>> {
        let database = self.database.lock();
        let select = "SELECT sequence, record FROM jobs WHERE sequence > ?1 AND NOT running ORDER BY sequence LIMIT ?2";
        Ok(database
            .prepare_cached(select)?
            .query_map((sequence, most), |row| row.try_into())?
            .collect::<Result<_, _>>()?)
    }

    pub(crate) fn job_record(&self, id: &str) -> anyhow::Result<Option<String>> {
        Ok(self
            .database
            .lock()
            .query_row("SELECT record FROM jobs WHERE id = ?1", [id], |row| row.get(0))
            .optional()?)
    }

    /// `None` if there is no such job.
    pub(crate) fn job_owner(&self, id: &str) -> anyhow::Result<Option<Option<u32>>> {
        Ok(self.database.lock().query_row("SELECT owner FROM jobs WHERE id = ?1", [id], |row| row.get(0)).optional()?)
    }

    pub(crate) fn remove_job(&self, id: &str) -> anyhow::Result<usize> {
        Ok(self.database.lock().execute("DELETE FROM jobs WHERE id = ?1", [id])?)
    }

    /// Removes one user's jobs, or everyone's.
    pub(crate) fn remove_jobs(&self, owner: Option<u32>) -> anyhow::Result<usize> {
        Ok(self.database.lock().execute("DELETE FROM jobs WHERE ?1 IS NULL OR owner = ?1", [owner])?)
    }

    /// Of one user's finished jobs, or of everyone's, keeps those that ended last.
    pub(crate) fn forget_old_jobs(&self, owner: Option<u32>, keep: usize) -> anyhow::Result<usize> {
        let forget = "DELETE FROM jobs WHERE sequence IN (
                          SELECT sequence FROM jobs WHERE NOT running AND (?1 IS NULL OR owner = ?1)
                          ORDER BY sequence DESC LIMIT -1 OFFSET ?2)";
        Ok(self.database.lock().execute(forget, (owner, keep))?)
    }

    fn texts(&self, select: &str) -> anyhow::Result<Vec<String>> {
        Ok(self.database.lock().prepare(select)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
