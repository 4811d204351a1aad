//! RDC's config calls: a group's power cap and clock limits, held as leases.

use super::proto::config_setting::Type;
use super::status::{Code, RdcResult};
use super::{Rdc, proto};
use crate::blocking;
use accelmon_core::DeviceIndex;
use accelmon_core::controls::Knob;
use accelmon_core::leases::{Lease, LeaseError, Leases};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

#[derive(Default)]
pub struct GroupConfig {
    settings: BTreeMap<Type, u64>,
    leases: BTreeMap<DeviceIndex, Lease>,
}

impl GroupConfig {
    fn apply(&mut self, leases: &Arc<Leases>, holder: &str, devices: &[DeviceIndex]) -> Result<(), LeaseError> {
        for &device in devices {
            if let Entry::Vacant(entry) = self.leases.entry(device) {
                entry.insert(leases.take(device, holder)?);
            }
        }
        for (kind, value) in &self.settings {
            let (knob, value) = match kind {
                Type::GfxClockLimit => (Knob::CoreClockLimit, *value),
                Type::MemoryClockLimit => (Knob::MemoryClockLimit, *value),
                Type::PowerLimit => (Knob::PowerCap, value.saturating_mul(1_000_000)),
            };
            self.leases.values().try_for_each(|lease| lease.set(knob, &value.to_string()))?;
        }
        Ok(())
    }
}

impl Rdc {
    pub(super) async fn set_config(&self, request: proto::NewConfig) -> RdcResult<()> {
        let group = request.group_id;
        let setting = request.setting.ok_or(Code::BadParameter)?;
        let kind =
            Type::try_from(setting.r#type).ok().filter(|_| setting.target_value > 0).ok_or(Code::BadParameter)?;
        let mut configs = self.configs.clone().lock_owned().await;
        let devices = self.occupied_group(group)?;
        let leases = self.host.access.leases.clone();
        if !self.may_write_hardware() {
            return Err(Code::Permission);
        }
        let change = move || {
            let mut config = configs.remove(&group).unwrap_or_default();
            let holder = format!("RDC group {group}");
            let before = config.settings.clone();
            config.settings.insert(kind, setting.target_value);
            let outcome = config.apply(&leases, &holder, &devices);
            // After a failure, drop the leases, which restores the devices, and apply the earlier settings again.
            if outcome.is_err() {
                let members: Vec<_> = std::mem::take(&mut config.leases).into_keys().collect();
                config.settings = before;
                if config.settings.is_empty() || config.apply(&leases, &holder, &members).is_err() {
                    return outcome;
                }
            }
            configs.insert(group, config);
            outcome
        };
        blocking::run(change).await.map_err(|_| Code::SmiError)?.map_err(|error| {
            tracing::warn!("cannot configure RDC group {group}: {error}");
            match error {
                LeaseError::Forbidden(_) => Code::Permission,
                LeaseError::Held(_) => Code::Conflict,
                LeaseError::Failed(_) => Code::SmiError,
            }
        })
    }

    pub(super) async fn config_of(&self, group: u32) -> RdcResult<proto::ConfigList> {
        let configs = self.configs.lock().await;
        let settings = configs.get(&group).ok_or(Code::NotFound)?.settings.clone();
        let setting = |(kind, target_value): (Type, u64)| proto::ConfigSetting { r#type: kind.into(), target_value };
        Ok(proto::ConfigList { status: 0, settings: settings.into_iter().map(setting).collect() })
    }

    pub(super) async fn clear_config(&self, group: u32) -> RdcResult<()> {
        let mut configs = self.configs.clone().lock_owned().await;
        // Dropping the leases writes to the devices, which may block.
        blocking::run(move || drop(configs.remove(&group))).await.map_err(|_| Code::SmiError)
    }
}
