//! A tree of AMD GPUs to measure on.

use accelmon_harness::{AmdTree, Daemon, Site, eventually};
use std::path::{Path, PathBuf};

pub struct Node {
    pub devices: usize,
    pub tree: PathBuf,
    /// Only for a given tree, since rdcd refuses the synthetic ones.
    pub rdcd: Option<PathBuf>,
}

impl Node {
    pub fn synthetic(scratch: &Path, devices: usize) -> Self {
        let tree = scratch.join(devices.to_string());
        AmdTree::create(&tree, devices);
        Self { devices, tree, rdcd: None }
    }

    pub fn given(tree: PathBuf, rdcd: Option<PathBuf>) -> Self {
        let node = Self { devices: 0, tree, rdcd };
        Self { devices: node.cards().len(), ..node }
    }

    pub fn cards(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.tree.join("sys/class/drm")).unwrap().map(Result::unwrap);
        let cards = entries.filter(|card| card.file_name().to_string_lossy().starts_with("card"));
        cards.map(|card| card.path().join("device")).collect()
    }

    /// Returns once every device is read and every default plugin runs.
    pub fn serve(&self, site: &Site, flags: &[&str]) -> Daemon {
        let daemon = site.serve(&[&["--root", self.tree.to_str().unwrap()], flags].concat());
        eventually("the plugins", || !daemon.get("/api/v1/plugins").contains("\"compiling\""));
        eventually("the last device", || daemon.latest(self.devices - 1, "power").is_number());
        daemon
    }
}
