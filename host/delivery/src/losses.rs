//! Counts the batches that a sink has dropped, across restarts.
//!
//! The counts are the name of an empty file, since renaming it is atomic and needs no room on a full disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::AddAssign;
use std::path::Path;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BatchCount {
    pub batches: u64,
    pub samples: u64,
}

impl AddAssign for BatchCount {
    fn add_assign(&mut self, more: Self) {
        self.batches = self.batches.saturating_add(more.batches);
        self.samples = self.samples.saturating_add(more.samples);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    pub dropped: BatchCount,
    /// The batches that are queued but not on disk. If the next start finds this above zero, they were lost.
    pub in_memory: BatchCount,
}

impl Losses {
    pub fn from_file_name(name: &str) -> Option<Self> {
        let numbers = name.strip_suffix(".dropped")?.split('-').map(|number| number.parse().ok());
        let numbers: [u64; 4] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self {
            dropped: BatchCount { batches: numbers[0], samples: numbers[1] },
            in_memory: BatchCount { batches: numbers[2], samples: numbers[3] },
        })
    }

    pub fn file_name(&self) -> String {
        let Self { dropped, in_memory } = self;
        format!("{}-{}-{}-{}.dropped", dropped.batches, dropped.samples, in_memory.batches, in_memory.samples)
    }

    pub fn save(&self, folder: &Path, previous: Self) -> io::Result<()> {
        let path = folder.join(self.file_name());
        match fs::rename(folder.join(previous.file_name()), &path) {
            Err(error) if error.kind() == ErrorKind::NotFound => File::create(path).map(drop),
            renamed => renamed,
        }
    }
}
