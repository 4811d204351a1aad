//! The SQLite file: opening it, migrating it, and its reads and writes.

use super::commit_count::CommitCount;
use super::reserve::{DiskReserve, INCIDENT_BYTES};
use super::{Changes, StateTable};
use crate::files::sync_folder;
use anyhow::{Context, ensure};
use rusqlite::{Connection, ErrorCode, ffi};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// Step `n` takes the schema from version `n` to `n + 1`. A released step never changes.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// Every record is a row of the one SQL table `shelves`, whose column `shelf` holds the name of its [`StateTable`].
pub(super) struct Database {
    connection: Connection,
    /// `None` for a database in memory.
    file: Option<DatabaseFile>,
    commits: u64,
}

struct DatabaseFile {
    path: PathBuf,
    inode: u64,
    reserve: DiskReserve,
    commit_count: CommitCount,
}

impl Database {
    /// Opens or creates the file. The second value describes a loss: the file was damaged, lacks its latest commits, or
    /// is missing from a folder that `has_been_used`.
    pub fn open(folder: &Path, has_been_used: bool) -> anyhow::Result<(Self, Option<String>)> {
        let path = folder.join("state.db");
        let shown = path.display();
        let reserve = DiskReserve::in_folder(folder);
        let mut loss = None;
        let (connection, version) = loop {
            match connect(&path) {
                Err(error) if is_damage(&error) && loss.is_none() => {
                    let aside = set_aside(&path)?;
                    tracing::error!("{shown} is damaged ({error}); it is kept as {aside}, and a new one begun");
                    loss = Some("the state file was damaged".to_owned());
                }
                Err(error) if is_disk_full(&error) => {
                    let has_made_room = reserve.release_some(0);
                    if !has_made_room {
                        return Err(error.context(format!("cannot open {shown}")));
                    }
                }
                outcome => break outcome.with_context(|| format!("cannot open {shown}"))?,
            }
        };
        if version == 0 {
            // The file is new and its folder may be, so sync the folder and its parent against a power cut.
            for changed in folder.canonicalize()?.ancestors().take(2) {
                sync_folder(changed).ok();
            }
            if has_been_used && loss.is_none() {
                tracing::error!("{shown} was missing or empty, and a new one is begun");
                loss = Some("the state file was missing or empty".to_owned());
            }
        }
        let mut database = Self { connection, file: None, commits: 0 };
        let saved_count = database.read(StateTable::Commits, None)?.into_values().next();
        database.commits = saved_count.and_then(|count| count.parse().ok()).unwrap_or(0);
        let commit_count = CommitCount::in_folder(folder);
        if commit_count.get() > database.commits && loss.is_none() {
            tracing::error!("{shown} lacks its latest changes, as when its log has been removed or damaged");
            loss = Some("the state file lacked its latest changes".to_owned());
        }
        database.file = Some(DatabaseFile { inode: path.metadata()?.ino(), path, reserve, commit_count });
        Ok((database, loss))
    }

