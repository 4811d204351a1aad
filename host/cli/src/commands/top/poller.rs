//! Asks for the node's state every second, and finds the daemon again after losing it.

use crate::client::Client;
use crate::config::Common;
use accelmon_core::jobs::JobList;
use accelmon_runtime::PluginList;
use accelmon_server::api::devices::ListedDevice;
use accelmon_server::api::readings::{DeviceValues, LatestReadings};
use accelmon_server::api::{doctor, health};
use anyhow::anyhow;
use futures_util::{Stream, stream};
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

const LATEST: &str = "/api/v1/latest?fields=utilization,memory_used,memory_total,power,power_limit,temperature,clock_core,throttled,node";
const PERIOD: Duration = Duration::from_secs(1);
const OVERVIEW_PERIOD: Duration = Duration::from_secs(3);
/// How long to wait for an answer, and so how long the last readings stay on the screen when the daemon hangs.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Serialize)]
pub struct Snapshot {
    pub latest: LatestReadings<'static>,
    #[serde(flatten)]
    pub overview: Arc<Overview>,
}

/// The parts of a snapshot that change slowly, and are fetched less often.
#[derive(Serialize)]
pub struct Overview {
    pub devices: Vec<ListedDevice>,
    pub health: health::HealthReport,
    pub jobs: JobList,
    pub plugins: PluginList,
    /// Only on a node without devices.
    pub doctor: Option<doctor::DoctorReport>,
}

impl Snapshot {
    pub fn readings(&self, device: &ListedDevice) -> Option<&DeviceValues<'static>> {
        self.latest.devices.iter().find(|readings| readings.index == device.index)
    }
}

pub struct Poller {
    client: Client,
    common: Common,
    has_failed: bool,
    overview: Option<(Instant, Arc<Overview>)>,
}

impl Poller {
    pub fn new(client: Client, common: Common) -> Self {
        Self { client, common, has_failed: false, overview: None }
    }

    pub fn source(&self) -> String {
        match &self.client {
            Client::Remote(remote) => remote.url.clone(),
            Client::Daemon(_) => rustix::system::uname().nodename().to_string_lossy().into(),
            Client::InProcess { .. } => "without a daemon".into(),
        }
    }

    pub fn snapshots(self) -> impl Stream<Item = anyhow::Result<Snapshot>> {
        let mut ticks = interval_at(Instant::now() + PERIOD, PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        stream::unfold((self, ticks), async |(mut poller, mut ticks)| {
            ticks.tick().await;
            Some((poller.snapshot().await, (poller, ticks)))
        })
    }

    pub async fn snapshot(&mut self) -> anyhow::Result<Snapshot> {
        let answer = timeout(TIMEOUT, self.ask()).await;
        let snapshot = answer.unwrap_or_else(|_| Err(anyhow!("the daemon did not answer in {TIMEOUT:?}")));
        self.has_failed = snapshot.is_err();
        snapshot
    }

    async fn ask(&mut self) -> anyhow::Result<Snapshot> {
        if self.has_failed {
            self.overview = None;
            if matches!(self.client, Client::Daemon(_)) {
                self.client = Client::daemon(&self.common).await?;
            }
        }
        let latest: LatestReadings = self.client.get(LATEST).await?;
        let is_current = |(asked, overview): &(Instant, Arc<Overview>)| {
            let listed = overview.devices.iter().map(|device| (&device.id, device.state));
            asked.elapsed() < OVERVIEW_PERIOD && listed.eq(latest.devices.iter().map(|read| (&read.id, read.state)))
        };
        let kept = match self.overview.take().filter(is_current) {
            Some(kept) => kept,
            None => (Instant::now(), Arc::new(self.ask_overview().await?)),
        };
        let overview = kept.1.clone();
        self.overview = Some(kept);
        Ok(Snapshot { latest, overview })
    }

    async fn ask_overview(&mut self) -> anyhow::Result<Overview> {
        let devices: Vec<ListedDevice> = self.client.get("/api/v1/devices").await?;
        Ok(Overview {
            health: self.client.get("/api/v1/health").await?,
            jobs: self.client.get("/api/v1/jobs").await?,
            plugins: self.client.get("/api/v1/plugins").await?,
            doctor: if devices.is_empty() { Some(self.client.get("/api/v1/doctor").await?) } else { None },
            devices,
        })
    }
}
