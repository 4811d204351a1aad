//! What must survive a restart or a power cut, in one SQLite file.
//!
//! Memory holds the truth. A change is handed to one writer thread, so nobody waits for the disk unless they ask to.

mod changes;
mod commit_count;
mod database;
mod derived_ids;
mod plugin_values;
mod reserve;
mod sink_cursors;
mod writer;

pub use changes::{Changes, StateTable};
pub use sink_cursors::SinkCursor;
pub use writer::{Urgency, WriteId};

use crate::files::prepare_private_folder;
use anyhow::{Context, bail};
use database::Database;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use writer::StateWriter;

/// The name of the health check that reports problems with the state file.
pub const STATE_CHECK: &str = "state-file";

pub struct SavedState {
    writer: Arc<StateWriter>,
    /// Describes the first saved data that was found missing or unreadable since the start.
    loss: Mutex<Option<String>>,
    plugin_values: Mutex<plugin_values::PluginValues>,
    derived_ids: Mutex<BTreeMap<String, u32>>,
    sink_cursors: Mutex<sink_cursors::SinkCursors>,
    _lock: Option<File>,
}

impl SavedState {
    /// Opens the state in `folder`, and keeps any other process from doing so.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        prepare_private_folder(folder)?;
        let mut lock = lock_folder(folder)?;
        let has_been_used = lock.metadata()?.len() > 0;
        let (database, loss) = Database::open(folder, has_been_used)?;
        // The process id only marks the folder as used, and tells a second daemon who holds it. So we start even if
        // the disk is too full to write it.
        lock.write_all(format!("{:<10}", std::process::id()).as_bytes()).ok();
        Self::new(database, loss, Some(lock))
    }

    /// State that ends with the process.
    pub fn in_memory() -> anyhow::Result<Self> {
        Self::new(Database::in_memory()?, None, None)
    }

    fn new(database: Database, loss: Option<String>, lock: Option<File>) -> anyhow::Result<Self> {
        let state = Self {
            writer: StateWriter::start(database)?,
            loss: Mutex::new(loss),
            plugin_values: Mutex::default(),
            derived_ids: Mutex::default(),
            sink_cursors: Mutex::default(),
            _lock: lock,
        };
        state.load_plugin_values()?;
        state.load_derived_ids()?;
        state.load_sink_cursors()?;
        Ok(state)
    }

    /// Every record of a table, in no particular order. It waits for the disk.
    ///
    /// A record that cannot be read is set aside and reported as a loss, so that it costs only itself.
    pub fn load<T: DeserializeOwned>(&self, table: StateTable) -> anyhow::Result<Vec<T>> {
        let texts = self.writer.read(table, None).with_context(|| format!("cannot read the saved {table}"))?;
        let mut records = Vec::new();
        for (key, text) in texts {
            match serde_json::from_str(&text) {
                Ok(record) => records.push(record),
                Err(error) => {
                    tracing::error!("a record of the saved {table} cannot be read, and is set aside: {error}");
                    self.record_loss(format!("some of the saved {table} could not be read"));
                    self.write(Urgency::Now, |changes| changes.set_aside(table, key, text));
                }
            }
        }
        Ok(records)
    }

    fn record_loss(&self, description: String) {
        let mut loss = self.loss.lock();
        if loss.is_none() {
            *loss = Some(description);
        }
    }

    /// One record, by its key. It waits for the disk.
    pub fn get<T: DeserializeOwned>(&self, table: StateTable, key: &impl Serialize) -> anyhow::Result<Option<T>> {
        let text = self.writer.read(table, Some(&changes::to_json(key)))?.into_values().next();
        text.map(|text| serde_json::from_str(&text)).transpose().context("its saved record is damaged")
    }

    /// Queues changes, which are committed in one transaction after all earlier ones. It never waits.
    pub fn write(&self, urgency: Urgency, change: impl FnOnce(&mut Changes)) -> WriteId {
        let mut changes = Changes::default();
        change(&mut changes);
        self.writer.submit(changes, urgency)
    }

    /// Waits a few seconds for a write to reach the disk. Even if this fails, the writer keeps retrying.
    pub fn wait(&self, write_id: WriteId) -> anyhow::Result<()> {
        self.writer.wait(write_id)
    }

    /// Asks the writer to check that the disk works and has room, unless it has just done so.
    ///
    /// Waiting for the result also waits for every urgent write so far.
    pub fn check_disk(&self) -> WriteId {
        self.writer.check_disk()
    }

    /// Whether a write is still under way, on a disk that is not known to be slow.
    pub fn is_about_to_finish(&self, write_id: WriteId) -> bool {
        self.writer.is_about_to_finish(write_id)
    }

    /// Why new records may not be saved, if there is a reason.
    pub fn problem(&self) -> Option<String> {
        self.writer.problem()
    }

    /// What has been found to be lost or unreadable, if anything has.
    pub fn loss(&self) -> Option<String> {
        self.loss.lock().clone()
    }

    /// Before a stop: waits a few seconds for everything to be on disk.
    pub fn close(&self) {
        if let Err(error) = self.writer.close() {
            tracing::error!("not everything has been saved: {error:#}");
        }
    }
}

impl Drop for SavedState {
    fn drop(&mut self) {
        self.close();
    }
}

fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let path = folder.join("lock");
    let opened = File::options().create(true).truncate(false).write(true).open(&path);
    let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another accelmon (process {}) is using the state folder {}; stop it, or choose another with --state",
            fs::read_to_string(&path).unwrap_or_default().trim(),
            folder.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", path.display())),
    }
}
