//! Something in a worker on Ascend's runtime or TSD. The objects of one worker share it, and the last to go closes it.

use super::DeviceAccess;
use super::worker::ClaimedWorker;
use accelmon_core::store::Device;
use accelmon_protocols::Route;
use accelmon_protocols::ascend::{AscendRequest, AscendService, Id, Result, Start};
use accelmon_protocols::compute::ErrorKind::Unsupported;
use accelmon_protocols::compute::Opening;
use accelmon_worker::{Message, ReplyTo};
use std::sync::Arc;

/// The id of a runtime or of TSD, which no request names.
const ROOT: Id = 0;

pub struct AscendObject {
    worker: Arc<AscendWorker>,
    pub id: Id,
}

struct AscendWorker {
    /// `None` only while this is dropped.
    claimed: Option<ClaimedWorker<AscendService>>,
    api: String,
}

impl Drop for AscendWorker {
    /// This runs after a trap too. The worker, and the claim, end when it has answered or its time is up.
    fn drop(&mut self) {
        if let (Some(worker), Ok(runtime)) = (self.claimed.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { drop(worker.call(AscendRequest::Close).await) });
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
        let route = access.compute.ascend_route(device);
        let Route { role, options } = route.ok_or_else(|| Unsupported.because("the device is not an Ascend NPU"))?;
        let start = start(Opening { device: device.identity().info.clone(), other_cards: Vec::new(), options })?;
        let (worker, api) = ClaimedWorker::start(access, device.index, force, role, start).await?;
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

    pub fn call<R, F>(&self, request: F) -> impl Future<Output = Result<R>> + use<R, F>
    where
        R: Message,
        F: FnOnce(ReplyTo<Result<R>>) -> AscendRequest + Send + 'static,
    {
        let worker = self.worker.claimed.as_ref().expect("the worker has not been dropped");
        let calling = worker.call(request);
        async { calling.await? }
    }

    pub async fn release(self) {
        if self.id != ROOT {
            // A guest's drop cannot fail, and whatever is left goes with the worker.
            let id = self.id;
            self.call(move |reply| AscendRequest::Release(id, reply)).await.ok();
        }
    }
}
