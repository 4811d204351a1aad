//! `accelmon serve`.

mod http_port;
mod reload;
mod systemd;

use crate::config::{Common, Listen, RdcFlags, RdcPort};
use crate::engine::Engine;
use crate::output;
use accelmon_core::Node;
use accelmon_core::driver::FindingLevel;
use accelmon_core::state::SavedState;
use accelmon_core::text::printable;
use accelmon_runtime::{Mode, PluginSource};
use accelmon_server::control::ControlSocket;
use accelmon_server::rdc;
use futures_util::future::OptionFuture;
use http_port::HttpPort;
use std::os::unix::fs::DirBuilderExt;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

/// For the sinks' last batches. What is not delivered by then waits in the spool.
const FLUSH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);
const FIRST_CHECKS_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    common: Common,
    /// Where to serve metrics and the API, or "off" [default: 127.0.0.1:9477]
    #[arg(long, env = "ACCELMON_HTTP", value_name = "ADDR")]
    http: Option<Listen>,
    #[command(flatten, next_help_heading = "In place of rdcd")]
    rdc: RdcFlags,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        output::start_log(self.common.log.unwrap_or(tracing::Level::INFO), true);
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut engine = None;
        tokio::select! {
            failed = self.serve(&mut engine) => return failed,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        systemd::stopping();
        if let Some(engine) = engine {
            // The node stops before the connections end, since the end of a release would open the devices again.
            engine.host.node.stop();
            engine.host.plugins.flush(FLUSH_TIMEOUT).await;
        }
        info!("stopped");
        Ok(ExitCode::SUCCESS)
    }

    /// Returns only if it cannot start. Dropping it closes the ports, and leaves the engine in `started`.
    async fn serve(self, started: &mut Option<Engine>) -> anyhow::Result<ExitCode> {
        let mut hangup = signal(SignalKind::hangup())?;
        let settings = self.common.settle()?;
        // Whatever another daemon could be holding is claimed before any hardware is touched.
        let saved = SavedState::open(&settings.state)?;
        let mut http = HttpPort::new(self.http);
        http.configure(&settings).await?;
        let rdc_port = self.rdc.open(&settings.config.rdc).await?;
        let test_numbers = settings.config.rdc.test_numbers;
        let socket = ControlSocket::bind(&settings.socket).await?;
        let plugins = settings.plugins.clone();
        let socket_path = settings.socket.clone();
        if let Err(error) = std::fs::DirBuilder::new().recursive(true).mode(0o755).create(&plugins) {
            warn!("cannot create the plugin folder {}: {error}", plugins.display());
        }

        let mode = Mode::Daemon { spool: settings.state.join("spool") };
        let source = PluginSource::Folder(plugins.clone());
        let cache = settings.state.join("cache");
        let start = move || Engine::start(&settings, saved, source, cache, mode).map(|engine| (engine, settings));
        let (engine, settings) = tokio::task::spawn_blocking(start).await??;
        let engine = started.insert(engine);
        engine.follow_pods(&settings).await;
        log_devices(&engine.host.node);
        // Connections wait in the backlog meanwhile, so the first scrape is a good one.
        engine.host.plugins.wait_for_built_ins().await;
        engine.host.plugins.wait_for_first_checks(FIRST_CHECKS_TIMEOUT).await;
        info!("plugins load from {}", plugins.display());
        info!("the control socket is {}", socket_path.display());
        rdc_port.iter().try_for_each(RdcPort::announce)?;
        let host = engine.host.clone();
        http.serve(&host)?;
        systemd::ready("serving");
        let rdc = rdc_port.map(|port| rdc::serve(port.listener, port.tls, test_numbers, host.clone()));
        // Reloads read the file that was found at the start. If it has gone, the defaults, which have no token, must
        // not take its place.
        let common = Common { config: settings.file.clone(), ..self.common };
        let reloads = async {
            while hangup.recv().await.is_some() {
                reload::reload(&common, &settings.config.as_written, engine, &mut http).await;
            }
        };
        let others = async {
            let (_, _, never) = tokio::join!(reloads, systemd::feed_watchdog(), socket.serve(host.clone()));
            never
        };
        tokio::select! {
            Some(Err(error)) = OptionFuture::from(rdc) => Err(error),
            never = others => never,
        }
    }
}

fn log_devices(node: &Node) {
    let found_none = node.devices().is_empty();
    if found_none {
        warn!("no devices were found; the search goes on, and --demo gives simulated ones");
    }
    for driver in node.drivers() {
        for finding in driver.findings {
            let name = &driver.name;
            let message = printable(&finding.message);
            match finding.level {
                FindingLevel::Ok => info!("{name}: {message}"),
                FindingLevel::Absent if !found_none => {}
                _ => warn!("{name}: {message} ({})", finding.advice.unwrap_or_default()),
            }
        }
    }
}
