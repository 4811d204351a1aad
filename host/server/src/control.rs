//! The control socket: the same routes as HTTP and those that act, for callers known by their credentials.

use crate::connections::{self, Connections};
use crate::stalls::StallLimit;
use crate::{Host, api};
use anyhow::{Context, bail, ensure};
use axum::Extension;
use rustix::process::{getegid, geteuid};
use std::fs;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tower::Layer;
use uzers::os::unix::GroupExt;

const MAX_CONNECTIONS: usize = 128;
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// Limits look-ups in the user database, which may be on the network. Each one that hangs holds a thread.
static LOOK_UPS: Semaphore = Semaphore::const_new(4);

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub uid: u32,
    /// `None` for a process that our PID namespace cannot see.
    pub pid: Option<u32>,
    /// Root, the daemon's user, or a member of its group.
    pub privileged: bool,
}

impl Caller {
    /// This process itself.
    pub fn own() -> Self {
        Self { uid: geteuid().as_raw(), pid: Some(std::process::id()), privileged: true }
    }

    async fn identify(peer: UCred) -> Self {
        let uid = peer.uid();
        let pid = peer.pid().and_then(|pid| pid.try_into().ok()).filter(|&pid| pid != 0);
        let group = getegid().as_raw();
        let is_member = move || {
            let (user, group) = uzers::get_user_by_uid(uid).zip(uzers::get_group_by_gid(group))?;
            Some(group.members().iter().any(|member| member == user.name()))
        };
        let look_up = async {
            let permit = LOOK_UPS.acquire().await.ok()?;
            let task = tokio::task::spawn_blocking(move || {
                // The thread holds the permit, since it runs on after the timeout.
                let _permit = permit;
                is_member()
            });
            task.await.ok()?
        };
        // If the user database does not answer, the caller can still do all that anyone can.
        let privileged = uid == 0
            || uid == geteuid().as_raw()
            || peer.gid() == group
            || tokio::time::timeout(LOOK_UP_TIMEOUT, look_up).await == Ok(Some(true));
        Self { uid, pid, privileged }
    }
}

/// Removes its file when dropped.
pub struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    pub async fn bind(path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        if let Ok(existing) = path.symlink_metadata() {
            ensure!(
                existing.file_type().is_socket(),
                "{shown} exists and is not a socket; choose another with --socket"
            );
            if UnixStream::connect(path).await.is_ok() {
                bail!("another accelmon is listening on {shown}; stop it, or choose another with --socket");
            }
            fs::remove_file(path).with_context(|| format!("cannot remove the stale socket {shown}"))?;
        }
        let bind = || {
            fs::DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap_or(Path::new("")))?;
            let listener = UnixListener::bind(path)?;
            // Anyone may connect. What they may do depends on who they are.
            fs::set_permissions(path, fs::Permissions::from_mode(0o666)).map(|()| listener)
        };
        let listener = bind().with_context(|| format!("cannot listen on {shown}; choose another with --socket"))?;
        Ok(Self { listener, path: path.into() })
    }

    pub async fn serve(&self, host: Arc<Host>) -> ! {
        let routes = api::control_routes(host);
        let mut open = Connections::new(MAX_CONNECTIONS);
        let stall_limit = StallLimit::new();
        loop {
            let (stream, _) = connections::accept(|| self.listener.accept()).await;
            let Ok(peer) = stream.peer_cred() else { continue };
            let routes = routes.clone();
            let stream = stall_limit.guard(stream);
            open.spawn(peer.uid(), async move {
                let caller = Caller::identify(peer).await;
                connections::serve_http(stream, axum::Router::new().fallback_service(Extension(caller).layer(routes)))
                    .await;
            });
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
