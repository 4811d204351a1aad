//! What `compute`, `counters` and `ascend` are implemented on.

use crate::active::DeviceAccess;
use crate::grants::{Grants, RunPermissions};
use crate::policy::Grant;
use accelmon_core::store::Device;
use accelmon_protocols::compute::ErrorKind::Denied;
use accelmon_protocols::compute::Result;
use std::sync::Arc;
use wasmtime::component::ResourceTable;

pub struct DeviceWorkHost<'a> {
    pub access: &'a DeviceAccess,
    pub grants: &'a Grants,
    pub run: &'a RunPermissions,
    pub table: &'a mut ResourceTable,
}

impl DeviceWorkHost<'_> {
    /// The device, if the plugin has the grant and the device is one of its run's.
    pub(super) fn permitted_device(&self, grant: Grant, index: u32) -> Result<Arc<Device>> {
        self.grants.require(grant).map_err(|why| Denied.because(why))?;
        let device = self.access.device(index)?;
        self.run.require_device(index).map_err(|why| Denied.because(why))?;
        Ok(device)
    }
}
