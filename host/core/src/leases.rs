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

/// How long to wait for a lease that is ending, or for a write that is under way.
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

/// The settings that one device had before a lease changed them. This stays on disk, in this form, until all of it has been put back.
#[derive(Default, Serialize, Deserialize)]
struct SavedSettings {
    device_id: String,
    /// Settings from another boot are not restored, since the reboot has undone our changes.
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
    held: Mutex<HashMap<DeviceIndex, Arc<ActiveLease>>>,
    released: Condvar,
}

struct ActiveLease {
    holder: String,
    device: Arc<Device>,
    /// `None` once the lease has ended.
    original: Mutex<Option<SavedSettings>>,
}

/// One holder's right to change a device. Dropping it restores the device, and so may block.
pub struct Lease {
    leases: Arc<Leases>,
    active: Arc<ActiveLease>,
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
        let originals =
            leases.saved.load::<SavedSettings>(StateTable::Leases).inspect_err(|error| tracing::error!("{error:#}"));
        for original in originals.unwrap_or_default().into_iter().filter(|original| original.boot_id == leases.boot_id)
        {
            match leases.node.device_by_id(&original.device_id) {
                Some(device) => leases.restore(&device, original),
                None => {
                    tracing::warn!("the settings of {} are to be restored, but it is not there", original.device_id)
                }
            }
        }
        leases
    }

    pub fn check_allowed(&self) -> Result<(), LeaseError> {
        let forbidden = *self.forbidden.lock();
        forbidden.map_or(Ok(()), |why| Err(LeaseError::Forbidden(why)))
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
        let active = Arc::new(ActiveLease { holder: holder.into(), device, original: Mutex::new(None) });
        held.insert(index, active.clone());
        drop(held);
        // After a failed restore, what the device has now is not the setting to go back to.
        let saved =
            self.saved.get::<SavedSettings>(StateTable::Leases, &device_id).inspect_err(|_| self.release(index))?;
        let unrestored = saved.filter(|original| original.boot_id == self.boot_id);
        *active.original.lock() = Some(unrestored.unwrap_or(SavedSettings {
            device_id,
            boot_id: self.boot_id.clone(),
            settings: Vec::new(),
        }));
        Ok(Lease { leases: self.clone(), active })
    }

    pub fn any_holder(&self) -> Option<String> {
        self.held.lock().values().next().map(|active| active.holder.clone())
    }

    /// Ends every lease, and refuses new ones.
    pub fn close(&self) {
        *self.forbidden.lock() = Some("accelmon is stopping");
        let all_active: Vec<_> = self.held.lock().values().cloned().collect();
        all_active.iter().for_each(|active| self.end(active));
    }

    fn end(&self, active: &ActiveLease) {
        // A write that hangs leaves the saved settings on disk, for the next start.
        let Some(mut original) = active.original.try_lock_for(TIMEOUT) else { return };
        if let Some(original) = original.take() {
            self.restore(&active.device, original);
            self.release(active.device.index);
        }
    }

    fn release(&self, index: DeviceIndex) {
        self.held.lock().remove(&index);
        self.released.notify_all();
    }

    fn restore(&self, device: &Device, mut original: SavedSettings) {
        let restored = self.restore_each(device, &mut original);
        let saved = self.save(&original);
        if let Err(error) = restored.and(saved) {
            tracing::error!("cannot restore device {}; the next start tries again: {error:#}", device.index);
        }
    }

    /// Goes backwards through the settings, and removes each that is back. Those that remain are still to be restored.
    fn restore_each(&self, device: &Device, original: &mut SavedSettings) -> anyhow::Result<()> {
        while let Some((knob, old)) = original.settings.last() {
            if let Err(error) = self.controls.set(device, *knob, old) {
                // If writes are refused, the change never happened either.
                let is_unchanged = self.controls.setting(device, *knob).is_ok_and(|now| now == *old);
                if !is_unchanged {
                    return Err(error);
                }
            }
            tracing::info!("the {knob} of device {} is back at {old}", device.index);
            original.settings.pop();
        }
        Ok(())
    }

    fn save(&self, original: &SavedSettings) -> anyhow::Result<()> {
        self.saved.wait(self.saved.write(Urgency::Now, |changes| match original.settings.is_empty() {
            true => changes.remove(StateTable::Leases, &original.device_id),
            false => changes.put(StateTable::Leases, &original.device_id, original),
        }))
    }
}

impl Lease {
    /// Saves the old value, and then sets the new one. It may block.
    pub fn set(&self, knob: Knob, value: &str) -> Result<(), LeaseError> {
        let Leases { controls, .. } = &*self.leases;
        let device = &self.active.device;
        let mut original = self.active.original.lock();
        let original = original.as_mut().ok_or_else(|| anyhow!("the lease has ended"))?;
        let changes: Vec<_> = controls.prerequisite(device, knob).into_iter().chain([(knob, value)]).collect();
        let unsaved = changes.iter().filter(|(knob, _)| original.settings.iter().all(|(saved, _)| saved != knob));
        let old = unsaved.map(|&(knob, _)| Ok((knob, controls.setting(device, knob)?)));
        let old = old.collect::<anyhow::Result<Vec<_>>>()?;
        original.settings.extend(old);
        self.leases.save(original).context("cannot save the old setting")?;
        for (knob, value) in changes {
            controls.set(device, knob, value)?;
            tracing::warn!("{} has set the {knob} of device {} to {value}", self.active.holder, device.index);
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.end(&self.active);
    }
}
