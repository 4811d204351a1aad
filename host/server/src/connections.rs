//! Limits the number of open connections, in such a way that a peer with many cannot keep another peer out.

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;

/// A connection that sends no complete request for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_REQUEST_HEAD_BYTES: usize = 32 << 10;

/// The open connections of one listener, oldest first. Dropping it closes them.
pub struct Connections<P> {
    open: Vec<(P, AbortHandle)>,
    limit: usize,
}

impl<P: Copy + Eq + Hash> Connections<P> {
    pub fn new(limit: usize) -> Self {
        Self { open: Vec::new(), limit }
    }

    /// At the limit, the peer with the most connections loses its oldest.
    pub fn spawn(&mut self, peer: P, serve: impl Future<Output = ()> + Send + 'static) {
        self.open.retain(|(_, task)| !task.is_finished());
        if self.open.len() >= self.limit {
            let mut counts = HashMap::<P, usize>::new();
            for (peer, _) in &self.open {
                *counts.entry(*peer).or_default() += 1;
            }
            let most = counts.values().max();
            if let Some(oldest) = self.open.iter().position(|(peer, _)| counts.get(peer) == most) {
                let (_, task) = self.open.remove(oldest);
                task.abort();
            }
        }
        self.open.push((peer, tokio::spawn(serve).abort_handle()));
    }
}

impl<P> Drop for Connections<P> {
    fn drop(&mut self) {
        for (_, task) in &self.open {
            task.abort();
        }
    }
}

pub async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_REQUEST_HEAD_BYTES);
    // An error here concerns only this client, and logging it would let any client flood the log.
    server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await.ok();
}

/// Retries until a connection is accepted. It pauses after an error, since a lack of descriptors would make it spin.
pub async fn accept<T, F: Future<Output = std::io::Result<T>>>(mut next: impl FnMut() -> F) -> T {
    loop {
        match next().await {
            Ok(connection) => return connection,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
