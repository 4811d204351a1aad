//! Waits for something to happen in the plugin folder.

use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Catches what file events miss: network file systems, and links to files elsewhere.
pub const POLL: Duration = Duration::from_secs(5);
/// A burst of events ends after this much quiet, or after `MAX_BURST` in all.
const QUIET: Duration = Duration::from_millis(25);
const MAX_BURST: Duration = Duration::from_secs(1);

pub struct FolderWatcher {
    folder: PathBuf,
    /// `None` where the kernel gives no file events.
    watcher: Option<RecommendedWatcher>,
    events: mpsc::Receiver<()>,
    /// Keeps the channel open, so that waiting on it takes its time even without a watcher.
    _sender: mpsc::SyncSender<()>,
    /// The folder's device and inode when the watches were last set.
    watched: Option<(u64, u64)>,
}

impl FolderWatcher {
    pub fn new(folder: &Path) -> Self {
        let (sender, events) = mpsc::sync_channel(1);
        let watcher = watcher(folder, sender.clone()).inspect_err(|error| {
            tracing::warn!("cannot watch {} ({error}); it is checked every {POLL:?}", folder.display());
        });
        let mut this = Self { folder: folder.into(), watcher: watcher.ok(), events, _sender: sender, watched: None };
        this.renew_watches();
        this
    }

    /// Returns after a burst of file events, or after `timeout`.
    pub fn wait(&mut self, timeout: Duration) {
        let has_event = self.events.recv_timeout(timeout).is_ok();
        if has_event {
            let first = Instant::now();
            while first.elapsed() < MAX_BURST && self.events.recv_timeout(QUIET).is_ok() {}
        }
        // A new folder may have the old one's inode, so any event renews the watches too.
        if has_event || self.watched != self.folder_identity() {
            self.renew_watches();
        }
    }

    fn folder_identity(&self) -> Option<(u64, u64)> {
        self.folder.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    /// Watches follow inodes, and the folder may have been replaced.
    fn renew_watches(&mut self) {
        self.watched = self.folder_identity();
        let Some(watcher) = &mut self.watcher else { return };
        watcher.unwatch(&self.folder).ok();
        watcher.watch(&self.folder, RecursiveMode::NonRecursive).ok();
        let Some(parent) = self.folder.parent() else { return };
        watcher.unwatch(parent).ok();
        // The parent may be busy, so it is watched only while the folder is missing or is a link.
        if !self.folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            watcher.watch(parent, RecursiveMode::NonRecursive).ok();
        }
    }
}

fn watcher(folder: &Path, changed: mpsc::SyncSender<()>) -> notify::Result<RecommendedWatcher> {
    let folder = folder.to_owned();
    notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if !event.is_ok_and(|event| is_irrelevant(&event, &folder)) {
            changed.try_send(()).ok();
        }
    })
}

/// Our own reads are events too, and so is everything beside the folder.
fn is_irrelevant(event: &notify::Event, folder: &Path) -> bool {
    let is_read = matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write));
    let is_elsewhere = !event.paths.is_empty() && !event.paths.iter().any(|path| path.starts_with(folder));
    is_read || is_elsewhere
}
