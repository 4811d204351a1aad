//! Holds a guest's memories and tables, together, to one limit.

use wasmtime::ResourceLimiter;

pub struct MemoryLimit {
    pub limit: usize,
    pub used: usize,
    /// A request has been turned down, which explains the guest's next failure.
    pub refused: bool,
}

impl MemoryLimit {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let fits = self.used.saturating_add(bytes) <= self.limit;
        if fits {
            self.used += bytes;
        } else {
            self.refused = true;
        }
        Ok(fits)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    /// Python links some dozens of modules.
    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    /// Each memory reserves gigabytes of address space.
    fn memories(&self) -> usize {
        4
    }
}
