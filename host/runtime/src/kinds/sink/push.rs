//! At each of a sink's ticks, has it encode what is new, and hands that over for delivery.

use super::Sink;
use super::encode::{Encoded, FileFrame, Rows};
use super::news::is_full;
use super::push_state::{PushPosition, PushState, PushStates};
use crate::call_error::CallError;
use crate::sandbox::Sandbox;
use crate::services::Services;
use crate::settings::Mode;
use accelmon_core::Moment;
use accelmon_core::clock::Stage;
use accelmon_core::watch::Retention;
use accelmon_delivery::EncodedBatch;
use accelmon_delivery::output::Destination;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const DEFAULT_PERIOD: Duration = Duration::from_secs(10);
/// Samples wait in the store for at least this long, in case their sink is failing or being replaced.
const MIN_HISTORY: Duration = Duration::from_secs(120);
/// A sink pushes before its time once this share of the store's budget has been written since its last push.
const MAX_TURNOVER: f64 = 0.25;
/// A sink also pushes early after this many events.
const MAX_NEW_EVENTS: u64 = 2000;
/// How often a waiting sink looks at those two limits.
const PRESSURE_CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Enough for all the news that is held for a sink. A storm that never ends must not keep a reload waiting.
const MAX_ROUNDS: usize = 300;

/// What a sink with an `[output]` adds.
pub(super) struct Push {
    pub destination: Destination,
    spool_limit: u64,
    every: Duration,
    frame: FileFrame,
    connection: OnceLock<PushConnection>,
}

struct PushConnection {
    state: Arc<PushState>,
    /// Names the destination that this version of the sink has set, so that it cannot suspend its successor's.
    revision: u64,
}

