//! What stands behind every resource: a worker that they share, which closes in order when the last of them goes.

use super::{Answer, Handle};
use crate::active::ClaimedWorker;
use crate::sandbox::Guest;
use crate::settings::Grant;
use accelmon_core::DeviceIndex;
use accelmon_protocols::ascend::{Id, ROLE, Reply, Request, Result, Start, VENDOR};
use accelmon_protocols::compute::ErrorKind::{Denied, Invalid, Unavailable, Unsupported};
use accelmon_protocols::compute::{self, Opening};
use std::sync::Arc;

/// The id of a runtime or of TSD, which no request names.
const ROOT: Id = 0;

pub struct Object {
    link: Arc<Link>,
    id: Id,
}

struct Link {
    /// `None` only while this is dropped.
    worker: Option<ClaimedWorker>,
    api: String,
}

impl Drop for Link {
    /// This runs after a trap too. The worker, and the claim, end when it has answered or its time is up.
    fn drop(&mut self) {
        if let (Some(worker), Ok(runtime)) = (self.worker.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { drop(worker.request::<_, Result<Reply>>(Request::Close).await) });
        }
    }
}

impl Object {
    pub fn api(&self) -> String {
        self.link.api.clone()
    }

    /// An error in place of a request is passed through.
    pub fn ask(&self, request: Result<Request>) -> impl Future<Output = Result<Reply>> + use<> {
        let worker = self.link.worker.as_ref().expect("the link has not been dropped");
        let asking = request.map(|request| worker.request::<_, Result<Reply>>(request));
        async move { asking?.await.map_err(compute::Error::from)? }
    }
}

impl Guest {
    pub(super) async fn open_ascend(
        &mut self,
        index: u32,
        start: impl FnOnce(Opening) -> Result<Start>,
    ) -> Answer<Handle> {
        Ok(match self.start_worker(index, start).await {
            Ok(link) => Ok(self.table.push(Object { link: Arc::new(link), id: ROOT })?),
            Err(fault) => Err(fault.into()),
        })
    }

    async fn start_worker(&mut self, index: u32, start: impl FnOnce(Opening) -> Result<Start>) -> Result<Link> {
        self.require(Grant::Ascend).map_err(|why| Denied.because(why))?;
        let shared = self.sandbox.shared.clone();
        let device = shared.node.device(DeviceIndex(index));
        let device = device.ok_or_else(|| Unavailable.because(format!("there is no device {index}")))?;
        let info = device.identity().info.clone();
        Unsupported.unless(info.vendor == VENDOR, || "the device is not an Ascend NPU".into())?;
        let options = shared.access.compute.route(&device)?.options;
        let start = start(Opening { device: info, other_cards: Vec::new(), options })?;
        let mut worker = self.claim(Grant::Ascend, index, ROLE).await.map_err(compute::Error::from)?;
        let reply: Result<Reply> = worker.request(start).await.map_err(compute::Error::from)?;
        let api = if let Reply::Api(api) = reply? { api } else { String::new() };
        worker.guard().await.map_err(compute::Error::from)?;
        Ok(Link { worker: Some(worker), api })
    }

    /// Has a runtime make something, and gives the guest a resource for it.
    pub(super) async fn make(&mut self, runtime: Handle, request: Request) -> Answer<Handle> {
        let link = self.table.get(&runtime)?.link.clone();
        ask!(self, runtime, Ok(request), Reply::Number(id) => self.table.push(Object { link, id })?)
    }

    pub(super) fn id_of(&self, resource: &Handle) -> wasmtime::Result<Id> {
        Ok(self.table.get(resource)?.id)
    }

    /// The id of `other`, unless another runtime than `resource`'s made it.
    pub(super) fn id_beside(&self, resource: &Handle, other: &Handle) -> wasmtime::Result<Result<Id>> {
        let one = self.table.get(resource)?;
        let other = self.table.get(other)?;
        let is_kin = Invalid.unless(Arc::ptr_eq(&one.link, &other.link), || "the resource is another runtime's".into());
        Ok(is_kin.map(|()| other.id).map_err(Into::into))
    }

    pub(super) async fn release(&mut self, resource: Handle) -> wasmtime::Result<()> {
        let object = self.table.delete(resource)?;
        if object.id != ROOT {
            // Dropping cannot fail, and what is left goes with the worker.
            object.ask(Ok(Request::Release(object.id))).await.ok();
        }
        Ok(())
    }
}
