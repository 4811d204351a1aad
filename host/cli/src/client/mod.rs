//! How commands reach an engine: the daemon's over its socket, another node's over HTTP, or one started in this process.
//! The routes are the same.

mod remote;

pub use remote::{RemoteNode, RemoteOptions};

use crate::config::{Common, Places, SYSTEM_SOCKET, Settings};
use crate::engine::Engine;
use crate::output;
use accelmon_core::files::prepare_private_folder;
use accelmon_core::state::SavedState;
use accelmon_runtime::{Mode, PluginSource};
use accelmon_server::Host;
use accelmon_server::api::{self, ErrorBody};
use accelmon_server::control::Caller;
use anyhow::{Context, anyhow, bail};
use axum::body::Body;
use axum::http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use tokio::net::UnixStream;
use tower::ServiceExt;

/// How long to wait for an answer to begin. A stream may then run for as long as it needs.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The flags of every client command.
#[derive(Clone, Debug, clap::Args)]
pub struct ClientOptions {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten, next_help_heading = "Where to read from")]
    pub common: Common,
}

/// What an engine in this process must have done before the command asks it. Each includes those above it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum EngineNeeds {
    Devices,
    Plugins,
    AllReadings,
    Health,
}

pub enum Client {
    Daemon(SendRequest<Body>),
    Remote(RemoteNode),
    InProcess { engine: Engine, _scratch: Option<TempDir> },
}

enum DaemonSearch {
    Found(Client),
    /// Nothing listens on this default socket.
    NotAt(PathBuf),
}

impl Client {
    /// The daemon, unless the flags describe another engine or there is none at the default socket.
    pub async fn open(common: &Common, needs: EngineNeeds) -> anyhow::Result<Self> {
        Self::open_with_log(common, needs, true).await
    }

    /// `log` is whether an engine in this process may write to stderr.
    pub async fn open_with_log(common: &Common, needs: EngineNeeds, log: bool) -> anyhow::Result<Self> {
        if !common.demo && common.root.is_none() {
            match Self::find_daemon(common).await? {
                DaemonSearch::Found(daemon) => return Ok(daemon),
                DaemonSearch::NotAt(socket) => {
                    output::note(&format!("no daemon at {}; reading the devices directly", socket.display()))
                }
            }
        }
        let settings = common.settle()?;
        if log {
            output::start_log(common.log.unwrap_or(tracing::Level::WARN), false);
        }
        Self::start(common, &settings, PluginSource::Folder(settings.plugins.clone()), needs).await
    }

    /// For commands that make no sense without the daemon.
    pub async fn daemon(common: &Common) -> anyhow::Result<Self> {
        match Self::find_daemon(common).await? {
            DaemonSearch::Found(daemon) => Ok(daemon),
            DaemonSearch::NotAt(socket) => Err(no_daemon(&socket)),
        }
    }

    pub async fn start(
        common: &Common,
        settings: &Settings,
        source: PluginSource,
        needs: EngineNeeds,
    ) -> anyhow::Result<Self> {
        let mut cache = Places::for_this_user().cache;
        let mut scratch = None;
        let saved = if common.state.is_some() {
            cache = settings.state.join("cache");
            SavedState::open(&settings.state)?
        } else {
            // Service accounts and containers often have no home to write to.
            if prepare_private_folder(&cache).is_err() {
                let folder = TempDir::new()?;
                cache = folder.path().into();
                scratch = Some(folder);
            }
            SavedState::in_memory()?
        };
        // Whoever tests a single file decides when it is called.
        let is_single_file = matches!(source, PluginSource::File(_));
        let mut engine = Engine::start(settings, saved, source, cache, Mode::Command)?;
        engine.follow_pods(settings).await;
        if needs >= EngineNeeds::AllReadings {
            engine.read_everything().await;
        }
        if needs >= EngineNeeds::Plugins {
            engine.host.plugins.wait_for_all().await;
        }
        if needs >= EngineNeeds::Plugins && !is_single_file {
            engine.host.plugins.derive_now().await;
        }
        if needs >= EngineNeeds::Health {
            engine.await_silent_devices().await;
            engine.host.health.events.flush();
            engine.host.plugins.check_now(TIMEOUT).await;
        }
        Ok(Self::InProcess { engine, _scratch: scratch })
    }

