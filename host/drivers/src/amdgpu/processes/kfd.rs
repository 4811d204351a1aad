//! Lists compute processes from KFD's own folder, which any user may read.

use super::super::sysfs::{self, SysfsProbe, is_exhaustion};
use accelmon_core::Absence;
use std::collections::BTreeMap;
use std::path::Path;

pub const FOLDER: &str = "sys/class/kfd/kfd/proc";

/// For each process, the memory that it has on each compute node that it uses, by `gpu_id`.
pub type Usage = BTreeMap<u32, BTreeMap<u32, Option<u64>>>;

/// `None` if the folder cannot tell.
pub fn usage(folder: &Path) -> Result<Option<Usage>, Absence> {
    let probe = SysfsProbe::default();
    let mut usage = Usage::new();
    let names = match sysfs::list(folder) {
        Ok(names) => names,
        Err(errno) if is_exhaustion(errno) => return Err(Absence::Error),
        Err(_) => return Ok(None),
    };
    for (pid, process) in names.iter().filter_map(|name| Some((name.parse().ok()?, folder.join(name)))) {
        let nodes = usage.entry(pid).or_default();
        let queues = process.join("queues");
        let queued_on =
            probe.list(&queues).into_iter().filter_map(|queue| probe.number(&queues.join(queue).join("gpuid")));
        nodes.extend(queued_on.map(|gpu_id: u32| (gpu_id, None)));
        for name in probe.list(&process) {
            let Some(gpu_id) = name.strip_prefix("vram_").and_then(|id| id.parse().ok()) else { continue };
            let memory = probe.number(&process.join(name));
            // There is a file for every GPU that the process could use, so only memory or a queue shows use.
            if memory != Some(0) || nodes.contains_key(&gpu_id) {
                nodes.insert(gpu_id, memory);
            }
        }
    }
    probe.check().map(|()| Some(usage)).map_err(|_| Absence::Error)
}
