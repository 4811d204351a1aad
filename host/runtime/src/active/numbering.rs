//! The numbers by which a guest knows a session's buffers or kernels.
//!
//! Each worker counts from the start, so its own numbers would name another session's buffers as well.

use accelmon_protocols::compute::ErrorKind::Invalid;
use accelmon_protocols::compute::Result;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);

pub struct Numbering {
    /// "buffer" or "kernel".
    what: &'static str,
    workers_numbers: HashMap<u32, u32>,
}

impl Numbering {
    pub fn new(what: &'static str) -> Self {
        Self { what, workers_numbers: HashMap::new() }
    }

    /// Returns the guest's number for one of the worker's.
    pub fn add(&mut self, workers_number: u32) -> u32 {
        let number = NEXT_NUMBER.fetch_add(1, Relaxed);
        self.workers_numbers.insert(number, workers_number);
        number
    }

    /// Returns the worker's number for one of the guest's.
    pub fn find(&self, number: u32) -> Result<u32> {
        let found = self.workers_numbers.get(&number).copied();
        found.ok_or_else(|| Invalid.because(format!("there is no {} {number} in this session", self.what)))
    }

    pub fn remove(&mut self, number: u32) {
        self.workers_numbers.remove(&number);
    }
}
