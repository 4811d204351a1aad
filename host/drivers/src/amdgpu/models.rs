//! Names a card that does not name itself, from the lists of PCI ids that the system has.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

const LIBDRM_LISTS: [&str; 2] = ["opt/amdgpu/share/libdrm/amdgpu.ids", "usr/share/libdrm/amdgpu.ids"];
const PCI_LISTS: [&str; 2] = ["usr/share/hwdata/pci.ids", "usr/share/misc/pci.ids"];

pub struct Models {
    /// A container may have the lists in its own image, or only in the host's tree.
    roots: [PathBuf; 2],
    known: HashMap<(u16, Option<u8>), String>,
}

impl Models {
    pub fn new(root: &Path) -> Self {
        Self { roots: [root.into(), "/".into()], known: HashMap::new() }
    }

    pub fn name(&mut self, device_id: u16, revision: Option<u8>) -> String {
        let look_up = || {
            let listed = self.roots.iter().find_map(|root| {
                let exact = LIBDRM_LISTS.iter().find_map(|list| libdrm_name(&root.join(list), device_id, revision?));
                exact.or_else(|| PCI_LISTS.iter().find_map(|list| pci_name(&root.join(list), device_id)))
            });
            listed.unwrap_or_else(|| format!("AMD GPU 1002:{device_id:04x}"))
        };
        self.known.entry((device_id, revision)).or_insert_with(look_up).clone()
    }
}

fn lines(list: &Path) -> Option<impl Iterator<Item = String>> {
    let lines = BufReader::new(File::open(list).ok()?).split(b'\n').map_while(Result::ok);
    Some(lines.map(|line| String::from_utf8_lossy(&line).into_owned()))
}

/// One device id covers several products, which only the revision tells apart.
fn libdrm_name(list: &Path, device_id: u16, revision: u8) -> Option<String> {
    let start = format!("{device_id:04X},\t{revision:02X},");
    lines(list)?.find_map(|line| Some(line.strip_prefix(&start)?.trim().to_owned()))
}

fn pci_name(list: &Path, device_id: u16) -> Option<String> {
    let start = format!("\t{device_id:04x} ");
    let from_amd = lines(list)?.skip_while(|line| !line.starts_with("1002 ")).skip(1);
    let mut devices = from_amd.take_while(|line| line.starts_with(['\t', '#']));
    devices.find_map(|line| Some(format!("AMD {}", line.strip_prefix(&start)?.trim())))
}
