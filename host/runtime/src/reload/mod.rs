//! Keeps the running plugins in line with the folder. One thread does all the looking.

mod attempt;
mod folder;
mod recipe;
mod slots;

pub use folder::{MAX_NAME_BYTES, check_plugin_name, plugin_name};
pub use slots::Slots;

pub use recipe::BUILT_IN;

use crate::Source;
use crate::plugins::Shared;
use accelmon_core::Moment;
use attempt::Attempt;
use folder::{Files, Listed};
use notify::{EventKind, RecursiveMode, Watcher, event::AccessKind, event::AccessMode};
use recipe::Fingerprint;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use tokio::task::AbortHandle;

/// Catches what file events miss: network file systems, and links to files elsewhere.
const POLL: Duration = Duration::from_secs(5);
/// A rescan waits for this much quiet, but no longer than `MAX_DELAY`.
const QUIET: Duration = Duration::from_millis(25);
const MAX_DELAY: Duration = Duration::from_secs(1);
/// Editors and deployment tools remove a file, or the folder, just before they put the new one there.
const REMOVAL_GRACE: Duration = Duration::from_secs(1);

pub fn start(shared: Arc<Shared>) -> anyhow::Result<()> {
    // At the start a folder that cannot be trusted is the operator's to fix; later it only stops reloading.
    folder::list(&shared.settings.source)?;
    let reloader = Reloader { shared, seen: BTreeMap::new() };
    std::thread::Builder::new().name("reload".into()).spawn(move || reloader.run())?;
    Ok(())
}

struct Reloader {
    shared: Arc<Shared>,
    seen: BTreeMap<String, Seen>,
}

/// What the last attempt at a name was made from.
#[derive(Default)]
struct Seen {
    files: Option<(Files, Option<Listed>)>,
    uses: Option<String>,
    /// `Ok(None)` for a disabled plugin.
    outcome: Option<Result<Option<Fingerprint>, String>>,
    attempt: Option<AbortHandle>,
    /// Its sidecar has an `[output]`, even if it is rejected or disabled.
    has_output: bool,
    missing_since: Option<Instant>,
}

impl Reloader {
    fn run(mut self) {
        let Source::Folder(folder) = self.shared.settings.source.clone() else {
            self.rescan();
            return;
        };
        let (sender, events) = mpsc::sync_channel(1);
        let mut watcher = watcher(&folder, sender.clone()).inspect_err(|error| {
            tracing::warn!("cannot watch {} ({error}); it is checked every {POLL:?}", folder.display());
        });
        let mut watched = None;
        while !self.shared.slots.lock().stopped {
            let inode = folder.metadata().map(|metadata| (metadata.dev(), metadata.ino())).ok();
            if watched.replace(inode) != Some(inode) {
                watcher.iter_mut().for_each(|watcher| renew_watches(watcher, &folder));
            }
            let wait = self.rescan();
            if events.recv_timeout(wait).is_ok() {
                // A new folder may have the old one's inode.
                watched = None;
                let first = Instant::now();
                while first.elapsed() < MAX_DELAY && events.recv_timeout(QUIET).is_ok() {}
            }
        }
    }

