//! Loads and starts librocm_smi64, tells its two ABIs apart, and finds a GPU in it.

use crate::vendor::{Library, Out, foreign};
use accelmon_core::{Absence, PciAddress};
use std::path::Path;

const THREAD_ONLY_MUTEX: u64 = 0x400_0000_0000_0000;
/// No function tells whether that flag is known, and older versions ignore it. This name arrived with it.
const THREAD_ONLY_MARK: &[u8] = b"RSMI_MUTEX_THREAD_ONLY";
const MAX_GPUS: u32 = 1024;

pub struct Rsmi {
    library: Library,
    avoids_lock: bool,
    /// Each index's address, once the library has been started.
    gpus: Option<Result<Vec<Option<PciAddress>>, String>>,
}

#[derive(Clone, Copy)]
pub struct Gpu {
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
    pub fn load(path: &Path) -> Result<Self, String> {
        let library = Library::load(path, &[])?;
        let code = std::fs::read(path).unwrap_or_default();
        let avoids_lock = code.split(|&byte| byte == 0).any(|text| text.ends_with(THREAD_ONLY_MARK));
        Ok(Self { library, avoids_lock, gpus: None })
    }

    pub fn introduce(&mut self, may_share_lock: bool) -> Result<String, String> {
        if !self.avoids_lock && !may_share_lock {
            return Err("this version takes a lock that all of its users share".into());
        }
        self.gpus().clone()?;
        let mut version = Out::new();
        foreign!(self.library, "rsmi_version_get", &mut version => &mut Out);
        let lock = if self.avoids_lock { "off" } else { "on" };
        Ok(format!("{}.{}.{}, {lock} its shared lock", version.u32(0), version.u32(4), version.u32(8)))
    }

    /// Of the partitions at one address, the first speaks for the card.
    pub fn gpu(&mut self, address: PciAddress) -> Option<Gpu> {
        let index = self.gpus().as_ref().ok()?.iter().position(|&listed| listed == Some(address))? as u32;
        Some(Gpu { library: self.library, index, is_new_abi: self.library.has("rsmi_dev_power_get") })
    }

    fn gpus(&mut self) -> &Result<Vec<Option<PciAddress>>, String> {
        let library = self.library;
        let flags = if self.avoids_lock { THREAD_ONLY_MUTEX } else { 0 };
        self.gpus.get_or_insert_with(|| {
            match foreign!(library, "rsmi_init", flags => u64) {
                Some(0) => {}
                Some(status) => return Err(format!("rsmi_init fails with status {status}")),
                None => return Err("it has no rsmi_init".into()),
            }
            let mut count = 0;
            foreign!(library, "rsmi_num_monitor_devices", &mut count => &mut u32);
            let address = |index| {
                let mut id = 0;
                check(foreign!(library, "rsmi_dev_pci_id_get", index => u32, &mut id => &mut u64)).ok()?;
                Some(PciAddress {
                    domain: (id >> 32) as u32,
                    bus: (id >> 8) as u8,
                    slot: id as u8 >> 3,
                    function: id as u8 & 7,
                })
            };
            Ok((0..count.min(MAX_GPUS)).map(address).collect())
        })
    }
}

impl Gpu {
    /// For the many functions that take the GPU, up to two selectors, and one output.
    pub fn get(self, name: &str, selectors: &[u32]) -> Result<Out, Absence> {
        let mut out = Out::new();
        let Self { library, index, .. } = self;
        check(match *selectors {
            [] => foreign!(library, name, index => u32, &mut out => &mut Out),
            [only] => foreign!(library, name, index => u32, only => u32, &mut out => &mut Out),
            [first, second, ..] => {
                foreign!(library, name, index => u32, first => u32, second => u32, &mut out => &mut Out)
            }
        })?;
        Ok(out)
    }
}
