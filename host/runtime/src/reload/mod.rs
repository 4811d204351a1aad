//! Keeps the running plugins in line with the folder.
//!
//! The scanner has a thread of its own, since a folder can hang, and sends what has changed to the reloader. The
//! reloader is one task that owns every slot. It has the loader start new versions, swaps them in, and publishes a
//! registry.

mod folder;
mod loader;
mod publisher;
mod recipe;
mod reloader;
mod scanner;
mod slot;
mod watcher;

use crate::plugin::Plugin;
use crate::registry::{NotServing, Registry};
use crate::sandbox::Environment;
use crate::settings::{PluginSource, RuntimeSettings};
use crate::status::PluginListing;
use accelmon_core::Clock;
use publisher::Publisher;
use reloader::{Reloader, ReloaderMessage};
use scanner::{REMOVAL_GRACE, Scanner};
use std::sync::Arc;
use tokio::sync::{mpsc, watch};
use watcher::{FolderWatcher, POLL};

#[derive(Clone)]
pub struct ReloaderHandle {
    registry: watch::Receiver<Arc<Registry>>,
    messages: mpsc::Sender<ReloaderMessage>,
}

pub fn start(
    environment: Arc<Environment>,
    listing: watch::Sender<Arc<PluginListing>>,
) -> anyhow::Result<ReloaderHandle> {
    // At the start a folder that cannot be trusted is the operator's to fix; later it only stops reloading.
    folder::list(&environment.settings.source)?;
    let (messages, inbox) = mpsc::channel(16);
    let publisher =
        Publisher { registry: watch::Sender::default(), listing, health: environment.services.health.clone() };
    let handle = ReloaderHandle { registry: publisher.registry.subscribe(), messages: messages.clone() };
    let reloader = Reloader::new(environment.clone(), publisher)?;
    let settings = environment.settings.clone();
    let clock = environment.clock().clone();
    std::thread::Builder::new().name("reload".into()).spawn(move || keep_scanning(settings, &clock, &messages))?;
    environment.threads.built_in.spawn(reloader.run(inbox));
    Ok(handle)
}

/// Scans until the reloader has ended. A single file is read only once.
fn keep_scanning(settings: RuntimeSettings, clock: &Clock, reloader: &mpsc::Sender<ReloaderMessage>) {
    let mut watcher = match &settings.source {
        PluginSource::Folder(folder) => Some(FolderWatcher::new(folder)),
        PluginSource::File(_) => None,
    };
    let mut scanner = Scanner::new(settings);
    loop {
        let scan = scanner.scan(clock.now());
        let timeout = if scan.is_ok() && scanner.is_waiting_out_a_removal() { REMOVAL_GRACE / 4 } else { POLL };
        let is_wanted = reloader.blocking_send(ReloaderMessage::Scanned(scan)).is_ok();
        match &mut watcher {
            Some(watcher) if is_wanted => watcher.wait(timeout),
            _ => return,
        }
    }
}

impl ReloaderHandle {
    pub fn registry(&self) -> Arc<Registry> {
        self.registry.borrow().clone()
    }

    pub async fn wait_for(&self, is_ready: impl Fn(&Registry) -> bool) {
        self.registry.clone().wait_for(|registry| is_ready(registry)).await.ok();
    }

    /// The version that takes calls. A built-in that waits for its first use is started, and waited for.
    pub async fn find_or_start(&self, name: &str) -> Result<Plugin, NotServing> {
        let mut updates = self.registry.clone();
        loop {
            let registry = updates.borrow_and_update().clone();
            let found = registry.find(name).cloned();
            if found.is_ok() {
                return found;
            }
            if registry.is_awaiting_use(name) {
                self.messages.send(ReloaderMessage::Wanted(name.into())).await.ok();
            } else if !registry.loading_built_ins.contains(name) {
                return found;
            }
            if updates.changed().await.is_err() {
                return found;
            }
        }
    }
}
