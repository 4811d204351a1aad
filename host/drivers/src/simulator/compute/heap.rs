//! A backend with only allocations, fills and copies, in the worker's own memory.

use accelmon_protocols::compute::{BufferId, Capabilities, Memory, Place, Result, Span};
use std::collections::HashMap;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Heap(HashMap<BufferId, Vec<u8>>);

impl Memory for Heap {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            runtime: "plain memory".into(),
            no_kernels: Some("simulated devices run kernels only with PoCL (pocl-opencl-icd)".into()),
            device_memory: u64::MAX,
            host_memory: u64::MAX,
            integrated: true,
            largest_buffer: u64::MAX,
        }
    }

    fn allocate(&mut self, buffer: BufferId, _: Place, bytes: u64) -> Result<()> {
        self.0.insert(buffer, vec![0; bytes as usize]);
        Ok(())
    }

    fn release(&mut self, buffer: BufferId) {
        self.0.remove(&buffer);
    }

    fn host_bytes(&mut self, buffer: BufferId) -> &mut [u8] {
        self.0.get_mut(&buffer).expect("the session passes a buffer that exists")
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration> {
        let began = Instant::now();
        self.host_bytes(span.buffer)[span.range()].fill(byte);
        Ok(began.elapsed())
    }

    fn copy(&mut self, source: Span, target: Span) -> Result<Duration> {
        let began = Instant::now();
        let bytes = self.host_bytes(source.buffer)[source.range()].to_vec();
        self.host_bytes(target.buffer)[target.range()].copy_from_slice(&bytes);
        Ok(began.elapsed())
    }
}
