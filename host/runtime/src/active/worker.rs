//! A fresh worker that holds a claim on a device. It is killed when dropped, or when somebody else comes to the device.

use super::DeviceAccess;
use accelmon_core::DeviceIndex;
use accelmon_core::gate::{Claim, Lookout, OwnWorker, Refusal};
use accelmon_protocols::compute::{self, ErrorKind};
use accelmon_worker::{KillSwitch, Worker};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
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

pub struct ClaimedWorker {
    /// Dropped first, so that a call in flight ends at once.
    _kill: KillSwitch,
    _lookout: Option<Lookout>,
    held: Arc<Held>,
}

struct Held {
    /// `None` only while this is dropped.
    parts: Option<Parts>,
    call_timeout: Duration,
    stopped: Arc<OnceLock<Stopped>>,
}

struct Parts {
    worker: Mutex<Worker>,
    own: OwnWorker,
    claim: Arc<Claim>,
}

impl ClaimedWorker {
    pub(super) async fn start(
        access: &DeviceAccess,
        device: DeviceIndex,
        force: bool,
        role: &'static str,
    ) -> Result<Self, Stopped> {
        let gate = access.gate.clone();
        let call_timeout = access.settings.call_timeout;
        off_thread(move || {
            let claim = Arc::new(gate.claim(device, force).map_err(Stopped::Refused)?);
            let worker = Worker::start(role).map_err(failed)?;
            let kill = worker.kill_switch();
            let own = gate.own(worker.pid());
            let parts = Some(Parts { worker: Mutex::new(worker), own, claim });
            Ok(Self {
                _kill: kill,
                _lookout: None,
                held: Arc::new(Held { parts, call_timeout, stopped: Arc::default() }),
            })
        })
        .await
    }

    /// Call once the worker has opened the device, and before it is given work. Readings are fresh after this.
    pub async fn guard(&mut self) -> Result<(), Stopped> {
        let held = self.held.clone();
        let lookout = off_thread(move || {
            let Parts { worker, own, claim } = held.parts()?;
            claim.recognise(own);
            claim.check().map_err(Stopped::Refused)?;
            let kill = worker.lock().kill_switch();
            let stopped = held.stopped.clone();
            let stop = move |refusal| {
                stopped.set(Stopped::Refused(refusal)).ok();
                drop(kill);
            };
            claim.look_out(stop).map_err(|error| failed(error.into()))
        });
        self._lookout = Some(lookout.await?);
        Ok(())
    }

    /// After one error, every request gives the same.
    pub fn request<Q, A>(&self, request: Q) -> impl Future<Output = Result<A, Stopped>> + use<Q, A>
    where
        Q: Serialize + Send + 'static,
        A: DeserializeOwned + Send + 'static,
    {
        let held = self.held.clone();
        off_thread(move || {
            let answer = held.parts()?.worker.lock().request(&request, held.call_timeout);
            answer.map_err(|error| held.stopped.get_or_init(|| failed(error)).clone())
        })
    }
}

impl Held {
    fn parts(&self) -> Result<&Parts, Stopped> {
        self.stopped.get().cloned().map_or_else(|| Ok(self.parts.as_ref().expect("it has not been dropped")), Err)
    }
}

impl Drop for Held {
    /// The claim lasts until the worker has gone, and a guest's thread must not wait for that.
    fn drop(&mut self) {
        let parts = self.parts.take();
        let end = move || parts.map(|parts| parts.worker.lock().stop());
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
