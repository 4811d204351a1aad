//! Loads and starts librocm_smi64, tells its two ABIs apart, and finds a GPU in it.
#![allow(unsafe_code)]

use crate::ffi::{Library, Out, foreign};
use accelmon_core::{Absence, PciAddress};
use std::path::Path;

const THREAD_ONLY_MUTEX: u64 = 0x400_0000_0000_0000;
/// No function tells whether that flag is known, and older versions ignore it. This name arrived with it.
const THREAD_ONLY_MARK: &[u8] = b"RSMI_MUTEX_THREAD_ONLY";
const MAX_GPUS: u32 = 1024;

pub struct Rsmi {
    library: Library,
    avoids_lock: bool,
    /// The address of the GPU at each of the library's indexes.
    addresses: Vec<Option<PciAddress>>,
}

#[derive(Clone, Copy)]
pub struct RsmiGpu {
    pub library: Library,
    pub index: u32,
    /// The layouts of ROCm 6 and later.
    pub is_new_abi: bool,
}

pub fn check(status: Option<i32>) -> Result<(), Absence> {
    match status {
        Some(0) => Ok(()),
        // Bad arguments, not supported, not implemented, not found.
        None | Some(1 | 2 | 9 | 10) => Err(Absence::Unsupported),
        Some(4) => Err(Absence::Permission),
        Some(_) => Err(Absence::Error),
    }
}

impl Rsmi {
    pub fn start(path: &Path, may_share_lock: bool) -> Result<Self, String> {
        let library = Library::load(path, &[])?;
        let code = std::fs::read(path).unwrap_or_default();
        let avoids_lock = code.split(|&byte| byte == 0).any(|text| text.ends_with(THREAD_ONLY_MARK));
        if !avoids_lock && !may_share_lock {
            return Err("this version takes a lock that all of its users share".into());
        }
        let flags = if avoids_lock { THREAD_ONLY_MUTEX } else { 0 };
        // SAFETY: the function takes only these flags.
        match unsafe { foreign!(library, "rsmi_init", flags => u64) } {
            Some(0) => {}
            Some(status) => return Err(format!("rsmi_init fails with status {status}")),
            None => return Err("it has no rsmi_init".into()),
        }
        let mut count = 0;
        // SAFETY: the function writes one `uint32_t`.
        unsafe { foreign!(library, "rsmi_num_monitor_devices", &mut count => &mut u32) };
        let addresses = (0..count.min(MAX_GPUS)).map(|index| address_of(library, index)).collect();
        Ok(Self { library, avoids_lock, addresses })
    }

    pub fn version(&self) -> String {
        let mut version = Out::new();
        // SAFETY: the function writes an `rsmi_version_t`, which is smaller than an `Out`.
        unsafe { foreign!(self.library, "rsmi_version_get", &mut version => &mut Out) };
        let lock = if self.avoids_lock { "off" } else { "on" };
        format!("{}.{}.{}, {lock} its shared lock", version.u32(0), version.u32(4), version.u32(8))
    }

    /// A card's partitions share its address, and the first of them stands for the card.
    pub fn gpu(&self, address: PciAddress) -> Option<RsmiGpu> {
        let index = self.addresses.iter().position(|&listed| listed == Some(address))? as u32;
        Some(RsmiGpu { library: self.library, index, is_new_abi: self.library.has("rsmi_dev_power_get") })
    }
}

fn address_of(library: Library, index: u32) -> Option<PciAddress> {
    let mut id = 0;
    // SAFETY: the function takes an index, and writes one `uint64_t`.
    check(unsafe { foreign!(library, "rsmi_dev_pci_id_get", index => u32, &mut id => &mut u64) }).ok()?;
    Some(PciAddress { domain: (id >> 32) as u32, bus: (id >> 8) as u8, slot: id as u8 >> 3, function: id as u8 & 7 })
}

impl RsmiGpu {
    /// Calls one of the many functions that take the GPU, up to two selectors, and one output.
    ///
    /// # Safety
    /// The function takes just these selectors, each as a 32-bit integer, and writes no more than an `Out` holds.
    pub unsafe fn get(self, name: &str, selectors: &[u32]) -> Result<Out, Absence> {
        let mut out = Out::new();
        let Self { library, index, .. } = self;
        // SAFETY: the caller vouches for the function's type.
        check(unsafe {
            match *selectors {
                [] => foreign!(library, name, index => u32, &mut out => &mut Out),
                [only] => foreign!(library, name, index => u32, only => u32, &mut out => &mut Out),
                [first, second, ..] => {
                    foreign!(library, name, index => u32, first => u32, second => u32, &mut out => &mut Out)
                }
            }
        })?;
        Ok(out)
    }
}
