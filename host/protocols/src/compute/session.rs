//! Checks each request, and carries it out with whatever the backend has.

use super::ErrorKind::{Invalid, Unsupported};
use super::*;
use accelmon_worker::Reply;
use std::time::{Duration, Instant};

/// A host buffer of the session's own, through which small transfers go, and patterns where there are no kernels.
const STAGING: BufferId = BufferId(0);
const STAGING_BYTES: u64 = 4 << 20;
const PATTERN_ALIGNMENT: u64 = 16;
const MAX_SOURCE_BYTES: usize = 256 << 10;
const MAX_KERNELS: usize = 256;

pub struct ComputeSession {
    backend: Box<dyn Memory>,
    capabilities: Capabilities,
    ledger: Ledger,
    kernels_built: usize,
}

impl ComputeSession {
    pub fn new(mut backend: Box<dyn Memory>) -> Result<Self> {
        backend.allocate(STAGING, Place::Host, STAGING_BYTES)?;
        Ok(Self { capabilities: backend.capabilities(), backend, ledger: Ledger::default(), kernels_built: 0 })
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    pub fn handle(&mut self, request: ComputeRequest) -> Reply {
        use ComputeRequest::*;
        match request {
            Restrict { device_memory, host_memory, reply } => reply.with(self.restrict(device_memory, host_memory)),
            Allocate(place, bytes, reply) => reply.with(self.allocate(place, bytes)),
            Release(buffer, reply) => reply.with(self.release(buffer)),
            Write { buffer, offset, data, reply } => reply.with(self.write(buffer, offset, &data)),
            Read(span, reply) => reply.with(self.read(span)),
            Fill(span, byte, reply) => reply.with(self.fill(span, byte)),
            Copy { source, target, offset, reply } => {
                reply.with(self.copy(source, Span { buffer: target, offset, ..source }))
            }
            WritePattern(span, pattern, reply) => reply.with(self.write_pattern(span, pattern)),
            CheckPattern { span, pattern, invert, reply } => reply.with(self.check_pattern(span, pattern, invert)),
            Build { source, names, reply } => reply.with(self.build(&source, &names)),
            Launch(launch, reply) => reply.with(self.launch(&launch)),
        }
    }

    fn restrict(&mut self, device_memory: u64, host_memory: u64) -> Capabilities {
        let limits = &mut self.capabilities;
        limits.host_memory = limits.host_memory.min(host_memory);
        limits.device_memory = limits.device_memory.min(device_memory);
        if limits.integrated {
            limits.device_memory = limits.device_memory.min(limits.host_memory);
        }
        limits.clone()
    }

    fn allocate(&mut self, place: Place, bytes: u64) -> Result<BufferId> {
        let buffer = self.ledger.add(place, bytes, &self.capabilities)?;
        self.backend.allocate(buffer, place, bytes).inspect_err(|_| self.ledger.remove(buffer))?;
        // Zeroing hides what the last program left there, and makes a lazy runtime find the memory now.
        self.fill(Span::start_of(buffer, bytes), 0).inspect_err(|_| drop(self.release(buffer)))?;
        Ok(buffer)
    }

    fn release(&mut self, buffer: BufferId) -> Result<()> {
        self.ledger.find(buffer)?;
        self.ledger.remove(buffer);
        self.backend.release(buffer);
        Ok(())
    }

    fn host(&mut self, span: Span) -> &mut [u8] {
        &mut self.backend.host_bytes(span.buffer)[span.range()]
    }

    /// Where the CPU can reach a small span: in place, or in the staging buffer.
    fn reachable(&self, span: Span) -> Result<Span> {
        Invalid.unless(span.length <= MAX_TRANSFER_BYTES, || {
            format!("at most {MAX_TRANSFER_BYTES} bytes are read or written at once, not {}", span.length)
        })?;
        let is_on_host = self.ledger.check(span, ALIGNMENT)? == Place::Host;
        Ok(if is_on_host { span } else { Span::start_of(STAGING, span.length) })
    }

    fn write(&mut self, buffer: BufferId, offset: u64, data: &[u8]) -> Result<()> {
        let span = Span { buffer, offset, length: data.len() as u64 };
        let near = self.reachable(span)?;
        self.host(near).copy_from_slice(data);
        if near != span {
            self.backend.copy(near, span)?;
        }
        Ok(())
    }

    fn read(&mut self, span: Span) -> Result<Vec<u8>> {
        let near = self.reachable(span)?;
        if near != span {
            self.fetch(span, near)?;
        }
        Ok(self.host(near).to_vec())
    }

    /// The staging buffer is cleared first, so that a copy that does nothing cannot pass for one that worked.
    fn fetch(&mut self, span: Span, staged: Span) -> Result<Duration> {
        self.host(staged).fill(0xa5);
        self.backend.copy(span, staged)
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration> {
        if self.ledger.check(span, ALIGNMENT)? == Place::Device {
            return self.backend.fill(span, byte);
        }
        let began = Instant::now();
        self.host(span).fill(byte);
        Ok(began.elapsed())
    }

    fn copy(&mut self, source: Span, target: Span) -> Result<Duration> {
        let places = [self.ledger.check(source, ALIGNMENT)?, self.ledger.check(target, ALIGNMENT)?];
        Invalid.unless(places.contains(&Place::Device), || "a copy needs a device buffer at one end".into())?;
        Invalid.unless(!source.overlaps(target), || "the two ends of a copy overlap".into())?;
        self.backend.copy(source, target)
    }

    fn write_pattern(&mut self, span: Span, pattern: Pattern) -> Result<Duration> {
        if self.ledger.check(span, PATTERN_ALIGNMENT)? == Place::Host {
            return Ok(pattern.write(self.host(span)));
        }
        if let Some(kernels) = self.backend.kernels() {
            return kernels.write_pattern(span, pattern);
        }
        pieces(span, pattern)
            .map(|(piece, staged, pattern)| Ok(pattern.write(self.host(staged)) + self.backend.copy(staged, piece)?))
            .sum()
    }

    fn check_pattern(&mut self, span: Span, pattern: Pattern, invert: bool) -> Result<Comparison> {
        let mut comparison = Comparison::default();
        if self.ledger.check(span, PATTERN_ALIGNMENT)? == Place::Host {
            pattern.check(self.host(span), invert, &mut comparison);
            return Ok(comparison);
        }
        if let Some(kernels) = self.backend.kernels() {
            return kernels.check_pattern(span, pattern, invert);
        }
        for (piece, staged, pattern) in pieces(span, pattern) {
            comparison.took += self.fetch(piece, staged)?;
            pattern.check(self.host(staged), invert, &mut comparison);
            if invert {
                comparison.took += self.backend.copy(staged, piece)?;
            }
        }
        Ok(comparison)
    }

    fn kernels(&mut self) -> Result<&mut dyn Kernels> {
        let why = self.capabilities.no_kernels.as_deref().unwrap_or("the device runs no kernels");
        self.backend.kernels().ok_or_else(|| Unsupported.because(why))
    }

    fn build(&mut self, source: &str, names: &[String]) -> Result<Vec<KernelId>> {
        Invalid
            .unless(source.len() <= MAX_SOURCE_BYTES, || format!("a source has at most {MAX_SOURCE_BYTES} bytes"))?;
        Invalid.unless(!source.contains('\0') && !names.concat().contains('\0'), || "the text has a NUL".into())?;
        let fits = self.kernels_built + names.len() <= MAX_KERNELS;
        Invalid.unless(fits, || format!("a session has at most {MAX_KERNELS} kernels"))?;
        let kernels = self.kernels()?.build(source, names)?;
        self.kernels_built += kernels.len();
        Ok(kernels)
    }

    fn launch(&mut self, launch: &Launch) -> Result<Duration> {
        let Launch { kernel: KernelId(kernel), arguments, grid, group } = launch;
        Invalid.unless((*kernel as usize) < self.kernels_built, || format!("there is no kernel {kernel}"))?;
        let is_sound = (1..=3).contains(&grid.len()) && !grid.contains(&0);
        Invalid.unless(is_sound, || "a grid has one to three sizes, and none is 0".into())?;
        let divides = group.len() == grid.len() && grid.iter().zip(group).all(|(all, each)| all.is_multiple_of(*each));
        Invalid.unless(group.is_empty() || divides, || format!("the group does not divide the grid {grid:?}"))?;
        for argument in arguments {
            if let Argument::Buffer(buffer) = *argument {
                let is_on_device = self.ledger.find(buffer)?.0 == Place::Device;
                Invalid.unless(is_on_device, || format!("buffer {} is not on the device", buffer.0))?;
            }
        }
        self.kernels()?.launch(launch)
    }
}

/// Cuts a span to fit the staging buffer: each piece, its place there, and its part of the pattern.
fn pieces(span: Span, pattern: Pattern) -> impl Iterator<Item = (Span, Span, Pattern)> {
    (0..span.length).step_by(STAGING_BYTES as usize).map(move |done| {
        let length = STAGING_BYTES.min(span.length - done);
        (Span { offset: span.offset + done, length, ..span }, Span::start_of(STAGING, length), pattern.advanced(done))
    })
}
