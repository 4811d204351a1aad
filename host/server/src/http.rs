//! The read-only HTTP port.

use crate::connections::{self, Connections};
use crate::{Host, api};
use anyhow::anyhow;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::net::TcpListener;

const MAX_CONNECTIONS: usize = 256;

/// `flag` is the option that chooses another address.
pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop what listens there, or choose another with {flag}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with {flag}"),
    })
}

pub async fn serve(listener: TcpListener, host: Arc<Host>) -> ! {
    let (routes, mut open) = (api::public_routes(host), Connections::new(MAX_CONNECTIONS));
    loop {
        let (stream, peer) = connections::accept(|| listener.accept()).await;
        stream.set_nodelay(true).ok();
        open.spawn(peer.ip(), connections::serve_http(stream, routes.clone()));
    }
}