    pub fn in_memory() -> anyhow::Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        migrate(&mut connection)?;
        Ok(Self { connection, file: None, commits: 0 })
    }

    /// A table's records by key, or just the one with this key.
    pub fn read(&self, table: StateTable, key: Option<&str>) -> anyhow::Result<BTreeMap<String, String>> {
        let select = "SELECT key, record FROM shelves WHERE shelf = ?1 AND key BETWEEN ?2 AND ?3";
        let last_key = char::MAX.to_string();
        let bounds = (<&str>::from(table), key.unwrap_or(""), key.unwrap_or(&last_key));
        let mut statement = self.connection.prepare_cached(select)?;
        Ok(statement.query_map(bounds, |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Makes all of the changes, and returns once they are on disk. Only urgent ones may use the reserve.
    ///
    /// If the disk is full this fails, but still tries to commit the changes to incidents by themselves.
    pub fn write(&mut self, changes: &Changes, is_urgent: bool) -> anyhow::Result<()> {
        let is_incident =
            |table| matches!(table, StateTable::Incidents | StateTable::LastIncidentId | StateTable::Acknowledgements);
        let has_incident = changes.iter().any(|(table, ..)| is_incident(table));
        let kept_bytes = if is_urgent { INCIDENT_BYTES } else { u64::MAX };
        let outcome = self.commit_using_reserve(changes, |_| true, kept_bytes);
        if has_incident && outcome.as_ref().is_err_and(is_disk_full) {
            self.commit_using_reserve(changes, is_incident, 0).ok();
        } else if has_incident {
            // SQLite silently ignores a damaged write-ahead log, so copy the incident into the main file at once.
            self.checkpoint().ok();
        }
        outcome?;
        self.file.as_ref().map_or(Ok(()), DatabaseFile::check_not_replaced)
    }

    /// Commits the changes that `is_included` selects. On a full disk, this frees the reserve step by step until the commit
    /// succeeds or only `kept_bytes` are left.
    fn commit_using_reserve(
        &mut self,
        changes: &Changes,
        is_included: fn(StateTable) -> bool,
        kept_bytes: u64,
    ) -> anyhow::Result<()> {
        let mut outcome = self.commit(changes, is_included);
        let mut has_made_room = true;
        while has_made_room && outcome.as_ref().is_err_and(is_disk_full) {
            // After a checkpoint the log is written from its start again, in blocks that it already has.
            self.checkpoint().ok();
            outcome = self.commit(changes, is_included);
            has_made_room =
                outcome.is_err() && self.file.as_ref().is_some_and(|file| file.reserve.release_some(kept_bytes));
        }
        outcome
    }

    /// Fails if the disk is full, or the file is no longer in its place.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.check_not_replaced()?;
        let is_full = file.reserve.is_disk_full();
        file.reserve.refill();
        ensure!(!is_full, "the state's disk is full");
        Ok(())
    }

    /// Moves all that the log holds into the file itself.
    pub fn checkpoint(&self) -> anyhow::Result<()> {
        Ok(self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
    }

    fn commit(&mut self, changes: &Changes, is_included: fn(StateTable) -> bool) -> anyhow::Result<()> {
        let transaction = self.connection.transaction()?;
        let mut replace = transaction.prepare_cached("REPLACE INTO shelves VALUES (?1, ?2, ?3)")?;
        let mut delete = transaction.prepare_cached("DELETE FROM shelves WHERE shelf = ?1 AND key = ?2")?;
        for (table, key, record) in changes.iter().filter(|&(table, ..)| is_included(table)) {
            match record {
                Some(record) => replace.execute((<&str>::from(table), key, record))?,
                None => delete.execute((<&str>::from(table), key))?,
            };
        }
        replace.execute((<&str>::from(StateTable::Commits), "", (self.commits + 1).to_string()))?;
        drop(replace);
        drop(delete);
        transaction.commit()?;
        self.commits += 1;
        if let Some(file) = &self.file {
            file.commit_count.set(self.commits);
        }
        Ok(())
    }
}

impl DatabaseFile {
    fn check_not_replaced(&self) -> anyhow::Result<()> {
        let is_in_place = self.path.metadata().is_ok_and(|metadata| metadata.ino() == self.inode);
        ensure!(is_in_place, "the state file has been removed or replaced, so nothing will outlast a restart");
        Ok(())
    }
}

/// Opens, checks and migrates the file. The second value is the schema version that it had before.
fn connect(path: &Path) -> anyhow::Result<(Connection, usize)> {
    let mut connection = Connection::open(path)?;
    // Damage past the first page would otherwise show only when that part is read, and at every start.
    let check_result: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if check_result != "ok" {
        let damage = ffi::Error::new(ffi::SQLITE_CORRUPT);
        return Err(rusqlite::Error::SqliteFailure(damage, check_result.lines().last().map(String::from)).into());
    }
    let version = migrate(&mut connection)?;
    // Every commit is synced, since a fault of a GPU is often followed by a panic or a power cycle.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;")?;
    Ok((connection, version))
}

fn migrate(connection: &mut Connection) -> anyhow::Result<usize> {
    let version: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len();
    ensure!(
        version <= known,
        "it has schema version {version}, and this accelmon reads up to {known}; upgrade accelmon"
    );
    if version < known {
        let transaction = connection.transaction()?;
        MIGRATIONS[version..].iter().try_for_each(|sql| transaction.execute_batch(sql))?;
        transaction.pragma_update(None, "user_version", known)?;
        transaction.commit()?;
    }
    Ok(version)
}

fn error_code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code)
}

fn is_damage(error: &anyhow::Error) -> bool {
    matches!(error_code(error), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

/// An I/O error counts too, since SQLite reports one when the disk has no room for the index of its log.
fn is_disk_full(error: &anyhow::Error) -> bool {
    matches!(error_code(error), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

/// Renames a damaged file and its logs, and returns the new name.
fn set_aside(path: &Path) -> anyhow::Result<String> {
    let aside = format!("{}.damaged-{}", path.display(), UNIX_EPOCH.elapsed()?.as_millis());
    fs::rename(path, &aside).with_context(|| format!("cannot set {} aside", path.display()))?;
    for suffix in ["-wal", "-shm"] {
        fs::rename(format!("{}{suffix}", path.display()), format!("{aside}{suffix}")).ok();
    }
    Ok(aside)
}
