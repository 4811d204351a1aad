//! The functions of libdcmi, in the first API's spelling and the second's.
#![allow(unsafe_code)]

use super::chip::Chip;
use super::faults;
use super::status::{self, DcmiStatus};
use crate::ascend::driver_folders;
use crate::ffi::{Library, Out, foreign};
use accelmon_core::PciAddress;
use accelmon_core::driver::Finding;
use std::path::Path;

const MAX_CARDS: usize = 64;
const MAX_CHIPS_ON_CARD: i32 = 8;
const MAX_ERROR_CODES: usize = 128;
/// The library takes no capacity, and writes up to 64 entries where its manual says 32.
const MAX_PROCESSES: usize = 1024;
const PROCESS_BYTES: usize = 16;
const HCCS_COMMAND: i32 = 16;
const NOT_IN_V2: &str = "";

type Result<T> = std::result::Result<T, DcmiStatus>;

#[derive(Clone, Copy)]
pub struct Dcmi {
    library: Library,
    is_v2: bool,
}

#[derive(Clone, Copy)]
pub struct Npu {
    library: Library,
    pub chip: Chip,
}

/// Calls a function about one chip: by card and device in the first API, and by logic id in the second.
///
/// Like [`foreign!`], it needs an `unsafe` block.
macro_rules! about {
    ($npu:expr, $v1:expr, $v2:expr $(, $argument:expr => $type:ty)*) => {
        DcmiStatus::check(match $npu.chip.slot {
            Some((card, device)) => foreign!($npu.library, $v1, card => i32, device => i32 $(, $argument => $type)*),
            None => foreign!($npu.library, $v2, $npu.chip.logic => i32 $(, $argument => $type)*),
        })
    };
}

/// Declares functions that fill one output, perhaps after a selector.
macro_rules! readers {
    ($($name:ident($($selector:ident)?): $v1:literal $v2:literal;)+) => {$(
        pub fn $name(self $(, $selector: i32)?) -> Result<Out> {
            let v1 = concat!("dcmi_get_device_", $v1, "\0");
            let v2 = concat!("dcmiv2_get_device_", $v2, "\0");
            // SAFETY: each function below takes its selector, if it has one, and fills a structure smaller than an `Out`.
            filled(|out| unsafe { about!(self, v1, v2 $(, $selector => i32)?, out => &mut Out) })
        }
    )+};
}

fn filled<const N: usize>(call: impl FnOnce(&mut Out<N>) -> Result<()>) -> Result<Out<N>> {
    let mut out = Out::new();
    call(&mut out).map(|()| out)
}

fn clamped(count: i32, most: usize) -> std::ops::Range<usize> {
    0..usize::try_from(count).unwrap_or(0).min(most)
}

impl Dcmi {
    pub fn start(path: &Path) -> std::result::Result<Self, String> {
        let library = Library::load(path, &driver_folders())?;
        // SAFETY: the function takes no arguments.
        let first = DcmiStatus::check(unsafe { foreign!(library, "dcmi_init") });
        let is_v2 = first == Err(DcmiStatus::UNSUPPORTED);
        // SAFETY: the function takes no arguments.
        let started = if is_v2 { DcmiStatus::check(unsafe { foreign!(library, "dcmiv2_init") }) } else { first };
        started.map_err(|status| format!("DCMI does not start: {status}"))?;
        faults::subscribe(library, is_v2);
        Ok(Self { library, is_v2 })
    }

    pub fn npu(self, chip: Chip) -> Npu {
        Npu { library: self.library, chip }
    }

