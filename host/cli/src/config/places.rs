//! The default files and folders: the system's for root, the XDG ones for anybody else.

use std::env;
use std::path::PathBuf;

pub const SYSTEM_SOCKET: &str = "/run/accelmon/control.sock";

pub struct Places {
    pub config: PathBuf,
    pub plugins: PathBuf,
    pub state: PathBuf,
    pub socket: PathBuf,
    /// Compiled plugins, for commands that run without a daemon and so leave its state alone.
    pub cache: PathBuf,
}

impl Places {
    pub fn for_this_user() -> Self {
        let (config, state, socket) = if rustix::process::geteuid().is_root() {
            ("/etc/accelmon".into(), "/var/lib/accelmon".into(), SYSTEM_SOCKET.into())
        } else {
            let state = xdg("XDG_STATE_HOME", ".local/state");
            let socket = xdg("XDG_RUNTIME_DIR", ".local/state").join("control.sock");
            (xdg("XDG_CONFIG_HOME", ".config"), state, socket)
        };
        let cache = xdg("XDG_CACHE_HOME", ".cache");
        Self { config: config.join("config.toml"), plugins: config.join("plugins"), state, socket, cache }
    }
}

fn xdg(variable: &str, under_home: &str) -> PathBuf {
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    set.unwrap_or_else(|| env::home_dir().unwrap_or_else(|| "/".into()).join(under_home)).join("accelmon")
}
