//! Cuts a batch at line ends, and sends the pieces as datagrams.

use super::{Deadline, is_errno};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{SendFlags, send};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

/// UDP has no flow control, and a whole batch at once would overflow the receiver's buffer.
const UDP_PAUSE: Duration = Duration::from_micros(200);
/// How long to wait for the receiver's host to say that nothing listens on the port.
const REFUSAL_WAIT: Duration = Duration::from_millis(50);

/// Each piece has as many whole lines as fit in `max_bytes`. A longer line is a piece of its own.
pub(super) fn cut(body: &[u8], max_bytes: usize) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        if end > start && end - start + line.len() > max_bytes {
            pieces.push(&body[start..end]);
            start = end;
        }
        end += line.len();
    }
    pieces.push(&body[start..]);
    pieces
}

pub(super) fn send_udp(address: SocketAddr, datagrams: &[&[u8]], deadline: Deadline) -> io::Result<()> {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    // Only a connected socket hears of refusals.
    socket.connect(address)?;
    send_all(socket.as_fd(), datagrams, UDP_PAUSE, deadline)?;
    socket.set_read_timeout(Some(REFUSAL_WAIT))?;
    match socket.recv(&mut [0]) {
        Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Err(error),
        _ => Ok(()),
    }
}

pub(super) fn send_unix(path: &Path, datagrams: &[&[u8]], deadline: Deadline) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.connect(path)?;
    send_all(socket.as_fd(), datagrams, Duration::ZERO, deadline)
}

/// A datagram that is too long is reported only after the others have been sent.
fn send_all(socket: BorrowedFd, datagrams: &[&[u8]], pause: Duration, deadline: Deadline) -> io::Result<()> {
    let mut outcome = Ok(());
    for datagram in datagrams {
        set_socket_timeout(socket, Timeout::Send, Some(deadline.time_left()?))?;
        match retry_on_intr(|| send(socket, datagram, SendFlags::NOSIGNAL)).map_err(io::Error::from) {
            Ok(_) => std::thread::sleep(pause),
            Err(error) if is_errno(&error, Errno::MSGSIZE) => outcome = Err(error),
            Err(error) => return Err(error),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_packed_and_never_split() {
        let cut = |max_bytes| cut(b"a\nbb\nlong line\nc\nd", max_bytes).join(&b'|');
        assert_eq!(cut(5), b"a\nbb\n|long line\n|c\nd");
        assert_eq!(cut(4), b"a\n|bb\n|long line\n|c\nd");
        assert_eq!(cut(0), b"a\n|bb\n|long line\n|c\n|d");
    }
}
