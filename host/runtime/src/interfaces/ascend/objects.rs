//! Keeps the objects of Ascend workers in the guest's table of resources.

use super::{Answer, Handle};
use crate::active::AscendObject;
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::ascend::{AscendRequest, Id, Result, Start};
use accelmon_protocols::compute::ErrorKind::Invalid;
use accelmon_protocols::compute::Opening;
use accelmon_worker::{Message, ReplyTo};

impl DeviceWorkHost<'_> {
    pub(super) async fn open_ascend(
        &mut self,
        index: u32,
        start: impl FnOnce(Opening) -> Result<Start>,
    ) -> Answer<Handle> {
        let opened = match self.permitted_device(Grant::Ascend, index) {
            Ok(device) => AscendObject::open(self.access, &device, self.run.force, start).await,
            Err(error) => Err(error.into()),
        };
        Ok(match opened {
            Ok(object) => Ok(self.table.push(object)?),
            Err(fault) => Err(fault.into()),
        })
    }

    /// Sends a request to a resource's worker. `request` is given the resource's id.
    pub(super) async fn call_about<R: Message>(
        &mut self,
        resource: &Handle,
        request: impl FnOnce(Id, ReplyTo<Result<R>>) -> AscendRequest + Send + 'static,
    ) -> Answer<R> {
        let object = self.table.get(resource)?;
        let id = object.id;
        let calling = object.call(move |reply| request(id, reply));
        Ok(calling.await.map_err(Into::into))
    }

    /// Has a runtime make something, and gives the guest a resource for it.
    pub(super) async fn make(
        &mut self,
        runtime: Handle,
        request: impl FnOnce(ReplyTo<Result<Id>>) -> AscendRequest + Send + 'static,
    ) -> Answer<Handle> {
        let id = match self.call_about(&runtime, |_, reply| request(reply)).await? {
            Ok(id) => id,
            Err(fault) => return Ok(Err(fault)),
        };
        let object = self.table.get(&runtime)?.sibling(id);
        Ok(Ok(self.table.push(object)?))
    }

    /// The id of `other`, unless another runtime than `resource`'s made it.
    pub(super) fn id_beside(&self, resource: &Handle, other: &Handle) -> wasmtime::Result<Result<Id>> {
        let other = self.table.get(other)?;
        if !self.table.get(resource)?.shares_worker_with(other) {
            return Ok(Err(Invalid.because("the resource is another runtime's").into()));
        }
        Ok(Ok(other.id))
    }

    pub(super) async fn release(&mut self, resource: Handle) -> wasmtime::Result<()> {
        self.table.delete(resource)?.release().await;
        Ok(())
    }
}
