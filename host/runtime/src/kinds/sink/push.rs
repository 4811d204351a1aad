//! At a sink's period, has it encode what is new, and hands that to its courier.

use super::news::is_full;
use super::outlet::{Outlet, Progress};
use super::{Encoded, Rows, Sink};
use crate::Plugins;
use crate::plugin::{Plugin, Role};
use crate::plugins::Shared;
use crate::sandbox::{Fault, Sandbox};
use accelmon_core::Moment;
use accelmon_core::watch::Retention;
use accelmon_delivery::output::Destination;
use accelmon_delivery::{DeliveryStatus, Parcel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const DEFAULT_PERIOD: Duration = Duration::from_secs(10);
/// After the tick's samples, derived fields and checks.
const MAX_LAG: Duration = Duration::from_millis(250);
/// Samples wait in the store for at least this long, in case their sink is failing or being replaced.
const MIN_HISTORY: Duration = Duration::from_secs(120);
/// A sink pushes before its time once this share of the store's budget has been written since its last push.
const MAX_TURNOVER: f64 = 0.25;
/// It does so after this many events too.
const MAX_NEW_EVENTS: u64 = 2000;
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// Enough for all the news that is held for a sink. A storm that never ends must not keep a reload waiting.
const MAX_ROUNDS: usize = 300;

/// What a sink with an `[output]` adds.
pub(super) struct Push {
    pub destination: Destination,
    spool_limit: u64,
    every: Duration,
    /// What opens and closes a file.
    frame: (Vec<u8>, Vec<u8>),
    connection: OnceLock<Connection>,
}

struct Connection {
    outlet: Arc<Outlet>,
    /// That of the destination which this version of the sink gave the courier.
    revision: u64,
}

impl Push {
    pub fn new(sandbox: &Sandbox, frame: (Vec<u8>, Vec<u8>)) -> anyhow::Result<Option<Self>> {
        let Some(output) = &sandbox.sidecar.output else { return Ok(None) };
        Ok(Some(Self {
            destination: output.destination(&sandbox.shared.settings.output_policy())?,
            spool_limit: output.spool.0,
            every: sandbox.sidecar.every.unwrap_or(DEFAULT_PERIOD),
            frame,
            connection: OnceLock::new(),
        }))
    }

    fn own_history(&self) -> Duration {
        self.every.saturating_mul(3).max(MIN_HISTORY)
    }

    /// How long the store keeps a sample that has not been pushed.
    fn history(&self, sandbox: &Sandbox) -> Duration {
        self.own_history().max(sandbox.shared.node.settings().history)
    }
}

impl Sink {
    /// Takes over the outlet of its name, or opens one for the samples after `since`.
    pub fn connect(&self, sandbox: &Sandbox, since: Moment) -> anyhow::Result<()> {
        let shared = &sandbox.shared;
        let (Some(push), Some(spool)) = (&self.push, &shared.settings.spool) else { return Ok(()) };
        let outlet = shared.outlets.open(shared, &sandbox.name, spool, since)?;
        let history = shared.node.retain_all(Retention::for_age(push.own_history()));
        *outlet.history.lock() = Some(history);
        let revision = outlet.courier.direct(push.destination.clone(), push.spool_limit);
        push.connection.get_or_init(|| Connection { outlet, revision });
        Ok(())
    }

    pub fn delivery(&self) -> Option<DeliveryStatus> {
        self.outlet().map(|outlet| outlet.courier.status())
    }

    fn outlet(&self) -> Option<&Arc<Outlet>> {
        Some(&self.push.as_ref()?.connection.get()?.outlet)
    }

    pub async fn keep_pushing(&self, plugin: &Plugin) {
        let Some(push) = &self.push else { return };
        let Some(Connection { outlet, revision }) = push.connection.get() else { return };
        let mut retired = plugin.retirement();
        let lag = (push.every / 2).min(MAX_LAG);
        loop {
            let due = (Moment::now() - lag).next_tick(push.every) + lag;
            let turn = async {
                wait_for_turn(&plugin.program.sandbox.shared, due, lag).await;
                outlet.progress.lock().await
            };
            // Versions that are retired must not queue up behind one that waits for the disk.
            let mut progress = tokio::select! {
                biased;
                _ = retired.wait_for(|&retired| retired) => break,
                progress = turn => progress,
            };
            self.push_now(plugin, &mut progress).await.ok();
        }
        outlet.courier.suspend(*revision);
        // A sink that returns while the store still has its samples goes on where it left off.
        let outlet = outlet.clone();
        let history = push.history(&plugin.program.sandbox);
        tokio::spawn(async move {
            tokio::time::sleep(history).await;
            drop(outlet);
        });
    }

    async fn push_now(&self, plugin: &Plugin, progress: &mut Progress) -> Result<(), Fault> {
        for _ in 0..MAX_ROUNDS {
            if !self.push_round(plugin, progress).await? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether more news may be waiting. If the sink fails, its cursors stay, and the samples are offered again.
    async fn push_round(&self, plugin: &Plugin, progress: &mut Progress) -> Result<bool, Fault> {
        let (Some(push), Some(outlet)) = (&self.push, self.outlet()) else { return Ok(false) };
        let sandbox = &plugin.program.sandbox;
        let Progress { cursors, bookmark, caught_up } = progress;
        let until = Moment::now();
        let read =
            bookmark.read_on(&sandbox.shared).inspect_err(|error| tracing::error!("cannot gather news: {error:#}"));
        let mut news = read.ok();
        let has_more = news.as_ref().is_some_and(|(news, _)| is_full(news));
        let mut next = Some(0);
        while let Some(first) = next {
            let rows = Rows::New { cursors, first, until, news: news.as_ref().map(|(news, _)| news) };
            let mut encoded = self.encode(plugin, rows, false).await?;
            spool(outlet, self.take_parcels(push, &mut encoded)).await?;
            cursors.advance(&encoded.coverage);
            if let Some((_, after)) = news.take() {
                *bookmark = after;
            }
            if outlet.courier.is_all_on_disk() {
                bookmark.save(&sandbox.shared, &sandbox.name);
            }
            next = encoded.coverage.rest;
        }
        let missed = until.since(*caught_up).saturating_sub(push.history(sandbox)).as_secs();
        if missed > 0 {
            tracing::warn!("sink {} was held up for so long that {missed} s of samples left the store", sandbox.name);
        }
        *caught_up = until;
        Ok(has_more)
    }

    fn take_parcels(&self, push: &Push, encoded: &mut Encoded) -> Vec<Parcel> {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let (begin, end) = push.frame.clone();
        let blank = Parcel {
            headers: headers.collect(),
            final_statuses: self.final_statuses.clone(),
            main_path: self.main_path.clone(),
            begin,
            end,
            ..Parcel::default()
        };
        let body = std::mem::take(&mut encoded.bytes);
        let main = Parcel { path: self.main_path.clone(), samples: encoded.samples, body, ..blank.clone() };
        let extra = encoded.extra_requests.drain(..).map(|(path, body)| Parcel { path, body, ..blank.clone() });
        std::iter::once(main).chain(extra).filter(|parcel| !parcel.body.is_empty()).collect()
    }
}

/// Ends early when a fast watch or a storm of events is about to push out what waits for the sink.
async fn wait_for_turn(shared: &Shared, due: Moment, lag: Duration) {
    let budget = shared.node.budget();
    let events = &shared.health.events;
    let turnover = budget.turnover();
    let last_event = events.last_id();
    let is_pressing =
        || budget.turnover() - turnover >= MAX_TURNOVER || events.last_id() - last_event >= MAX_NEW_EVENTS;
    while Moment::now() < due && !is_pressing() {
        let look = (Moment::now() - lag).next_tick(LOOK_PERIOD) + lag;
        tokio::time::sleep(look.min(due).since(Moment::now())).await;
    }
}

/// Waits for the disk on another thread than the guests'.
async fn spool(outlet: &Arc<Outlet>, parcels: Vec<Parcel>) -> Result<(), Fault> {
    if parcels.is_empty() {
        return Ok(());
    }
    let outlet = outlet.clone();
    let submitted = tokio::task::spawn_blocking(move || outlet.courier.submit(&parcels)).await;
    submitted.unwrap_or_else(|error| Err(error.into())).map_err(|error| Fault::reported(&format!("{error:#}")))
}

impl Plugins {
    /// Before a stop: spools what the sinks have not had yet, and gives their receivers a moment to take it.
    pub async fn flush(&self, timeout: Duration) {
        // The last part of the time is for putting on disk what the receivers have not taken.
        let deadline = Instant::now() + timeout.mul_f64(0.8);
        let plugins = self.shared.slots.lock().serving_in_load_order();
        let mut flushes = tokio::task::JoinSet::new();
        for plugin in plugins {
            let threads = plugin.threads().clone();
            let flush = async move {
                let Role::Sink(sink) = &plugin.role else { return };
                let Some(outlet) = sink.outlet().cloned() else { return };
                sink.push_now(&plugin, &mut *outlet.progress.lock().await).await.ok();
                tokio::task::spawn_blocking(move || outlet.courier.finish(deadline)).await.ok();
            };
            flushes.spawn_on(flush, &threads);
        }
        tokio::time::timeout(timeout, flushes.join_all()).await.ok();
    }
}
