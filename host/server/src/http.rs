//! The read-only HTTP port.

use crate::connections::{self, Connections};
use crate::stalls::StallLimit;
use crate::tls::Tls;
use crate::token::Token;
use crate::{Host, api};
use anyhow::anyhow;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;

const MAX_CONNECTIONS: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Security {
    pub tls: Option<Arc<Tls>>,
    pub token: Option<Token>,
}

/// `flag` is the option that chooses another address.
pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop what listens there, or choose another with {flag}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with {flag}"),
    })
}

pub async fn serve(listener: &TcpListener, Security { tls, token }: Security, host: Arc<Host>) -> ! {
    let routes = api::public_routes(host, token);
    let mut open = Connections::new(MAX_CONNECTIONS);
    let stall_limit = StallLimit::new();
    loop {
        let (stream, peer) = connections::accept(|| listener.accept()).await;
        stream.set_nodelay(true).ok();
        let stream = stall_limit.guard(stream);
        let routes = routes.clone();
        let tls = tls.clone();
        open.spawn(peer.ip(), async move {
            let Some(tls) = tls else { return connections::serve_http(stream, routes).await };
            let handshake = async { tls.acceptor().await.accept(stream).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
                connections::serve_http(stream, routes).await;
            }
        });
    }
}