impl Push {
    pub fn new(sandbox: &Sandbox, frame: FileFrame) -> anyhow::Result<Option<Self>> {
        let Some(output) = &sandbox.sidecar.output else { return Ok(None) };
        Ok(Some(Self {
            destination: output.destination(&sandbox.environment.settings.output_policy())?,
            spool_limit: output.spool_limit().0,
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
        self.own_history().max(sandbox.services().node.settings().history)
    }
}

impl Sink {
    /// Takes over the state of its name, or starts one for the samples after `since`.
    pub fn connect(&self, states: &mut PushStates, since: Moment) -> anyhow::Result<()> {
        let sandbox = self.sandbox();
        let (Some(push), Mode::Daemon { spool }) = (&self.push, &sandbox.environment.settings.mode) else {
            return Ok(());
        };
        let state = states.open(sandbox.services(), &sandbox.name, spool, since)?;
        let history = sandbox.services().node.retain_all(Retention::for_age(push.own_history()));
        *state.history.lock() = Some(history);
        let revision = state.sender.set_destination(push.destination.clone(), push.spool_limit);
        sandbox.activity.set_delivery(&state.sender);
        push.connection.get_or_init(|| PushConnection { state, revision });
        Ok(())
    }

    fn connection(&self) -> Option<(&Push, &PushConnection)> {
        let push = self.push.as_ref()?;
        Some((push, push.connection.get()?))
    }

    /// Pushes until it is retired.
    pub async fn keep_pushing(self: Arc<Self>) {
        let Some((push, PushConnection { state, revision })) = self.connection() else { return };
        let sandbox = self.sandbox();
        loop {
            let turn = async {
                wait_until_due(sandbox.services(), push.every).await;
                state.position.lock().await
            };
            // Versions that are retired must not queue up behind one that waits for the disk.
            let mut position = tokio::select! {
                biased;
                () = sandbox.wait_for_retirement() => break,
                position = turn => position,
            };
            self.push_all(&mut position).await.ok();
        }
        state.sender.suspend(*revision);
        // A sink that returns while the store still has its samples goes on where it left off.
        let state = state.clone();
        let history = push.history(sandbox);
        let clock = sandbox.environment.clock().clone();
        tokio::spawn(async move {
            clock.sleep(history).await;
            drop(state);
        });
    }

    /// Before a stop: spools what the sink has not had yet, and gives its receiver until `deadline` to take it.
    pub async fn flush(self: Arc<Self>, deadline: Instant) {
        let Some((_, PushConnection { state, .. })) = self.connection() else { return };
        let mut position = state.position.lock().await;
        self.push_all(&mut position).await.ok();
        drop(position);
        let sender = state.sender.clone();
        tokio::task::spawn_blocking(move || sender.finish(deadline)).await.ok();
    }

    async fn push_all(&self, position: &mut PushPosition) -> Result<(), CallError> {
        for _ in 0..MAX_ROUNDS {
            let has_more_news = self.push_round(position).await?;
            if !has_more_news {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether more news may be waiting. If the sink fails, its cursors stay, and the samples are offered again.
    async fn push_round(&self, position: &mut PushPosition) -> Result<bool, CallError> {
        let Some((push, PushConnection { state, .. })) = self.connection() else { return Ok(false) };
        let sandbox = self.sandbox();
        let until = sandbox.environment.clock().now();
        let gathered = position.news.next_batch(sandbox.services());
        let mut news = gathered.inspect_err(|error| tracing::error!("cannot gather news: {error:#}")).ok();
        let has_more_news = news.as_ref().is_some_and(|(news, _)| is_full(news));
        let mut next_series = Some(0);
        while let Some(first) = next_series {
            let rows =
                Rows::New { cursors: &position.samples, first, until, news: news.as_ref().map(|(news, _)| news) };
            let mut encoded = self.encode(rows).await?;
            spool(state, self.take_batches(push, &mut encoded)).await?;
            position.samples.advance(&encoded.extent);
            if let Some((_, after)) = news.take() {
                position.news = after;
            }
            if state.sender.is_all_on_disk() {
                position.news.save(sandbox.services(), &sandbox.name);
            }
            next_series = encoded.extent.rest;
        }
        let missed = until.since(position.caught_up).saturating_sub(push.history(sandbox)).as_secs();
        if missed > 0 {
            tracing::warn!("sink {} was held up for so long that {missed} s of samples left the store", sandbox.name);
        }
        position.caught_up = until;
        Ok(has_more_news)
    }

    fn take_batches(&self, push: &Push, encoded: &mut Encoded) -> Vec<EncodedBatch> {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let FileFrame { begin, end } = push.frame.clone();
        let blank = EncodedBatch {
            headers: headers.collect(),
            final_statuses: self.final_statuses.clone(),
            main_path: self.main_path.clone(),
            begin,
            end,
            ..EncodedBatch::default()
        };
        let body = std::mem::take(&mut encoded.bytes);
        let main = EncodedBatch { path: self.main_path.clone(), samples: encoded.samples, body, ..blank.clone() };
        let extra = encoded.extra_requests.drain(..).map(|(path, body)| EncodedBatch { path, body, ..blank.clone() });
        std::iter::once(main).chain(extra).filter(|batch| !batch.body.is_empty()).collect()
    }
}

/// Waits for the end of the sink's next tick. It ends early when a fast watch or a storm of events is about to push out
/// what waits for the sink.
async fn wait_until_due(services: &Services, every: Duration) {
    let clock = services.node.clock();
    let budget = services.node.budget();
    let events = &services.health.events;
    let due = clock.now().next_tick(every);
    let turnover = budget.turnover();
    let last_event = events.last_id();
    loop {
        let next_check = clock.now().next_tick(PRESSURE_CHECK_PERIOD).min(due);
        clock.wait_for_tick(Stage::Reports, next_check, every).await;
        let is_pressing =
            budget.turnover() - turnover >= MAX_TURNOVER || events.last_id() - last_event >= MAX_NEW_EVENTS;
        if next_check == due || is_pressing {
            return;
        }
    }
}

/// Waits for the disk on another thread than the guests'.
async fn spool(state: &PushState, batches: Vec<EncodedBatch>) -> Result<(), CallError> {
    if batches.is_empty() {
        return Ok(());
    }
    let sender = state.sender.clone();
    let submitted = tokio::task::spawn_blocking(move || sender.submit(&batches)).await;
    submitted.unwrap_or_else(|error| Err(error.into())).map_err(|error| CallError::new(&format!("{error:#}")))
}
