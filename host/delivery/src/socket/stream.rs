//! Sends a batch over a connection of its own.
//!
//! A write succeeds even if the receiver has gone. So we close our half, and count the batch as delivered once the
//! receiver has closed its own. If it closes with bytes unread, its kernel resets the connection instead.

use super::Deadline;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType};
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;

const CLOSE_CHECK_PERIOD: Duration = Duration::from_millis(5);

pub(super) fn connect_tcp(address: SocketAddr, deadline: Deadline) -> io::Result<TcpStream> {
    // An address that never answers must leave time for the host's others.
    TcpStream::connect_timeout(&address, (deadline.time_left()? / 2).max(Duration::from_millis(1)))
}

pub(super) fn send_tcp(connection: &TcpStream, body: &[u8], deadline: Deadline) -> io::Result<()> {
    write_and_close(connection.as_fd(), body, deadline)?;
    // The receiver may have closed before our bytes reached it, and then its reset is still on the way. The connection
    // has a peer until all that we sent has been either acknowledged or refused.
    while connection.peer_addr().is_ok() {
        std::thread::sleep(deadline.time_left()?.min(CLOSE_CHECK_PERIOD));
    }
    connection.take_error()?.map_or(Ok(()), Err)
}

pub(super) fn send_unix(path: &Path, body: &[u8], deadline: Deadline) -> io::Result<()> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // Connecting waits for as long as the receiver's queue is full, which only this option limits.
    set_socket_timeout(&socket, Timeout::Send, Some(deadline.time_left()?))?;
    let address = SocketAddrUnix::new(path)?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    write_and_close(socket.as_fd(), body, deadline)
}

fn write_and_close(socket: BorrowedFd, mut rest: &[u8], deadline: Deadline) -> io::Result<()> {
    while !rest.is_empty() {
        set_socket_timeout(socket, Timeout::Send, Some(deadline.time_left()?))?;
        let count = retry_on_intr(|| net::send(socket, rest, SendFlags::NOSIGNAL))?;
        rest = &rest[count..];
    }
    match net::shutdown(socket, Shutdown::Write) {
        // The connection has been reset already.
        Err(Errno::NOTCONN) => return Err(Errno::CONNRESET.into()),
        outcome => outcome?,
    }
    let mut ignored = [0; 4096];
    loop {
        set_socket_timeout(socket, Timeout::Recv, Some(deadline.time_left()?))?;
        let (count, _) = retry_on_intr(|| net::recv(socket, &mut ignored, RecvFlags::empty()))?;
        if count == 0 {
            return Ok(());
        }
    }
}
