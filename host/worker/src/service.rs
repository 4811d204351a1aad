//! The types that tie a worker's role, its requests and their replies together.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::sync::Arc;

/// Anything that can cross between the daemon and a worker.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for T {}

/// What the daemon and one kind of worker say to each other.
///
/// The daemon sends one `Start`. The worker answers with `Hello` and then serves requests, or with `Refusal` and ends.
pub trait Service: 'static {
    type Start: Message;
    type Hello: Message;
    type Refusal: Message;
    /// Each request holds a [`ReplyTo`], which gives the type of its reply.
    type Request: Message;
}

/// The requests of a service that does all of its work at the start.
#[derive(Serialize, Deserialize)]
pub enum NoRequests {}

/// The place in a request for a reply of type `R`. It takes no bytes, and holds both ends to the same type.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct ReplyTo<R>(PhantomData<fn(R)>);

impl<R: Message> ReplyTo<R> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    pub fn with(self, reply: R) -> Reply {
        Reply(postcard::to_stdvec(&reply))
    }
}

/// An encoded reply. Only the request's own [`ReplyTo`] can make one.
pub struct Reply(pub(crate) postcard::Result<Vec<u8>>);

/// Answers requests in the worker.
pub enum Handler<Request> {
    /// Takes one request at a time on the main thread, so the worker has no other thread unless a library starts one.
    Serial(Box<dyn FnMut(Request) -> Reply>),
    /// Takes requests on a thread for each connection, so a request that hangs holds up no other.
    Concurrent(Arc<dyn Fn(Request) -> Reply + Send + Sync>),
}

impl<Request> Handler<Request> {
    pub fn serial(handle: impl FnMut(Request) -> Reply + 'static) -> Self {
        Self::Serial(Box::new(handle))
    }
}

impl Handler<NoRequests> {
    pub fn none() -> Self {
        Self::serial(|request| match request {})
    }
}

/// What starting a service in a worker gives.
pub type Started<S> = Result<(<S as Service>::Hello, Handler<<S as Service>::Request>), <S as Service>::Refusal>;

/// One implementation of a service, under the name that `accelmon worker ROLE` takes.
pub struct Role<S: Service> {
    pub name: &'static str,
    pub(crate) start: fn(S::Start) -> Started<S>,
}

impl<S: Service> Role<S> {
    /// `start` runs in the worker, while that process still has one thread.
    pub const fn new(name: &'static str, start: fn(S::Start) -> Started<S>) -> Self {
        Self { name, start }
    }
}

impl<S: Service> Clone for Role<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Service> Copy for Role<S> {}

/// For a value that travels inside a message whose other readers do not know its type.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can always be encoded")
}

/// The reverse of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    Ok(postcard::from_bytes(bytes)?)
}
