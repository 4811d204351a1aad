//! The one message format: a little-endian `u32` length and that many bytes of postcard, over a socket.

use accelmon_core::Moment;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, recv,
    recvmsg, send, sendmsg,
};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// A 256 MiB payload, with room for what goes with it.
const MAX_MESSAGE: usize = 257 << 20;
const HEADER: usize = size_of::<u32>();
/// What a buffer keeps between messages, and the least that one read asks for.
const RESTING_CAPACITY: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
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

impl From<Errno> for ChannelError {
    fn from(errno: Errno) -> Self {
        if matches!(errno, Errno::PIPE | Errno::CONNRESET) { Self::Closed } else { Self::Broken(errno) }
    }
}

/// One end of a socket. After any error but a receive's timeout it is of no more use, since it may be in mid-message.
pub struct Channel {
    socket: OwnedFd,
    outgoing: Vec<u8>,
    /// Bytes that have been read and not yet decoded.
    incoming: Vec<u8>,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, outgoing: Vec::new(), incoming: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize, deadline: Moment) -> Result<(), ChannelError> {
        self.outgoing.resize(HEADER, 0);
        postcard::to_io(message, &mut self.outgoing).map_err(ChannelError::Malformed)?;
        self.write_outgoing(deadline)
    }

    pub fn send_encoded(&mut self, message: &[u8], deadline: Moment) -> Result<(), ChannelError> {
        self.outgoing.resize(HEADER, 0);
        self.outgoing.extend_from_slice(message);
        self.write_outgoing(deadline)
    }

    /// Fills in the header of the message in `outgoing`, and writes it.
    fn write_outgoing(&mut self, deadline: Moment) -> Result<(), ChannelError> {
        let length = within_limit(self.outgoing.len() - HEADER)?;
        self.outgoing[..HEADER].copy_from_slice(&(length as u32).to_le_bytes());
        let mut rest = self.outgoing.as_slice();
        while !rest.is_empty() {
            match send(&self.socket, rest, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::AGAIN) => wait(&mut [PollFd::new(&self.socket, PollFlags::OUT)], deadline)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        self.outgoing.clear();
        self.outgoing.shrink_to(RESTING_CAPACITY);
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Moment) -> Result<T, ChannelError> {
        loop {
            if let Some(message) = self.decode_incoming()? {
                return Ok(message);
            }
            wait(&mut [PollFd::new(&self.socket, PollFlags::IN)], deadline)?;
            self.read_available()?;
        }
    }

    /// Memory grows with the bytes that arrive, and not with the length that their header claims.
    fn read_available(&mut self) -> Result<(), ChannelError> {
        self.incoming.reserve(RESTING_CAPACITY);
        match recv(&self.socket, rustix::buffer::spare_capacity(&mut self.incoming), RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(ChannelError::Closed),
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Returns the next message, if all of it has been read.
    fn decode_incoming<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ChannelError> {
        let Some((header, rest)) = self.incoming.split_first_chunk() else { return Ok(None) };
        let length = within_limit(u32::from_le_bytes(*header) as usize)?;
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(ChannelError::Malformed)?;
        self.incoming.drain(..HEADER + length);
        self.incoming.shrink_to(RESTING_CAPACITY);
        Ok(Some(message))
    }

    /// Opens a further channel to the same process, which must [`accept`](Self::accept) it.
    pub fn connect(&self) -> Result<Self, ChannelError> {
        let (ours, theirs) = UnixStream::pair().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        let descriptors = [theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        // A descriptor can only travel along with at least one byte.
        sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
        Ok(Self::new(ours.into()))
    }

    /// Waits for the other end to [`connect`](Self::connect). Returns `None` once that end is closed.
    pub fn accept(&self) -> Result<Option<Self>, ChannelError> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        retry_on_intr(|| {
            recvmsg(&self.socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let socket = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(socket.map(Self::new))
    }
}

/// Returns once a descriptor is ready.
pub fn wait(descriptors: &mut [PollFd<'_>], deadline: Moment) -> Result<(), ChannelError> {
    loop {
        let left = Timespec::try_from(deadline.since(Moment::now())).ok().filter(|_| deadline != Moment::NEVER);
        match poll(descriptors, left.as_ref()) {
            Ok(0) => return Err(ChannelError::TimedOut),
            Ok(_) => return Ok(()),
            Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn within_limit(length: usize) -> Result<usize, ChannelError> {
    if length <= MAX_MESSAGE { Ok(length) } else { Err(ChannelError::Oversized(length)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn receiver_of(bytes: &[u8]) -> (UnixStream, Channel) {
        let (mut far, near) = UnixStream::pair().unwrap();
        far.write_all(bytes).unwrap();
        (far, Channel::new(near.into()))
    }

    #[test]
    fn a_message_may_arrive_in_pieces() {
        let (mut far, mut receiver) = receiver_of(b"\x03\0\0\0\x02h");
        assert!(matches!(receiver.receive::<String>(Moment::now()), Err(ChannelError::TimedOut)));
        far.write_all(b"i").unwrap();
        assert_eq!(receiver.receive::<String>(Moment::NEVER).unwrap(), "hi");
        drop(far);
        assert!(matches!(receiver.receive::<String>(Moment::NEVER), Err(ChannelError::Closed)));
    }

    #[test]
    fn nonsense_is_refused() {
        let receive = |bytes| receiver_of(bytes).1.receive::<String>(Moment::NEVER);
        assert!(matches!(receive(b"\xff\xff\xff\xff"), Err(ChannelError::Oversized(_))));
        assert!(matches!(receive(b"\x01\0\0\0\x09"), Err(ChannelError::Malformed(_))));
    }
}
