//! Why a call into a plugin failed.

use accelmon_core::text::clip;

const MAX_MESSAGE_BYTES: usize = 8 << 10;

#[derive(Clone, Debug)]
pub struct CallError {
    /// The first line is the cause. The guest's last output and a backtrace may follow.
    pub message: String,
    /// The instance must be replaced.
    pub fatal: bool,
    pub out_of_memory: bool,
    /// The guest passed its limit on CPU or time.
    pub overran: bool,
}

impl CallError {
    /// An error that the guest returned, or a result that breaks the contract. The instance can be called again.
    pub fn new(message: &str) -> Self {
        Self { message: clip(message, MAX_MESSAGE_BYTES), fatal: false, out_of_memory: false, overran: false }
    }
}
