//! What is fixed about a chip, and which fields it has.

use super::api::Npu;
use super::chip::Family;
use super::fields;
use super::status::{DcmiStatus, DownReason};
use accelmon_core::catalog::HARDWARE_FIELDS;
use accelmon_core::device::attribute;
use accelmon_core::driver::Readings;
use accelmon_core::{Absence, DeviceInfo, FieldId};
use anyhow::anyhow;

const VDIE: i32 = 1;
const DDIE: i32 = 2;

pub struct Description {
    pub info: DeviceInfo,
    pub family: Family,
    pub fields: Vec<FieldId>,
}

pub fn describe(npu: Npu) -> anyhow::Result<Description> {
    let chip = npu.chip;
    let board = npu.board().ok();
    let names = npu.chip_info().or_else(|_| npu.older_chip_info());
    let names = names.map_err(|status| match fields::health(npu) {
        // A chip that another container holds gives internal errors too, so those alone are no outage.
        Err(down) if down != DownReason::Silent || status != DcmiStatus::INTERNAL => anyhow!(down.outage()),
        _ => anyhow!("DCMI cannot say what it is: {status}"),
    })?;
    let text_at = |offset| names.text(offset, 32).unwrap_or_default();
    let kind = text_at(0);
    let name = text_at(32);
    let version = text_at(64);
    let board_fact = |offset| board.as_ref().map(|board| board.u32(offset)).filter(|&id| id != u32::MAX);
    let family = if chip.slot.is_some() { Family::of(&name, board_fact(0)) } else { Family::A950 };

    let everything: Vec<_> = (0..HARDWARE_FIELDS as u16).map(FieldId).collect();
    let mut trial = Readings::default();
    fields::read(npu, family, &everything, &mut trial).map_err(DownReason::outage)?;
    let supported = trial.values.iter().filter(|(_, reading)| *reading != Err(Absence::Unsupported));

    // A 950 has no VDIE id, and Huawei's own tools name it by its DDIE id.
    let die = if family == Family::A950 { DDIE } else { VDIE };
    let words = npu.die(die).ok().map(|die| [0, 4, 8, 12, 16].map(|offset| die.u32(offset)));
    let words = words.filter(|words| *words != [0; 5] && *words != [u32::MAX; 5]);
    let vdie = words.map(|words| words.map(|word| format!("{word:08X}")).join("-"));
    let decimal = |number: Option<u32>| number.map(|number| number.to_string());
    let memory = if fields::installed_memory(npu.hbm()).err() == Some(Absence::Unsupported) { "ddr" } else { "hbm" };
    let physical_id = npu.physical_id().ok();
    let attributes = [
        (attribute::DRIVER_VERSION, npu.driver_version()),
        (attribute::SERIAL, npu.serial()),
        (attribute::ARCHITECTURE, Some(family.to_string())),
        (attribute::COMPUTE_UNITS, decimal(Some(names.u32(96)).filter(|cores| (1..1024).contains(cores)))),
        (attribute::PCI_DEVICE_ID, npu.pcie().ok().map(|pcie| format!("{:#06x}", pcie.u32(8)))),
        (attribute::KERNEL_NAMES, physical_id.map(|id| format!("davinci{id}"))),
        ("card_id", chip.slot.map(|(card, _)| card.to_string())),
        ("device_id", chip.slot.map(|(_, device)| device.to_string())),
        ("logic_id", Some(chip.logic.to_string())),
        ("physical_id", decimal(physical_id)),
        // It equals the logic id, since our workers clear ASCEND_RT_VISIBLE_DEVICES.
        ("user_id", Some(chip.logic.to_string())),
        ("vdie_id", vdie.clone()),
        ("chip_name", Some(format!("{name}-{kind}-{version}"))),
        ("product_type", npu.product_type()),
        ("board_id", board_fact(0).map(|id| format!("{id:#x}"))),
        ("pcb_id", decimal(board_fact(4))),
        ("bom_id", decimal(board_fact(8))),
        ("slot_id", decimal(board_fact(12))),
        ("memory_kind", Some(memory.into())),
        ("power_scope", (family == Family::A310P).then(|| "card".into())),
    ];
    let attributes = attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
    let model = format!("Ascend {}", if family == Family::A910C { "910C" } else { name.trim_start_matches("Ascend") });
    let info = DeviceInfo { model, uuid: vdie, attributes, ..chip.outline() };
    Ok(Description { info, family, fields: supported.map(|&(field, _)| field).collect() })
}
