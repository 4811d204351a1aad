//! Writes a batch to a TCP, UDP or Unix socket.

mod datagrams;
mod stream;

use crate::sender::DeliveryError;
use accelmon_worker::command::timed_out;
use anyhow::{Context, anyhow, ensure};
use http::uri::Authority;
use rustix::io::Errno;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// With its headers, a datagram of this size fits into one Ethernet frame.
const DEFAULT_UDP_BYTES: u16 = 1432;
/// A syslog socket takes each datagram for one message, so each line goes alone.
const DEFAULT_UNIX_BYTES: u16 = 0;

#[derive(Clone)]
pub struct Socket {
    pub(crate) address: SocketAddress,
    pub(crate) datagram_bytes: Option<u16>,
    pub(crate) timeout: Duration,
}

#[derive(Clone)]
pub(crate) enum SocketAddress {
    Tcp(Authority),
    Udp(Authority),
    Unix(PathBuf),
}

impl SocketAddress {
    /// The result is shown to every user, so it may hold no login and no path.
    pub fn host_and_port(text: &str) -> anyhow::Result<Authority> {
        let is_plain = |authority: &Authority| {
            authority.port_u16() > Some(0) && !authority.host().is_empty() && !authority.as_str().contains('@')
        };
        let authority = text.trim_end_matches('/').parse().ok().filter(is_plain);
        authority.context("it must have a host and a port, and nothing else")
    }

    pub fn unix(path: &str, allowed: &[PathBuf]) -> anyhow::Result<Self> {
        let path = Path::new(path);
        ensure!(path.is_absolute(), "a socket's path must be absolute, so three slashes follow unix:");
        ensure!(
            allowed.iter().any(|socket| socket == path),
            "the socket is not among {allowed:?}; add it to sockets in [plugin_policy] of the main config"
        );
        Ok(Self::Unix(path.into()))
    }
}

impl fmt::Display for SocketAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(authority) => write!(formatter, "tcp://{authority}"),
            Self::Udp(authority) => write!(formatter, "udp://{authority}"),
            Self::Unix(path) => write!(formatter, "unix://{}", path.display()),
        }
    }
}

impl Socket {
    pub(crate) fn send(&self, body: &[u8]) -> Result<(), DeliveryError> {
        self.try_send(body).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                timed_out(self.timeout).context("the receiver has not taken the batch").into()
            }
            // No later attempt could send that line either.
            _ if is_errno(&error, Errno::MSGSIZE) => {
                DeliveryError::refused(anyhow!("a line is too long for a datagram; the batch's other lines were sent"))
            }
            _ => anyhow!("the receiver has not taken the batch: {error}").into(),
        })
    }

    fn try_send(&self, body: &[u8]) -> io::Result<()> {
        let deadline = Deadline { started: Instant::now(), timeout: self.timeout };
        let cut = |default| datagrams::cut(body, self.datagram_bytes.unwrap_or(default).into());
        match &self.address {
            SocketAddress::Tcp(authority) => {
                let connection = try_each_address(authority, |address| stream::connect_tcp(address, deadline))?;
                stream::send_tcp(&connection, body, deadline)
            }
            SocketAddress::Udp(authority) => {
                let datagrams = cut(DEFAULT_UDP_BYTES);
                try_each_address(authority, |address| datagrams::send_udp(address, &datagrams, deadline))
            }
            SocketAddress::Unix(path) => match stream::send_unix(path, body, deadline) {
                Err(error) if is_errno(&error, Errno::PROTOTYPE) => {
                    datagrams::send_unix(path, &cut(DEFAULT_UNIX_BYTES), deadline)
                }
                outcome => outcome,
            },
        }
    }
}

/// The time that one batch may take in all.
#[derive(Clone, Copy)]
struct Deadline {
    started: Instant,
    timeout: Duration,
}

impl Deadline {
    fn time_left(self) -> io::Result<Duration> {
        let left = self.timeout.saturating_sub(self.started.elapsed());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

/// A name such as `localhost` has several addresses, and the receiver may listen on only one.
fn try_each_address<T>(authority: &Authority, attempt: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    let mut outcome = Err(io::Error::other("its host has no address"));
    for address in authority.as_str().to_socket_addrs()? {
        outcome = attempt(address);
        let is_worth_another = outcome.as_ref().is_err_and(|error| !is_errno(error, Errno::MSGSIZE));
        if !is_worth_another {
            break;
        }
    }
    outcome
}

fn is_errno(error: &io::Error, errno: Errno) -> bool {
    Errno::from_io_error(error) == Some(errno)
}
