//! Asks the kubelet which containers have which devices.

mod messages;
mod naming;

use accelmon_core::Node;
use accelmon_core::names::KubernetesNames;
use accelmon_core::owners::Pods;
use anyhow::Context;
use hyper_util::rt::{TokioExecutor, TokioIo};
use messages::PodList;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::UnixStream;
use tokio::task::JoinSet;

pub const USUAL_SOCKET: &str = "var/lib/kubelet/pod-resources/kubelet.sock";

const PERIOD: Duration = Duration::from_secs(5);
/// On a node that has no kubelet, it may yet start.
const SEARCH_PERIOD: Duration = Duration::from_secs(15);
const TIMEOUT: Duration = Duration::from_secs(2);
/// The kubelet's restart should not break every series that has a pod's labels.
const TOLERATED_FAILURES: u32 = 2;
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// Keeps the node's pods current until it is dropped.
pub struct Follower {
    _task: JoinSet<()>,
}

struct KubeletPoller {
    node: Arc<Node>,
    socket: PathBuf,
    vendors: Vec<KubernetesNames>,
    failures: u32,
}

/// Returns after the first look.
pub async fn follow(node: Arc<Node>, socket: PathBuf, vendors: Vec<KubernetesNames>) -> Follower {
    let mut poller = KubeletPoller { node, socket, vendors, failures: TOLERATED_FAILURES };
    let mut pause = poller.poll().await;
    let mut task = JoinSet::new();
    task.spawn(async move {
        loop {
            tokio::time::sleep(pause).await;
            pause = poller.poll().await;
        }
    });
    Follower { _task: task }
}

impl KubeletPoller {
    /// Returns the time until the next look.
    async fn poll(&mut self) -> Duration {
        let was = self.node.pods();
        let is_missing = self.socket.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        // Once there has been a kubelet, its pods may outlast its socket.
        if is_missing && was == Pods::NoKubelet {
            return SEARCH_PERIOD;
        }
        match tokio::time::timeout(TIMEOUT, list(&self.socket)).await.context("no answer").flatten() {
            Ok(list) => {
                self.failures = 0;
                self.node.set_pods(Pods::Known(naming::owners(&self.node, &self.vendors, &list)));
            }
            Err(_) if self.failures < TOLERATED_FAILURES => self.failures += 1,
            Err(error) => {
                let why = format!("cannot ask the kubelet at {}: {error:#}", self.socket.display());
                if !matches!(was, Pods::Unknown(_)) {
                    tracing::warn!("{}", accelmon_core::text::printable(&why));
                }
                self.node.set_pods(Pods::Unknown(why));
            }
        }
        PERIOD
    }
}

async fn list(socket: &Path) -> anyhow::Result<PodList> {
    let stream = TokioIo::new(UnixStream::connect(socket).await?);
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    let channel = tower::service_fn(|request: hyper::Request<tonic::body::Body>| sender.send_request(request));
    let mut client = tonic::client::Grpc::with_origin(channel, hyper::Uri::from_static("http://localhost"))
        .max_decoding_message_size(MAX_ANSWER_BYTES);
    let mut driving = JoinSet::new();
    driving.spawn(connection);
    let request = tonic::Request::new(());
    let method = "/v1.PodResourcesLister/List".try_into()?;
    let answer = client.unary(request, method, tonic_prost::ProstCodec::default()).await;
    Ok(answer.map_err(|status| anyhow::anyhow!("{} ({:?})", status.message(), status.code()))?.into_inner())
}