    /// Returns how soon to look again.
    fn rescan(&mut self) -> Duration {
        let listed = folder::list(&self.shared.settings.source);
        let error = listed.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| self.shared.slots.lock().folder_error != error) {
            tracing::error!("{error}; plugins stay as they are");
        }
        self.shared.slots.lock().folder_error = error;
        if let Ok(folder) = &listed {
            let built_ins = self.shared.settings.built_ins.names().map(String::from);
            let names: BTreeSet<_> = built_ins.chain(folder.keys().chain(self.seen.keys()).cloned()).collect();
            let changed: BTreeSet<_> = names.iter().filter(|name| self.update(name, folder)).collect();
            if !changed.is_empty() {
                let is_first_scan = !self.shared.slots.lock().scanned;
                let is_enabled = |name| self.seen.get(name).is_some_and(|seen| seen.outcome != Some(Ok(None)));
                let enabled: BTreeSet<_> = self.seen.keys().filter(|name| is_enabled(*name)).collect();
                // Not every incident is a plugin's, so after the start only the names that have changed are looked at.
                let has_left = |name: &String| !enabled.contains(name) && (is_first_scan || changed.contains(name));
                self.shared.health.incidents.abandon(|incident| has_left(&incident.check));
                self.shared.health.events.keep_readers(|name| self.seen.contains_key(name));
                self.shared.saved.keep_plugin_values(|name| self.seen.contains_key(name));
                self.shared.saved.keep_bookmarks(|name| self.seen.get(name).is_some_and(|seen| seen.has_output));
                self.shared.release_told();
            }
        }
        let identities: Vec<_> = self.shared.node.devices().iter().map(|device| device.identity()).collect();
        self.shared.slots.lock().awaken_for_vendors(|vendor| identities.iter().any(|it| it.info.vendor == vendor));
        self.shared.slots.lock().scanned = true;
        self.shared.slots_changed.send_replace(());
        let in_grace = listed.is_ok() && self.seen.values().any(|seen| seen.missing_since.is_some());
        if in_grace { REMOVAL_GRACE / 4 } else { POLL }
    }

    /// Returns whether the name's files have changed.
    fn update(&mut self, name: &str, folder: &BTreeMap<String, Files>) -> bool {
        let seen = self.seen.entry(name.into()).or_default();
        let files_of = |uses: &Option<String>| {
            let borrowed = uses.as_ref().and_then(|other| folder.get(other)?.wasm.clone());
            (folder.get(name).cloned().unwrap_or_default(), borrowed)
        };
        let files = files_of(&seen.uses);
        if seen.files.as_ref().is_some_and(|before| lost_a_file(before, &files))
            && seen.missing_since.get_or_insert_with(Instant::now).elapsed() < REMOVAL_GRACE
        {
            return false;
        }
        seen.missing_since = None;
        if seen.files.as_ref() == Some(&files) {
            return false;
        }
        if !folder.contains_key(name) && self.shared.settings.built_ins.get(name).is_none() {
            seen.attempt.iter().for_each(AbortHandle::abort);
            self.seen.remove(name);
            self.shared.slots.lock().remove(name);
            return true;
        }

        let recipe =
            recipe::read(name, folder, &self.shared.settings, &mut seen.uses).map_err(|why| format!("{why:#}"));
        seen.files = Some(files_of(&seen.uses));
        let outcome =
            recipe.as_ref().map(|recipe| recipe.as_ref().map(recipe::Recipe::fingerprint)).map_err(String::clone);
        if seen.outcome.as_ref() == Some(&outcome) {
            return false;
        }
        seen.outcome = Some(outcome);
        seen.attempt.take().iter().for_each(AbortHandle::abort);
        let hints = recipe::hints(name, &files.0, &self.shared.settings);
        seen.has_output = hints.has_output;
        let is_check = hints.is_no_check.then_some(false);
        let source = match (&recipe, files.0.wasm.or(files.0.sidecar)) {
            (Ok(Some(recipe)), _) => recipe.source.clone(),
            (_, file) => file.map(|file| file.path.display().to_string()).unwrap_or_default(),
        };
        let ticket = self.shared.slots.lock().begin(name, &source, is_check);
        if let Ok(Some(recipe::Recipe { asleep: Some(built_in), .. })) = &recipe {
            self.shared.slots.lock().put_to_sleep(name, ticket, built_in);
        }
        let since = if self.shared.slots.lock().scanned { Moment::now() } else { Moment::DAWN };
        let attempt = Attempt { shared: self.shared.clone(), name: name.into(), ticket, since, is_check };
        let threads = self.shared.threads.of(source == BUILT_IN);
        match recipe.transpose() {
            Some(recipe) => seen.attempt = Some(threads.spawn(attempt.run(recipe, source)).abort_handle()),
            None => self.shared.slots.lock().disable(name, ticket),
        }
        true
    }
}

fn lost_a_file(before: &(Files, Option<Listed>), now: &(Files, Option<Listed>)) -> bool {
    let present =
        |(files, borrowed): &(Files, Option<Listed>)| [&files.wasm, &files.sidecar, borrowed].map(Option::is_some);
    present(before).into_iter().zip(present(now)).any(|(was, is)| was && !is)
}

/// Watches follow inodes, and the folder may have been replaced.
fn renew_watches(watcher: &mut impl Watcher, folder: &Path) {
    // The parent may be busy, so it is watched only while a change there would not show in the folder itself.
    let is_plain = folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    for path in [Some(folder), folder.parent()].into_iter().flatten() {
        watcher.unwatch(path).ok();
        if path == folder || !is_plain {
            watcher.watch(path, RecursiveMode::NonRecursive).ok();
        }
    }
}

fn watcher(folder: &Path, changed: mpsc::SyncSender<()>) -> notify::Result<impl Watcher + use<>> {
    let folder = folder.to_owned();
    notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let ignored = event.is_ok_and(|event| {
            // Our own reads are events too, and so is everything beside the folder.
            let is_read = matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write));
            is_read || !event.paths.is_empty() && !event.paths.iter().any(|path| path.starts_with(&folder))
        });
        if !ignored {
            changed.try_send(()).ok();
        }
    })
}