    /// Each chip, or why a card shows none.
    pub fn list(self) -> Vec<std::result::Result<Chip, Finding>> {
        let mut ids = Out::new();
        let mut count = 0;
        let room = MAX_CARDS as i32;
        // SAFETY: both functions write a count and at most `room` 32-bit ids, which an `Out` holds.
        let listed = unsafe {
            match self.is_v2 {
                true => {
                    foreign!(self.library, "dcmiv2_get_device_list", &mut ids => &mut Out, &mut count => &mut i32, room => i32)
                }
                false => {
                    foreign!(self.library, "dcmi_get_card_list", &mut count => &mut i32, &mut ids => &mut Out, room => i32)
                }
            }
        };
        if let Err(status) = DcmiStatus::check(listed) {
            return vec![Err(status::finding(format!("DCMI cannot list its cards: {status}")))];
        }
        let chips = clamped(count, MAX_CARDS).map(|position| ids.i32(4 * position)).flat_map(|id| match id {
            ..0 => vec![Err(status::failed_card())],
            logic if self.is_v2 => vec![Ok(Chip { slot: None, logic, pci: None, shares_card: false })],
            card => self.chips_on(card),
        });
        chips.map(|chip| chip.map(|chip| Chip { pci: self.npu(chip).address(), ..chip })).collect()
    }

    fn chips_on(self, card: i32) -> Vec<std::result::Result<Chip, Finding>> {
        let mut count = 0;
        let unreachable = |status| status::unreachable_card(card, status);
        // SAFETY: the function takes a card, and writes one `int`.
        let counted =
            unsafe { foreign!(self.library, "dcmi_get_device_num_in_card", card => i32, &mut count => &mut i32) };
        if let Err(status) = DcmiStatus::check(counted) {
            return vec![Err(unreachable(status))];
        }
        let chip = |device| {
            let mut logic = 0;
            // SAFETY: the function writes one `int`, and takes a card and a device.
            let found = unsafe {
                foreign!(self.library, "dcmi_get_device_logic_id", &mut logic => &mut i32, card => i32, device => i32)
            };
            DcmiStatus::check(found).map_err(unreachable)?;
            Ok(Chip { slot: Some((card, device)), logic, pci: None, shares_card: count > 1 })
        };
        (0..count.min(MAX_CHIPS_ON_CARD)).map(chip).collect()
    }
}

impl Npu {
    readers! {
        temperature(): "temperature" "temperature";
        power(): "power_info" "power_info";
        voltage(): "voltage" "voltage";
        utilization(kind): "utilization_rate" "utilization_rate";
        frequency(kind): "frequency" "frequency";
        hbm(): "hbm_info" "hbm_info";
        health(): "health" "health";
        ecc(kind): "ecc_info" "ecc_info";
        network_health(): "network_health" "network_health";
        pcie(): "pcie_info_v2" "pcie_info";
        chip_info(): "chip_info_v2" "chip_info";
        older_chip_info(): "chip_info" "chip_info";
        board(): "board_info" "board_info";
        die(kind): "die_v2" "die_id";
    }

    fn address(self) -> Option<PciAddress> {
        let pcie = self.pcie().ok()?;
        let byte = |offset| pcie.u32(offset).try_into().ok();
        Some(PciAddress { domain: pcie.u32(16), bus: byte(20)?, slot: byte(24)?, function: byte(28)? })
    }

    pub fn ddr(self) -> Result<Out> {
        // SAFETY: the function fills a structure that is smaller than an `Out`.
        filled(|out| unsafe { about!(self, "dcmi_get_device_memory_info_v3", NOT_IN_V2, out => &mut Out) })
    }

    pub fn card_power(self) -> Result<Out> {
        let (card, _) = self.chip.slot.ok_or(DcmiStatus::UNSUPPORTED)?;
        filled(|out| {
            // SAFETY: the function takes a card, and writes one `int`.
            DcmiStatus::check(unsafe {
                foreign!(self.library, "dcmi_mcu_get_power_info", card => i32, out => &mut Out)
            })
        })
    }

