//! Something in a worker on Ascend's runtime or TSD. The objects of one worker share it, and the last to go closes it.

use super::DeviceAccess;
use super::worker::ClaimedWorker;
use accelmon_core::store::Device;
use accelmon_protocols::ascend::{Id, ROLE, Reply, Request, Result, Start, VENDOR};
use accelmon_protocols::compute::ErrorKind::Unsupported;
use accelmon_protocols::compute::{self, Opening};
use std::sync::Arc;

/// The id of a runtime or of TSD, which no request names.
const ROOT: Id = 0;

pub struct AscendObject {
    worker: Arc<AscendWorker>,
    pub id: Id,
}

struct AscendWorker {
    /// `None` only while this is dropped.
    claimed: Option<ClaimedWorker>,
    api: String,
}

impl Drop for AscendWorker {
    /// This runs after a trap too. The worker, and the claim, end when it has answered or its time is up.
    fn drop(&mut self) {
        if let (Some(worker), Ok(runtime)) = (self.claimed.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { drop(worker.request::<_, Result<Reply>>(Request::Close).await) });
        }
    }
}

impl AscendObject {
    /// Starts a worker, and returns its runtime or TSD.
    pub(crate) async fn open(
        access: &DeviceAccess,
        device: &Device,
        force: bool,
        start: impl FnOnce(Opening) -> Result<Start>,
    ) -> Result<Self> {
        let info = device.identity().info.clone();
        Unsupported.unless(info.vendor == VENDOR, || "the device is not an Ascend NPU".into())?;
        let options = access.compute.route(device)?.options;
        let start = start(Opening { device: info, other_cards: Vec::new(), options })?;
        let mut worker = ClaimedWorker::start(access, device.index, force, ROLE).await.map_err(compute::Error::from)?;
        let reply: Result<Reply> = worker.request(start).await.map_err(compute::Error::from)?;
        let api = if let Reply::Api(api) = reply? { api } else { String::new() };
        worker.guard().await.map_err(compute::Error::from)?;
        Ok(Self { worker: Arc::new(AscendWorker { claimed: Some(worker), api }), id: ROOT })
    }

    /// Another object of the same worker.
    pub fn sibling(&self, id: Id) -> Self {
        Self { worker: self.worker.clone(), id }
    }

    pub fn shares_worker_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.worker, &other.worker)
    }

    pub fn api(&self) -> String {
        self.worker.api.clone()
    }

    /// An error in place of a request is passed through.
    pub fn ask(&self, request: Result<Request>) -> impl Future<Output = Result<Reply>> + use<> {
        let worker = self.worker.claimed.as_ref().expect("the worker has not been dropped");
        let asking = request.map(|request| worker.request::<_, Result<Reply>>(request));
        async move { asking?.await.map_err(compute::Error::from)? }
    }

    pub async fn release(self) {
        if self.id != ROOT {
            // A guest's drop cannot fail, and whatever is left goes with the worker.
            self.ask(Ok(Request::Release(self.id))).await.ok();
        }
    }
}
