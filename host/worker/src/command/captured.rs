//! What is kept of a program's stdout or stderr, whether the program is native or for WASI.

/// The daemon holds this much for each stream of every run, and a guest must have room for it.
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    pub is_truncated: bool,
}

impl Captured {
    /// What passes the limit is dropped.
    pub fn keep(&mut self, chunk: &[u8]) {
        let room = MAX_BYTES - self.bytes.len();
        self.bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        self.is_truncated |= chunk.len() > room;
    }
}
