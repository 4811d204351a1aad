//! A fresh worker that holds a claim on a device. It is killed when dropped, or when somebody else comes to the device.

use super::DeviceAccess;
use accelmon_core::DeviceIndex;
use accelmon_core::gate::{BusyMonitor, Claim, Refusal};
use accelmon_core::own_workers::{OwnWorker, Purpose};
use accelmon_protocols::compute::{self, ErrorKind};
use accelmon_worker::{KillSwitch, Message, ReplyTo, Role, Service, Worker};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Why there is no worker, or no longer one.
#[derive(Clone, Debug)]
pub enum Stopped {
    Refused(Refusal),
    /// It crashed or hung.
    Failed(String),
}

impl From<Stopped> for compute::Error {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::Refused(Refusal::Unavailable(why)) => ErrorKind::Unavailable.because(why),
            Stopped::Refused(refusal) => ErrorKind::Busy.because(refusal.to_string()),
            Stopped::Failed(why) => ErrorKind::Failed.because(why),
        }
    }
}

pub struct ClaimedWorker<S: Service> {
    /// It is dropped first, so that a call in flight ends at once.
    _kill: KillSwitch,
    _monitor: Option<BusyMonitor>,
    state: Arc<ClaimedState<S>>,
}

/// Calls in flight share this, so the claim outlasts them.
struct ClaimedState<S: Service> {
    /// It is `None` only while this is dropped.
    resources: Option<ClaimedResources<S>>,
    call_timeout: Duration,
    stopped: Arc<OnceLock<Stopped>>,
}

struct ClaimedResources<S: Service> {
    worker: Mutex<Worker<S>>,
    own: OwnWorker,
    claim: Arc<Claim>,
}

impl<S: Service> ClaimedWorker<S> {
    /// Claims the device, and has a fresh worker open it. Readings are fresh after this.
    pub(super) async fn start(
        access: &DeviceAccess,
        device: DeviceIndex,
        force: bool,
        role: Role<S>,
        start: S::Start,
    ) -> Result<(Self, S::Hello), S::Refusal>
    where
        S::Refusal: From<compute::Error>,
    {
        let refusal = |stopped: Stopped| S::Refusal::from(stopped.into());
        let mut worker = Self::spawn(access, device, force, role).await.map_err(refusal)?;
        let starting = worker.use_worker(move |worker, timeout| worker.start(&start, timeout));
        let hello = starting.await.map_err(refusal)??;
        worker.monitor_device().await.map_err(refusal)?;
        Ok((worker, hello))
    }

    async fn spawn(access: &DeviceAccess, device: DeviceIndex, force: bool, role: Role<S>) -> Result<Self, Stopped> {
        let gate = access.gate.clone();
        let call_timeout = access.settings.call_timeout;
        off_thread(move || {
            let claim = Arc::new(gate.claim(device, force).map_err(Stopped::Refused)?);
            let worker = Worker::spawn(role).map_err(failed)?;
            let kill = worker.kill_switch();
            let own = OwnWorker::register(worker.pid(), Purpose::Test);
            let resources = Some(ClaimedResources { worker: Mutex::new(worker), own, claim });
            let state = Arc::new(ClaimedState { resources, call_timeout, stopped: Arc::default() });
            Ok(Self { _kill: kill, _monitor: None, state })
        })
        .await
    }

    /// From here on, the worker is killed if somebody else comes to the device. It must have opened the device already.
    async fn monitor_device(&mut self) -> Result<(), Stopped> {
        let state = self.state.clone();
        let monitor = off_thread(move || {
            let ClaimedResources { worker, own, claim } = state.resources()?;
            claim.identify_worker(own);
            claim.check().map_err(Stopped::Refused)?;
            let kill = worker.lock().kill_switch();
            let stopped = state.stopped.clone();
            let stop = move |refusal| {
                stopped.set(Stopped::Refused(refusal)).ok();
                drop(kill);
            };
            claim.monitor(stop).map_err(|error| failed(error.into()))
        });
        self._monitor = Some(monitor.await?);
        Ok(())
    }

    /// After one error, every call gives the same.
    pub fn call<R, F>(&self, request: F) -> impl Future<Output = compute::Result<R>> + use<S, R, F>
    where
        R: Message,
        F: FnOnce(ReplyTo<R>) -> S::Request + Send + 'static,
    {
        let calling = self.use_worker(move |worker, timeout| worker.call(request, timeout));
        async { Ok(calling.await?) }
    }

    fn use_worker<T, F>(&self, work: F) -> impl Future<Output = Result<T, Stopped>> + use<S, T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Worker<S>, Duration) -> anyhow::Result<T> + Send + 'static,
    {
        let state = self.state.clone();
        off_thread(move || {
            let mut worker = state.resources()?.worker.lock();
            let outcome = work(&mut worker, state.call_timeout);
            outcome.map_err(|error| state.stopped.get_or_init(|| failed(error)).clone())
        })
    }
}

impl<S: Service> ClaimedState<S> {
    fn resources(&self) -> Result<&ClaimedResources<S>, Stopped> {
        match self.stopped.get() {
            Some(stopped) => Err(stopped.clone()),
            None => Ok(self.resources.as_ref().expect("it has not been dropped")),
        }
    }
}

impl<S: Service> Drop for ClaimedState<S> {
    /// The claim lasts until the worker has gone, and a guest's thread must not wait for that.
    fn drop(&mut self) {
        let Some(resources) = self.resources.take() else { return };
        let end = move || {
            resources.worker.lock().stop();
            drop(resources);
        };
        // If no thread can be started, the closure is dropped here, which kills the worker without waiting for it.
        std::thread::Builder::new().name("worker-end".into()).spawn(end).ok();
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Stopped> + Send + 'static,
) -> Result<T, Stopped> {
    tokio::task::spawn_blocking(work).await.map_err(|error| failed(error.into()))?
}

fn failed(error: anyhow::Error) -> Stopped {
    Stopped::Failed(format!("{error:#}"))
}
