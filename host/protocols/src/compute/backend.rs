//! What a runtime supplies. A [`Session`](super::Session) has checked every buffer, offset and length that it passes.

use super::{BufferId, Capabilities, Comparison, KernelId, Launch, Pattern, Place, Result, Span};
use std::time::Duration;

/// What a backend needs for every memory test. Each call returns when the device has finished, with the time that the work took.
pub trait Memory {
    /// `host_memory` is `u64::MAX` where the runtime has no limit of its own.
    fn capabilities(&self) -> Capabilities;

    /// Host buffers are pinned. The session zeroes both kinds.
    fn allocate(&mut self, buffer: BufferId, place: Place, bytes: u64) -> Result<()>;

    fn release(&mut self, buffer: BufferId);

    /// The whole of a host buffer.
    fn host_bytes(&mut self, buffer: BufferId) -> &mut [u8];

    /// The span is in a device buffer.
    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration>;

    /// The spans have one length and do not overlap, and at least one is in a device buffer.
    fn copy(&mut self, source: Span, target: Span) -> Result<Duration>;

    /// A backend without kernels has patterns written and checked through copies.
    fn kernels(&mut self) -> Option<&mut dyn Kernels> {
        None
    }
}

/// All spans and buffers here are on the device.
pub trait Kernels {
    /// Kernels are numbered from 0 through the session, in the order of their names.
    fn build(&mut self, source: &str, names: &[String]) -> Result<Vec<KernelId>>;

    fn launch(&mut self, launch: &Launch) -> Result<Duration>;

    fn write_pattern(&mut self, span: Span, pattern: Pattern) -> Result<Duration>;

    fn check_pattern(&mut self, span: Span, pattern: Pattern, invert: bool) -> Result<Comparison>;
}
