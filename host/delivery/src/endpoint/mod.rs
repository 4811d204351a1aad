//! An entry of a sidecar's `[endpoints]`: makes a guest's requests, below one URL and with the host's credentials.

mod masking;
mod target;

use crate::http::headers::header_value;
use crate::http::{HttpServer, describe};
use crate::keys::DestinationKeys;
use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use masking::Mask;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant};
use ureq::Body;

/// `TRACE` would repeat the credentials, and `CONNECT` would reach another host.
const METHODS: [Method; 7] =
    [Method::GET, Method::HEAD, Method::OPTIONS, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
const METHODS_WITH_BODY: [Method; 3] = [Method::POST, Method::PUT, Method::PATCH];
/// The daemon holds both bodies for every request in flight.
const MAX_REQUEST: ByteSize = ByteSize::mib(1);
const MAX_REPLY: ByteSize = ByteSize::mib(4);

pub struct Endpoint {
    server: HttpServer,
    methods: Vec<Method>,
}

/// All of this is the guest's choice.
pub struct GuestRequest {
    pub method: String,
    pub path: String,
    pub content_type: String,
    pub body: Vec<u8>,
}

/// This holds none of the secrets that were sent.
pub struct GuestResponse {
    pub status: u16,
    pub content_type: String,
    pub body: Vec<u8>,
}

impl Endpoint {
    /// `table` is how errors name the keys' place, such as `endpoints.bmc`.
    pub fn new(keys: &DestinationKeys, table: &str, credentials: &Path) -> anyhow::Result<Self> {
        if let Some(key) = keys.first_output_key() {
            bail!("{table}.{key}: only [output] takes it");
        }
        let methods = match &keys.methods {
            Some(names) => names.iter().map(|name| find_method(name, &METHODS)).collect(),
            None => Some(vec![Method::GET]),
        };
        let methods = methods.filter(|methods| !methods.is_empty());
        let methods = methods.with_context(|| format!("{table}.methods: list one or more of {METHODS:?}"))?;
        Ok(Self { server: HttpServer::new(keys, table, credentials)?, methods })
    }

    /// Waits for the whole reply, for at most `timeout` or the endpoint's own. No error quotes a URL or a secret.
    pub fn send(&self, request: &GuestRequest, timeout: Duration) -> anyhow::Result<GuestResponse> {
        let timeout = timeout.min(self.server.timeout);
        let head = self.request_head(request)?;
        let (mut response, mut secrets) = if METHODS_WITH_BODY.contains(head.method()) {
            ensure!(request.body.len() as u64 <= MAX_REQUEST.0, "the request's body has more than {MAX_REQUEST}");
            self.server.call(head.map(|()| request.body.as_slice()), timeout)?
        } else {
            ensure!(request.body.is_empty(), "a {} request takes no body", head.method());
            self.call_without_body(head, timeout)?
        };
        let body = read_body(&mut response, timeout)?;
        secrets.extend(target::query_secrets(&self.server.url));
        let mask = Mask::new(&secrets);
        let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        Ok(GuestResponse {
            status: response.status().as_u16(),
            content_type: String::from_utf8_lossy(&mask.apply(content_type)).into(),
            body: mask.apply(&body),
        })
    }

    /// A server may close a kept connection just as it is used again, so a request that changes nothing gets a second try.
    fn call_without_body(&self, head: Request<()>, timeout: Duration) -> anyhow::Result<(Response<Body>, Vec<String>)> {
        let began = Instant::now();
        match self.server.call(head.clone(), timeout) {
            Err(error) if head.method().is_safe() && error.downcast_ref().is_some_and(is_hang_up) => {
                self.server.call(head, timeout.saturating_sub(began.elapsed()))
            }
            answered => answered,
        }
    }

    fn request_head(&self, request: &GuestRequest) -> anyhow::Result<Request<()>> {
        let method = find_method(&request.method, &self.methods);
        let method = method.with_context(|| format!("the method is not among its methods, {:?}", self.methods))?;
        let url = self.server.origin() + &target::join(&self.server.url, &request.path)?;
        let mut head = Request::builder().method(method).uri(url);
        if !request.content_type.is_empty() {
            head = head.header(CONTENT_TYPE, header_value(&request.content_type)?);
        }
        head.body(()).map_err(|_| anyhow!("the path is not allowed: it has a character that must be percent-encoded"))
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

fn find_method(name: &str, methods: &[Method]) -> Option<Method> {
    methods.iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim())).cloned()
}

fn read_body(response: &mut Response<Body>, timeout: Duration) -> anyhow::Result<Vec<u8>> {
    let mut encodings = response.headers().get_all(CONTENT_ENCODING).iter();
    let is_plain = encodings.all(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"identity"));
    ensure!(is_plain, "the reply is compressed, so it cannot be checked for secrets");
    let mut body = Vec::new();
    let read = response.body_mut().as_reader().take(MAX_REPLY.0 + 1).read_to_end(&mut body);
    read.map_err(|error| describe(error.into(), timeout))?;
    ensure!(body.len() as u64 <= MAX_REPLY.0, "the reply has more than {MAX_REPLY}");
    Ok(body)
}
