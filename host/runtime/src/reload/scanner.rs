//! Reads the folder, and says which names have changed since the last look.

use super::folder::{self, ListedFile, PluginFiles};
use super::recipe::{self, Fingerprint, Hints, Recipe};
use crate::settings::RuntimeSettings;
use crate::status::Origin;
use accelmon_core::Moment;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Editors and deployment tools remove a file, or the folder, just before they put the new one there.
pub const REMOVAL_GRACE: Duration = Duration::from_secs(1);

/// The names that have changed, or why the folder cannot be used.
pub type Scan = Result<Vec<(String, Change)>, String>;

pub enum Change {
    Removed,
    Updated { origin: Origin, hints: Hints, desired: Desired },
}

/// What a name's files ask for.
pub enum Desired {
    Load(Box<Recipe>),
    Disable,
    /// The files are wrong, for this reason.
    Invalid(String),
}

pub struct Scanner {
    settings: RuntimeSettings,
    seen: BTreeMap<String, Seen>,
}

/// A name as of its last reading.
struct Seen {
    files: UsedFiles,
    instance_of: Option<String>,
    /// `Ok(None)` for a disabled plugin.
    fingerprint: Result<Option<Fingerprint>, String>,
    missing_since: Option<Moment>,
}

#[derive(PartialEq)]
struct UsedFiles {
    own: PluginFiles,
    /// The code of the name that this one is an instance of.
    other_wasm: Option<ListedFile>,
}

impl UsedFiles {
    fn new(name: &str, instance_of: Option<&String>, folder: &BTreeMap<String, PluginFiles>) -> Self {
        let other_wasm = instance_of.and_then(|other| folder.get(other)?.wasm.clone());
        Self { own: folder.get(name).cloned().unwrap_or_default(), other_wasm }
    }

    fn lacks_a_file_of(&self, earlier: &Self) -> bool {
        let present = |files: &Self| [&files.own.wasm, &files.own.sidecar, &files.other_wasm].map(Option::is_some);
        present(earlier).into_iter().zip(present(self)).any(|(was_there, is_there)| was_there && !is_there)
    }
}

impl Scanner {
    pub fn new(settings: RuntimeSettings) -> Self {
        Self { settings, seen: BTreeMap::new() }
    }

    /// Whether a file has just gone, so that the next look should come soon.
    pub fn is_waiting_out_a_removal(&self) -> bool {
        self.seen.values().any(|seen| seen.missing_since.is_some())
    }

    pub fn scan(&mut self, now: Moment) -> Scan {
        let folder = folder::list(&self.settings.source).map_err(|error| format!("{error:#}"))?;
        let mut names: BTreeSet<_> = self.settings.built_ins.names().map(String::from).collect();
        names.extend(folder.keys().chain(self.seen.keys()).cloned());
        let mut changes = Vec::new();
        for name in names {
            if self.needs_reading(&name, &folder, now)
                && let Some(change) = self.read(&name, &folder)
            {
                changes.push((name, change));
            }
        }
        Ok(changes)
    }

    fn needs_reading(&mut self, name: &str, folder: &BTreeMap<String, PluginFiles>, now: Moment) -> bool {
        let Some(seen) = self.seen.get_mut(name) else { return true };
        let files = UsedFiles::new(name, seen.instance_of.as_ref(), folder);
        if !files.lacks_a_file_of(&seen.files) {
            seen.missing_since = None;
            return files != seen.files;
        }
        let missing_since = *seen.missing_since.get_or_insert(now);
        now.since(missing_since) >= REMOVAL_GRACE
    }

    /// `None` if the files, although touched, ask for the same as before.
    fn read(&mut self, name: &str, folder: &BTreeMap<String, PluginFiles>) -> Option<Change> {
        let earlier = self.seen.remove(name);
        if !folder.contains_key(name) && self.settings.built_ins.get(name).is_none() {
            return Some(Change::Removed);
        }
        let mut instance_of = None;
        let (fingerprint, desired) = match recipe::read(name, folder, &self.settings, &mut instance_of) {
            Ok(Some(recipe)) => (Ok(Some(recipe.fingerprint())), Desired::Load(Box::new(recipe))),
            Ok(None) => (Ok(None), Desired::Disable),
            Err(error) => (Err(format!("{error:#}")), Desired::Invalid(format!("{error:#}"))),
        };
        let files = UsedFiles::new(name, instance_of.as_ref(), folder);
        let has_changed = earlier.is_none_or(|earlier| earlier.fingerprint != fingerprint);
        let change = has_changed.then(|| Change::Updated {
            origin: origin_of(&desired, &files.own),
            hints: recipe::hints(name, &files.own, &self.settings),
            desired,
        });
        self.seen.insert(name.into(), Seen { files, instance_of, fingerprint, missing_since: None });
        change
    }
}

fn origin_of(desired: &Desired, files: &PluginFiles) -> Origin {
    if let Desired::Load(recipe) = desired {
        return recipe.origin.clone();
    }
    let file = files.wasm.as_ref().or(files.sidecar.as_ref());
    Origin::File(file.map(|file| file.path.clone()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::built_ins::BuiltIns;
    use crate::settings::{Mode, PluginSource};
    use std::fs;
    use std::path::Path;

    fn scanner(folder: &Path) -> Scanner {
        Scanner::new(RuntimeSettings {
            mode: Mode::Command,
            built_ins: BuiltIns::new(&[]),
            source: PluginSource::Folder(folder.into()),
            cache: folder.into(),
            root: "/".into(),
            boot_id: String::new(),
            policy: Default::default(),
            credentials: folder.into(),
            commands: folder.into(),
            output: folder.into(),
        })
    }

    fn scan_at(scanner: &mut Scanner, milliseconds: i64) -> Vec<String> {
        let describe = |(name, change)| match change {
            Change::Removed => format!("{name} removed"),
            Change::Updated { desired: Desired::Load(_), .. } => format!("{name} loads"),
            Change::Updated { desired: Desired::Disable, .. } => format!("{name} disabled"),
            Change::Updated { desired: Desired::Invalid(_), .. } => format!("{name} invalid"),
        };
        scanner.scan(Moment(milliseconds * 1000)).unwrap().into_iter().map(describe).collect()
    }

    #[test]
    fn a_file_counts_as_removed_only_after_a_second_without_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mine.wasm");
        let scanner = &mut scanner(folder.path());
        fs::write(&file, "code").unwrap();
        assert_eq!(scan_at(scanner, 0), ["mine loads"]);
        fs::remove_file(&file).unwrap();
        assert!(scan_at(scanner, 5000).is_empty() && scan_at(scanner, 5999).is_empty());
        fs::write(&file, "code").unwrap();
        assert!(scan_at(scanner, 6000).is_empty(), "the same bytes are no change");
        fs::remove_file(&file).unwrap();
        assert!(scan_at(scanner, 7000).is_empty());
        assert_eq!(scan_at(scanner, 8000), ["mine removed"]);
    }

    #[test]
    fn an_instance_follows_the_file_that_it_names() {
        let folder = tempfile::tempdir().unwrap();
        let scanner = &mut scanner(folder.path());
        fs::write(folder.path().join("twin.toml"), "plugin = \"mine\"").unwrap();
        assert_eq!(scan_at(scanner, 0), ["twin invalid"]);
        fs::write(folder.path().join("mine.wasm"), "code").unwrap();
        assert_eq!(scan_at(scanner, 1), ["mine loads", "twin loads"]);
        fs::write(folder.path().join("mine.toml"), "enabled = false").unwrap();
        assert_eq!(scan_at(scanner, 2), ["mine disabled"]);
    }
}
