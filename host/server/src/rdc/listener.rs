//! The RDC port: admits connections, and serves gRPC on them within bounds.

use super::proto::rdc_admin_server::{self, RdcAdminServer};
use super::proto::rdc_api_server::{self, RdcApiServer};
use super::proto::rsmi_server::{self, RsmiServer};
use super::{Rdc, TestNumbers, proto};
use crate::Host;
use crate::connections::{self, Connections};
use crate::tls::Tls;
use futures_util::future::Either;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tower::Service;

/// The limit for established connections, and again for those in their handshake, so that strangers who never finish
/// a handshake cannot push out a client.
const MAX_CONNECTIONS: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CALLS_PER_CONNECTION: u32 = 16;
/// The largest honest request is a diagnostic's config of a few KiB.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// Pings detect a client that has vanished, so that its diagnostics are stopped.
const PING_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct GrpcServices {
    /// Called directly, since routing would cost a good part of a call.
    api: RdcApiServer<Rdc>,
    others: Routes,
}

/// Without `tls`, anyone who can connect is served. Returns only if it cannot start.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Tls>,
    test_numbers: Option<TestNumbers>,
    host: Arc<Host>,
) -> anyhow::Result<std::convert::Infallible> {
    let rdc = Rdc::start(host, test_numbers, tls.is_some())?;
    let services = GrpcServices::new(rdc).await?;
    let tls = tls.map(Arc::new);
    let established = Arc::new(Mutex::new(Connections::new(MAX_CONNECTIONS)));
    let mut arriving = Connections::new(MAX_CONNECTIONS);
    loop {
        let (stream, peer) = connections::accept(|| listener.accept()).await;
        let admission = admit(stream, peer.ip(), tls.clone(), services.clone(), established.clone());
        arriving.spawn(peer.ip(), async move {
            if let Ok(Err(error)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, admission).await {
                tracing::debug!("the RDC client at {peer} was refused: {error:#}");
            }
        });
    }
}

async fn admit(
    stream: TcpStream,
    peer: IpAddr,
    tls: Option<Arc<Tls>>,
    services: GrpcServices,
    established: Arc<Mutex<Connections<IpAddr>>>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    anyhow::ensure!(stream.peek(&mut [0]).await? > 0, "it sent nothing");
    if let Some(tls) = tls {
        let stream = tls.acceptor().await.accept(stream).await?;
        established.lock().spawn(peer, services.answer(stream));
    } else {
        established.lock().spawn(peer, services.answer(stream));
    }
    Ok(())
}

impl GrpcServices {
    async fn new(rdc: Arc<Rdc>) -> anyhow::Result<Self> {
        let (reporter, health) = tonic_health::server::health_reporter();
        for service in [rdc_api_server::SERVICE_NAME, rsmi_server::SERVICE_NAME, rdc_admin_server::SERVICE_NAME] {
            reporter.set_service_status(service, ServingStatus::Serving).await;
        }
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let others = Routes::new(RsmiServer::from_arc(rdc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(RdcAdminServer::from_arc(rdc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(health.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MAX_MESSAGE_BYTES));
        let api = RdcApiServer::from_arc(rdc).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { api, others: others.prepare() })
    }

    async fn answer(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let route = service_fn(move |request: hyper::Request<Incoming>| {
            if request.uri().path().split('/').nth(1) == Some(rdc_api_server::SERVICE_NAME) {
                Either::Left(self.api.clone().call(request))
            } else {
                Either::Right(self.others.clone().call(request))
            }
        });
        let mut server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        server.timer(TokioTimer::new()).keep_alive_interval(PING_PERIOD).auto_date_header(false);
        server.max_concurrent_streams(MAX_CALLS_PER_CONNECTION);
        // An error here concerns only this client, and logging it would let any client flood the log.
        server.serve_connection(TokioIo::new(stream), route).await.ok();
    }
}
