//! Changes to a device's settings that are always undone: what was there is saved before anything is written.

use crate::controls::{Controls, Knob};
use crate::state::{SavedState, StateTable, Urgency};
use crate::store::Device;
use crate::{DeviceIndex, Node};
use anyhow::{Context, anyhow};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// For a lease that is ending, or a write under way.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("its settings are leased to {0}")]
    Held(String),
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

/// What is owed to one device. It stays on disk, in this form, until all of it has been put back.
#[derive(Default, Serialize, Deserialize)]
struct Debt {
    device_id: String,
    /// A reboot undoes everything, and what was set since is not ours to change.
    boot_id: String,
    /// In the order of their first change.
    settings: Vec<(Knob, String)>,
}

pub struct Leases {
    node: Arc<Node>,
    saved: Arc<SavedState>,
    controls: Arc<dyn Controls>,
    boot_id: String,
    forbidden: Mutex<Option<&'static str>>,
    held: Mutex<HashMap<DeviceIndex, Arc<Holding>>>,
    released: Condvar,
}

struct Holding {
    holder: String,
    device: Arc<Device>,
    /// `None` once the lease has ended.
    debt: Mutex<Option<Debt>>,
}

/// One holder's right to change a device. Dropping it restores the device, and so may block.
pub struct Lease {
    leases: Arc<Leases>,
    holding: Arc<Holding>,
}

impl Leases {
    /// Restores what a killed daemon left, even if new leases are `forbidden`, for the reason given.
    pub fn open(
        node: Arc<Node>,
        saved: Arc<SavedState>,
        controls: Arc<dyn Controls>,
        boot_id: String,
        forbidden: Option<&'static str>,
    ) -> Arc<Self> {
        let forbidden = Mutex::new(forbidden);
        let held = Mutex::default();
        let released = Condvar::new();
        let leases = Arc::new(Self { node, saved, controls, boot_id, forbidden, held, released });
        let debts = leases.saved.load::<Debt>(StateTable::Leases).inspect_err(|error| tracing::error!("{error:#}"));
        for debt in debts.unwrap_or_default().into_iter().filter(|debt| debt.boot_id == leases.boot_id) {
            match leases.node.device_by_id(&debt.device_id) {
                Some(device) => leases.repay(&device, debt),
                None => tracing::warn!("the settings of {} are to be restored, but it is not there", debt.device_id),
            }
        }
        leases
    }

    pub fn check_allowed(&self) -> Result<(), LeaseError> {
        self.forbidden.lock().map_or(Ok(()), |why| Err(LeaseError::Forbidden(why)))
    }

    pub fn take(self: &Arc<Self>, index: DeviceIndex, holder: &str) -> Result<Lease, LeaseError> {
        let device = self.node.device(index).with_context(|| format!("there is no device {index}"))?;
        let mut held = self.held.lock();
        self.released.wait_while_for(&mut held, |held| held.contains_key(&index), TIMEOUT);
        self.check_allowed()?;
        if let Some(other) = held.get(&index) {
            return Err(LeaseError::Held(other.holder.clone()));
        }
        let device_id = device.identity().id.clone();
        let holding = Arc::new(Holding { holder: holder.into(), device, debt: Mutex::new(None) });
        held.insert(index, holding.clone());
        drop(held);
        // After a failed restore, what the device has now is not the setting to go back to.
        let saved = self.saved.get::<Debt>(StateTable::Leases, &device_id).inspect_err(|_| self.release(index))?;
        let unpaid = saved.filter(|debt| debt.boot_id == self.boot_id);
        *holding.debt.lock() =
            Some(unpaid.unwrap_or(Debt { device_id, boot_id: self.boot_id.clone(), settings: Vec::new() }));
        Ok(Lease { leases: self.clone(), holding })
    }

    pub fn any_holder(&self) -> Option<String> {
        self.held.lock().values().next().map(|holding| holding.holder.clone())
    }

    /// Ends every lease, and refuses new ones.
    pub fn close(&self) {
        *self.forbidden.lock() = Some("accelmon is stopping");
        let holdings: Vec<_> = self.held.lock().values().cloned().collect();
        holdings.iter().for_each(|holding| self.end(holding));
    }

    fn end(&self, holding: &Holding) {
        // A write that hangs keeps its debt on disk, for the next start.
        let Some(mut debt) = holding.debt.try_lock_for(TIMEOUT) else { return };
        if let Some(debt) = debt.take() {
            self.repay(&holding.device, debt);
            self.release(holding.device.index);
        }
    }

    fn release(&self, index: DeviceIndex) {
        self.held.lock().remove(&index);
        self.released.notify_all();
    }

    fn repay(&self, device: &Device, mut debt: Debt) {
        let mut restore = || {
            while let Some((knob, old)) = debt.settings.last() {
                // If writes are refused, the change never happened either.
                let is_unchanged = || self.controls.setting(device, *knob).is_ok_and(|now| now == *old);
                self.controls
                    .set(device, *knob, old)
                    .or_else(|error| if is_unchanged() { Ok(()) } else { Err(error) })?;
                tracing::info!("the {knob} of device {} is back at {old}", device.index);
                debt.settings.pop();
            }
            anyhow::Ok(())
        };
        if let Err(error) = restore().and(self.save(&debt)) {
            tracing::error!("cannot restore device {}; the next start tries again: {error:#}", device.index);
        }
    }

    fn save(&self, debt: &Debt) -> anyhow::Result<()> {
        self.saved.wait(self.saved.write(Urgency::Now, |changes| match debt.settings.is_empty() {
            true => changes.remove(StateTable::Leases, &debt.device_id),
            false => changes.put(StateTable::Leases, &debt.device_id, debt),
        }))
    }
}

impl Lease {
    /// May block.
    pub fn set(&self, knob: Knob, value: &str) -> Result<(), LeaseError> {
        let Leases { controls, .. } = &*self.leases;
        let device = &self.holding.device;
        let mut debt = self.holding.debt.lock();
        let debt = debt.as_mut().ok_or_else(|| anyhow!("the lease has ended"))?;
        let changes: Vec<_> = controls.prerequisite(device, knob).into_iter().chain([(knob, value)]).collect();
        let unsaved = changes.iter().filter(|(knob, _)| debt.settings.iter().all(|(saved, _)| saved != knob));
        let old = unsaved.map(|&(knob, _)| Ok((knob, controls.setting(device, knob)?)));
        let old = old.collect::<anyhow::Result<Vec<_>>>()?;
        debt.settings.extend(old);
        self.leases.save(debt).context("cannot save the old setting")?;
        for (knob, value) in changes {
            controls.set(device, knob, value)?;
            tracing::warn!("{} has set the {knob} of device {} to {value}", self.holding.holder, device.index);
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.end(&self.holding);
    }
}
