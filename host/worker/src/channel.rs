//! The one message format: a little-endian `u32` length and that many bytes of postcard, over a socket.

use accelmon_core::Moment;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::{Serialize, de::DeserializeOwned};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// A 256 MiB payload, with room for what goes with it.
const MAX_MESSAGE: usize = 257 << 20;
const HEADER: usize = size_of::<u32>();
/// What a buffer keeps between messages, and the least that one read asks for.
const RESTING_CAPACITY: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("timed out")]
    TimedOut,
    #[error("closed its channel")]
    Closed,
    #[error("cannot pass a message of {0} bytes: the limit is {MAX_MESSAGE}")]
    Oversized(usize),
    #[error("cannot pass a malformed message: {0}")]
    Malformed(postcard::Error),
    #[error("has a broken channel: {0}")]
    Broken(Errno),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        if matches!(errno, Errno::PIPE | Errno::CONNRESET) { Self::Closed } else { Self::Broken(errno) }
    }
}

pub fn split(socket: OwnedFd) -> (Sender, Receiver) {
    let socket = Arc::new(socket);
    (Sender { socket: socket.clone(), queued: Vec::new() }, Receiver { socket, arrived: Vec::new(), taken: 0 })
}

pub struct Sender {
    socket: Arc<OwnedFd>,
    queued: Vec<u8>,
}

impl Sender {
    /// Adds a message to those that the next `flush` writes.
    pub fn queue(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        let start = self.queued.len();
        self.queued.extend([0; HEADER]);
        let encoded = postcard::to_io(message, &mut self.queued).map(|queued| queued.len() - start - HEADER);
        let length = encoded.map_err(Fault::Malformed).and_then(within_limit);
        let length = length.inspect_err(|_| self.queued.truncate(start))?;
        self.queued[start..start + HEADER].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(())
    }

    /// After an error the channel is of no more use, since part of a message may have gone out.
    pub fn flush(&mut self, deadline: Moment) -> Result<(), Fault> {
        let mut rest = self.queued.as_slice();
        while !rest.is_empty() {
            match send(&self.socket, rest, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::AGAIN) => wait(&mut [PollFd::new(&self.socket, PollFlags::OUT)], deadline)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        self.queued.clear();
        self.queued.shrink_to(RESTING_CAPACITY);
        Ok(())
    }

    pub fn send(&mut self, message: &impl Serialize, deadline: Moment) -> Result<(), Fault> {
        self.queue(message)?;
        self.flush(deadline)
    }
}

pub struct Receiver {
    socket: Arc<OwnedFd>,
    arrived: Vec<u8>,
    /// How much of `arrived` has been decoded.
    taken: usize,
}

impl Receiver {
    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Moment) -> Result<T, Fault> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            wait(&mut [PollFd::new(&self.socket, PollFlags::IN)], deadline)?;
            self.fill()?;
        }
    }

    /// Reads what has arrived, without waiting. Memory grows with the bytes, not with the length that they claim.
    pub fn fill(&mut self) -> Result<(), Fault> {
        self.arrived.drain(..std::mem::take(&mut self.taken));
        self.arrived.reserve(RESTING_CAPACITY);
        match recv(&self.socket, rustix::buffer::spare_capacity(&mut self.arrived), RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(Fault::Closed),
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// The next message, if all of it has been read.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Fault> {
        let Some((header, rest)) = self.arrived[self.taken..].split_first_chunk() else { return Ok(None) };
        let length = within_limit(u32::from_le_bytes(*header) as usize)?;
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(Fault::Malformed)?;
        self.taken += HEADER + length;
        if self.taken == self.arrived.len() {
            self.taken = 0;
            self.arrived.clear();
            self.arrived.shrink_to(RESTING_CAPACITY);
        }
        Ok(Some(message))
    }
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Returns once a descriptor is ready.
pub fn wait(descriptors: &mut [PollFd<'_>], deadline: Moment) -> Result<(), Fault> {
    loop {
        let left = Timespec::try_from(deadline.since(Moment::now())).ok().filter(|_| deadline != Moment::NEVER);
        match poll(descriptors, left.as_ref()) {
            Ok(0) => return Err(Fault::TimedOut),
            Ok(_) => return Ok(()),
            Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn within_limit(length: usize) -> Result<usize, Fault> {
    if length <= MAX_MESSAGE { Ok(length) } else { Err(Fault::Oversized(length)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    fn receiver_of(bytes: &[u8]) -> (UnixStream, Receiver) {
        let (mut far, near) = UnixStream::pair().unwrap();
        far.write_all(bytes).unwrap();
        (far, split(near.into()).1)
    }

    #[test]
    fn a_message_may_arrive_in_pieces() {
        let (mut far, mut receiver) = receiver_of(b"\x03\0\0\0\x02h");
        assert!(matches!(receiver.receive::<String>(Moment::now()), Err(Fault::TimedOut)));
        far.write_all(b"i").unwrap();
        assert_eq!(receiver.receive::<String>(Moment::NEVER).unwrap(), "hi");
        drop(far);
        assert!(matches!(receiver.receive::<String>(Moment::NEVER), Err(Fault::Closed)));
    }

    #[test]
    fn nonsense_is_refused() {
        let receive = |bytes| receiver_of(bytes).1.receive::<String>(Moment::NEVER);
        assert!(matches!(receive(b"\xff\xff\xff\xff"), Err(Fault::Oversized(_))));
        assert!(matches!(receive(b"\x01\0\0\0\x09"), Err(Fault::Malformed(_))));
    }
}
