//! Makes a backend look like a small GPU, and damages its results as the planted faults would.
//!
//! The data is real. The times of copies and kernels are modelled, so that a busy CPU does not look like a slow device.

use super::SimulatedFault;
use accelmon_protocols::compute::*;
use std::collections::HashMap;
use std::time::Duration;

/// The memory is small, so that eight devices are tested in a moment on a laptop.
const MEMORY_BYTES: u64 = 8 << 20;
const LARGEST_BUFFER: u64 = MEMORY_BYTES / 2;
const LINK_BYTES_PER_SECOND: f64 = 26e9;
const SLOW_LINK_BYTES_PER_SECOND: f64 = 3e9;
const MEMORY_BYTES_PER_SECOND: f64 = 800e9;
const TIME_PER_WORK_ITEM: Duration = Duration::from_nanos(10);

/// Faults lie at the same offsets in every device buffer that is large enough.
const FAULTY_BYTES: u64 = 0x4000;
const STUCK_OFFSET: u64 = 0x1238;
const STUCK_BIT: u32 = 1 << 21;
const PAGE: u64 = 0x1000;
const ALIASED_PAGES: [u64; 2] = [0x2000, 0x3000];
const WRONG_OFFSET: u64 = 0x40;
const WRONG_BIT: u32 = 1 << 22;
const SCRATCH: Span = Span { buffer: BufferId(u32::MAX), offset: 0, length: 4 };

pub struct Planted {
    backend: Box<dyn Memory>,
    faults: Vec<SimulatedFault>,
    device_buffers: HashMap<BufferId, u64>,
    launches: u32,
}

impl Planted {
    pub fn new(mut backend: Box<dyn Memory>, faults: Vec<SimulatedFault>) -> Result<Self> {
        backend.allocate(SCRATCH.buffer, Place::Host, SCRATCH.length)?;
        Ok(Self { backend, faults, device_buffers: HashMap::new(), launches: 0 })
    }

    fn afflicts(&self, fault: SimulatedFault, buffer: BufferId) -> bool {
        self.faults.contains(&fault) && self.device_buffers.get(&buffer).is_some_and(|&size| size >= FAULTY_BYTES)
    }

    fn change_word(&mut self, buffer: BufferId, offset: u64, change: fn(u32) -> u32) -> Result<()> {
        let word = Span { buffer, offset, ..SCRATCH };
        self.backend.copy(word, SCRATCH)?;
        let bytes = &mut self.backend.host_bytes(SCRATCH.buffer).as_chunks_mut().0[0];
        *bytes = change(u32::from_le_bytes(*bytes)).to_le_bytes();
        self.backend.copy(SCRATCH, word).map(drop)
    }

    /// Plants the faults again. It is called after every write.
    fn spoil(&mut self, buffer: BufferId) -> Result<()> {
        while self.faults.contains(&SimulatedFault::ComputeHang) {
            std::thread::park();
        }
        if self.afflicts(SimulatedFault::StuckBit, buffer) {
            self.change_word(buffer, STUCK_OFFSET, |word| word | STUCK_BIT)?;
        }
        if self.afflicts(SimulatedFault::AliasedAddresses, buffer) {
            let [lower, upper] = ALIASED_PAGES.map(|offset| Span { buffer, offset, length: PAGE });
            self.backend.copy(upper, lower)?;
        }
        Ok(())
    }

    fn sound_kernels(&mut self) -> &mut dyn Kernels {
        self.backend.kernels().expect("kernels are offered only if the backend has them")
    }
}

impl Memory for Planted {
    fn capabilities(&self) -> Capabilities {
        let real = self.backend.capabilities();
        Capabilities {
            runtime: format!("a simulation, by {}", real.runtime),
            device_memory: MEMORY_BYTES,
            host_memory: MEMORY_BYTES,
            integrated: false,
            largest_buffer: LARGEST_BUFFER,
            ..real
        }
    }

    fn allocate(&mut self, buffer: BufferId, place: Place, bytes: u64) -> Result<()> {
        self.device_buffers.extend((place == Place::Device).then_some((buffer, bytes)));
        self.backend.allocate(buffer, place, bytes)
    }

    fn release(&mut self, buffer: BufferId) {
        self.device_buffers.remove(&buffer);
        self.backend.release(buffer);
    }

    fn host_bytes(&mut self, buffer: BufferId) -> &mut [u8] {
        self.backend.host_bytes(buffer)
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration> {
        let took = self.backend.fill(span, byte)?;
        self.spoil(span.buffer).map(|()| took)
    }

    fn copy(&mut self, source: Span, target: Span) -> Result<Duration> {
        self.backend.copy(source, target)?;
        self.spoil(target.buffer)?;
        let rate = if [source, target].iter().all(|span| self.device_buffers.contains_key(&span.buffer)) {
            MEMORY_BYTES_PER_SECOND
        } else if self
            .faults
            .iter()
            .any(|fault| matches!(fault, SimulatedFault::SlowLink | SimulatedFault::PcieDowngrade))
        {
            SLOW_LINK_BYTES_PER_SECOND
        } else {
            LINK_BYTES_PER_SECOND
        };
        Ok(Duration::from_secs_f64(source.length as f64 / rate))
    }

    fn kernels(&mut self) -> Option<&mut dyn Kernels> {
        self.backend.kernels()?;
        Some(self)
    }
}

impl Kernels for Planted {
    fn build(&mut self, source: &str, names: &[String]) -> Result<Vec<KernelId>> {
        self.sound_kernels().build(source, names)
    }

    fn launch(&mut self, launch: &Launch) -> Result<Duration> {
        self.sound_kernels().launch(launch)?;
        let buffer = |argument: &Argument| if let Argument::Buffer(buffer) = *argument { Some(buffer) } else { None };
        // By convention, a kernel's last buffer is its result.
        if let Some(result) = launch.arguments.iter().rev().find_map(buffer) {
            self.spoil(result)?;
            if self.afflicts(SimulatedFault::WrongProduct, result) {
                self.change_word(result, WRONG_OFFSET, |word| word ^ WRONG_BIT)?;
            }
        }
        // A throttled device gets slower the longer it works.
        self.launches += u32::from(self.faults.contains(&SimulatedFault::Throttled));
        let items = launch.grid.iter().fold(1, |items: u32, &size| items.saturating_mul(size));
        Ok(TIME_PER_WORK_ITEM.saturating_mul(items).saturating_mul(1 + self.launches))
    }

    fn write_pattern(&mut self, span: Span, pattern: Pattern) -> Result<Duration> {
        let took = self.sound_kernels().write_pattern(span, pattern)?;
        self.spoil(span.buffer).map(|()| took)
    }

    fn check_pattern(&mut self, span: Span, pattern: Pattern, invert: bool) -> Result<Comparison> {
        let comparison = self.sound_kernels().check_pattern(span, pattern, invert)?;
        self.spoil(span.buffer).map(|()| comparison)
    }
}