    pub fn physical_id(self) -> Result<u32> {
        let v1 = self.chip.slot.is_some();
        let name = if v1 { "dcmi_get_device_phyid_from_logicid" } else { "dcmiv2_get_chip_phy_id_by_dev_id" };
        let mut id = 0;
        // SAFETY: both functions take a logic id, and write one `unsigned int`.
        DcmiStatus::check(unsafe { foreign!(self.library, name, self.chip.logic => i32, &mut id => &mut u32) })
            .map(|()| id)
    }

    pub fn driver_version(self) -> Option<String> {
        let name = if self.chip.slot.is_some() { "dcmi_get_driver_version" } else { "dcmiv2_get_driver_version" };
        // SAFETY: both functions write at most the 255 bytes that they are told of.
        filled(|out| DcmiStatus::check(unsafe { foreign!(self.library, name, out => &mut Out, 255 => u32) }))
            .ok()?
            .text(0, 255)
    }

    pub fn product_type(self) -> Option<String> {
        let v1 = "dcmi_get_product_type";
        let v2 = NOT_IN_V2;
        // SAFETY: the function writes at most the 64 bytes that it is told of.
        filled(|out| unsafe { about!(self, v1, v2, out => &mut Out, 64 => i32) }).ok()?.text(0, 64)
    }

    pub fn serial(self) -> Option<String> {
        let v1 = "dcmi_get_device_elabel_info";
        let v2 = "dcmiv2_get_device_elabel_info";
        // SAFETY: both functions fill a label of five 256-byte texts.
        filled(|out| unsafe { about!(self, v1, v2, out => &mut Out<4096>) }).ok()?.text(1024, 256)
    }

    pub fn error_codes(self) -> Result<Vec<u32>> {
        let v1 = "dcmi_get_device_errorcode_v2";
        let v2 = "dcmiv2_get_device_error_code_list";
        let mut count = 0;
        let room = MAX_ERROR_CODES as u32;
        // SAFETY: both functions write a count and at most `room` 32-bit codes.
        let codes =
            filled(|out| unsafe { about!(self, v1, v2, &mut count => &mut i32, out => &mut Out<2048>, room => u32) })?;
        Ok(clamped(count, MAX_ERROR_CODES).map(|position| codes.u32(4 * position)).collect())
    }

    pub fn error_text(self, code: u32) -> Option<String> {
        let v1 = "dcmi_get_device_errorcode_string";
        let v2 = "dcmiv2_get_device_error_info";
        // SAFETY: both functions write at most the 256 bytes that they are told of.
        filled(|out| unsafe { about!(self, v1, v2, code => u32, out => &mut Out, 256 => i32) }).ok()?.text(0, 256)
    }

    /// Each process's id and bytes.
    pub fn processes(self) -> Result<Vec<(i32, u64)>> {
        type Table = Out<{ MAX_PROCESSES * PROCESS_BYTES }>;
        let v1 = "dcmi_get_device_resource_info";
        let v2 = "dcmiv2_get_device_proc_mem_info";
        let mut table = Table::new();
        let mut count = 0;
        // SAFETY: both functions write a count and up to 64 rows, and the table has room for far more.
        unsafe { about!(self, v1, v2, &mut table => &mut Table, &mut count => &mut i32) }?;
        let rows = clamped(count, MAX_PROCESSES).map(|row| row * PROCESS_BYTES);
        Ok(rows.map(|row| (table.i32(row), table.u64(row + 8))).collect())
    }

    /// `size` is that of the structure that the subcommand fills, which the library insists on.
    pub fn hccs(self, subcommand: u32, mut size: u32) -> Result<Out<2048>> {
        assert!(size <= 2048, "the structure must fit in the output");
        let v1 = "dcmi_get_device_info";
        let v2 = "dcmiv2_get_device_info";
        filled(
            // SAFETY: both functions write at most `size` bytes, which has been checked against the output.
            |out| unsafe {
                about!(self, v1, v2, HCCS_COMMAND => i32, subcommand => u32, out => &mut Out<2048>, &mut size => &mut u32)
            },
        )
    }
}
