//! Settings: flags beat `ACCELMON_*` variables, which beat the config file, which beats the defaults.

mod file;
mod http;
mod places;
mod rdc;
#[cfg(test)]
mod reference;
mod values;

pub use file::{Config, ConfiguredVendors};
pub use http::HttpSecurity;
pub use places::{Places, SYSTEM_SOCKET};
pub use rdc::{RdcFlags, RdcPort};
pub use values::{AmdDriver, Listen};

use accelmon_server::kubelet;
use anyhow::ensure;
use clap::builder::BoolishValueParser;
use std::path::PathBuf;

/// The flags that the daemon and its clients share.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Common {
    /// The config file [default: /etc/accelmon/config.toml for root, else ~/.config/accelmon/config.toml]
    #[arg(long, env = "ACCELMON_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use simulated devices instead of hardware
    #[arg(long, env = "ACCELMON_DEMO", value_parser = BoolishValueParser::new())]
    pub demo: bool,
    /// Read sys/ and proc/ under this folder instead of /
    #[arg(long, env = "ACCELMON_ROOT", value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Where AMD GPUs' readings come from [default: amdgpu]
    #[arg(long, env = "ACCELMON_AMD_DRIVER", value_name = "DRIVER", ignore_case = true)]
    pub amd_driver: Option<AmdDriver>,
    /// The plugin folder
    #[arg(long, env = "ACCELMON_PLUGINS", value_name = "DIR")]
    pub plugins: Option<PathBuf>,
    /// The folder for saved state and compiled plugins
    #[arg(long, env = "ACCELMON_STATE", value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The daemon's control socket
    #[arg(long, env = "ACCELMON_SOCKET", value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// What to log: error, warn, info or debug
    #[arg(long, env = "ACCELMON_LOG", value_name = "LEVEL")]
    pub log: Option<tracing::Level>,
}

/// The settings in force, after flags, variables, the config file and the defaults have been combined.
pub struct Settings {
    pub config: Config,
    /// The config file, if there is one.
    pub file: Option<PathBuf>,
    pub demo: bool,
    pub root: PathBuf,
    pub plugins: PathBuf,
    pub state: PathBuf,
    pub socket: PathBuf,
    pub credentials: PathBuf,
    pub commands: PathBuf,
    pub output: PathBuf,
    /// The kubelet's pod-resources socket, which need not exist.
    pub kubelet: Option<PathBuf>,
}

impl Common {
    pub fn settle(&self) -> anyhow::Result<Settings> {
        let places = Places::for_this_user();
        let file = self.config.clone().or_else(|| places.config.exists().then(|| places.config.clone()));
        let overrides: Vec<_> = self.amd_driver.iter().map(|driver| ("amd_driver", driver.to_string())).collect();
        let config = Config::read(file.as_deref(), &overrides)?;
        let choose = |flag: &Option<PathBuf>, configured: &Option<PathBuf>, default| {
            std::path::absolute(flag.clone().or(configured.clone()).unwrap_or(default))
        };
        // The demo has its own state, so that real devices are not compared with what is remembered of simulated ones.
        let default_state = if self.demo { places.state.join("demo") } else { places.state };
        let root = choose(&self.root, &config.root, "/".into())?;
        ensure!(root.is_dir(), "the root {} is not a folder", root.display());
        let state = choose(&self.state, &config.state, default_state)?;
        let config_file = self.config.as_ref().unwrap_or(&places.config);
        // The demo asks no kubelet by default, since real pods have no simulated devices.
        let usual_kubelet = (!self.demo).then(|| root.join(kubelet::USUAL_SOCKET));
        Ok(Settings {
            kubelet: config.kubernetes.socket.clone().or(usual_kubelet).filter(|_| config.kubernetes.enabled),
            credentials: choose(&None, &config.credentials, config_file.with_file_name("credentials"))?,
            commands: choose(&None, &config.commands, config_file.with_file_name("commands"))?,
            output: choose(&None, &config.output, state.join("output"))?,
            demo: self.demo,
            root,
            plugins: choose(&self.plugins, &config.plugins, places.plugins)?,
            state,
            // This path is not made absolute, since a socket's path may have only 107 bytes.
            socket: self.socket.clone().or(config.socket.clone()).unwrap_or(places.socket),
            config,
            file,
        })
    }
}
