//! Keeps the objects of Ascend workers in the guest's table of resources.

use super::{Answer, Handle};
use crate::active::AscendObject;
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::ascend::{Id, Reply, Request, Result, Start};
use accelmon_protocols::compute::ErrorKind::Invalid;
use accelmon_protocols::compute::Opening;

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

    /// Has a runtime make something, and gives the guest a resource for it.
    pub(super) async fn make(&mut self, runtime: Handle, request: Request) -> Answer<Handle> {
        ask!(self, runtime, Ok(request), Reply::Number(id) => {
            let object = self.table.get(&runtime)?.sibling(id);
            self.table.push(object)?
        })
    }

    pub(super) fn id_of(&self, resource: &Handle) -> wasmtime::Result<Id> {
        Ok(self.table.get(resource)?.id)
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
