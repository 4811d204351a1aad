//! A blocking gRPC client of the service `rdc.RdcAPI`.

use super::messages::Status;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct RdcClient {
    runtime: Runtime,
    address: String,
    sender: SendRequest<Body>,
}

impl RdcClient {
    pub fn connect(address: String) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let stream = runtime.block_on(TcpStream::connect(&address)).unwrap();
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = runtime.block_on(handshake).unwrap();
        runtime.spawn(connection);
        Self { runtime, address, sender }
    }

    pub fn call<R: Message + Default + 'static>(&self, method: &str, request: impl Message + 'static) -> R {
        // On the wire, a single reply is a stream with one message.
        let mut replies = self.stream(method, request);
        let reply = self.next(&mut replies).expect("a reply");
        assert!(self.next(&mut replies).is_none(), "{method} gave a second reply");
        reply
    }

    /// Makes a call, and returns only RDC's status code.
    pub fn status_of(&self, method: &str, request: impl Message + 'static) -> u32 {
        self.call::<Status>(method, request).status
    }

    #[track_caller]
    pub fn expect_ok(&self, method: &str, request: impl Message + 'static) {
        assert_eq!(self.status_of(method, request), 0, "{method}");
    }

    pub fn stream<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Streaming<R> {
        let mut sender = self.sender.clone();
        let transport = tower::service_fn(move |request| sender.send_request(request));
        let mut grpc = Grpc::with_origin(transport, format!("http://{}", self.address).parse().unwrap());
        let path = format!("/rdc.RdcAPI/{method}").parse().unwrap();
        let response = self.finish(grpc.server_streaming(Request::new(request), path, ProstCodec::default()));
        response.unwrap().into_inner()
    }

    /// `None` once the server has ended the stream.
    pub fn next<R>(&self, stream: &mut Streaming<R>) -> Option<R> {
        self.finish(stream.message()).unwrap()
    }

    fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, future).await }).expect("the RDC port answers")
    }
}