    /// The engine, if it runs in this process.
    pub fn host(&self) -> Option<Arc<Host>> {
        if let Self::InProcess { engine, .. } = self { Some(engine.host.clone()) } else { None }
    }

    /// Connects to the daemon, if there is one.
    ///
    /// A daemon keeps running after a bad edit of its config, so a bad config is an error only if no daemon answers.
    async fn find_daemon(common: &Common) -> anyhow::Result<DaemonSearch> {
        let settings = common.settle();
        let named =
            common.socket.clone().or(settings.as_ref().ok().and_then(|settings| settings.config.socket.clone()));
        let system = named.is_none().then(|| PathBuf::from(SYSTEM_SOCKET));
        let socket = named.unwrap_or_else(|| Places::for_this_user().socket);
        for path in std::iter::once(socket.clone()).chain(system) {
            match UnixStream::connect(&path).await {
                Ok(stream) => {
                    let (sender, connection) = handshake(TokioIo::new(stream)).await?;
                    tokio::spawn(connection);
                    return Ok(DaemonSearch::Found(Self::Daemon(sender)));
                }
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
                Err(error) => bail!("cannot reach the daemon at {}: {error}", path.display()),
            }
        }
        settings?;
        if common.socket.is_some() { Err(no_daemon(&socket)) } else { Ok(DaemonSearch::NotAt(socket)) }
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        parse(self.send(Request::get(path).body(Body::empty())?).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&mut self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        parse(self.stream(path, body).await?.body).await
    }

    /// Posts a request whose answer is a line of JSON at a time.
    pub async fn stream(&mut self, path: &str, body: &impl Serialize) -> anyhow::Result<JsonLines> {
        let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
        Ok(JsonLines { body: self.send(request.body(serde_json::to_vec(body)?.into())?).await?, buffer: Vec::new() })
    }

    async fn send(&mut self, mut request: Request<Body>) -> anyhow::Result<Body> {
        let response: Response<Body> = match self {
            Self::Daemon(sender) => {
                let exchange = async {
                    sender.ready().await?;
                    sender.send_request(request).await
                };
                let answer = tokio::time::timeout(TIMEOUT, exchange).await;
                answer
                    .map_err(|_| anyhow!("the daemon did not answer in {TIMEOUT:?}"))?
                    .context(HUNG_UP)?
                    .map(Body::new)
            }
            Self::Remote(remote) => remote.get(request.uri()).await?,
            Self::InProcess { engine, .. } => {
                request.extensions_mut().insert(Caller::own());
                api::control_routes(engine.host.clone()).oneshot(request).await?
            }
        };
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let status = response.status();
        match parse(response.into_body()).await {
            Ok(ErrorBody { error }) => bail!(error),
            Err(_) => bail!("the daemon answered {status}"),
        }
    }
}

const HUNG_UP: &str = "the daemon hung up";

/// An answer that arrives as one JSON value a line.
pub struct JsonLines {
    body: Body,
    buffer: Vec<u8>,
}

impl JsonLines {
    /// The next value. Callers stop at the last value that they expect, so the end of the stream is an error.
    pub async fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                return Ok(serde_json::from_slice(self.buffer.drain(..=searched + end).as_slice())?);
            }
            searched = self.buffer.len();
            let frame = self.body.frame().await.and_then(Result::ok).context(HUNG_UP)?;
            self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}

async fn parse<T: DeserializeOwned>(body: Body) -> anyhow::Result<T> {
    let bytes = body.collect().await.context(HUNG_UP)?.to_bytes();
    serde_json::from_slice(&bytes).context("cannot read the daemon's answer; is it the same version?")
}

fn no_daemon(socket: &Path) -> anyhow::Error {
    anyhow!("no daemon is listening at {}; start `accelmon serve`, or name its --socket", socket.display())
}
