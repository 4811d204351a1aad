//! How much memory this process could take without harming the node, or being killed for it.

use std::fs::read_to_string;
use std::path::Path;

/// Where one version of control groups keeps its figures for memory.
struct CgroupFiles {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
}

const CGROUP_V1: CgroupFiles =
    CgroupFiles { root: "/sys/fs/cgroup/memory", limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes" };
const CGROUP_V2: CgroupFiles = CgroupFiles { root: "/sys/fs/cgroup", limit: "memory.max", usage: "memory.current" };

/// The least of what the kernel calls available, and what each control group above this process has left.
pub fn available() -> Option<u64> {
    let mut bytes = available_on_node()?;
    for line in read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (files, own_group) = match line.split_once(":memory:") {
            Some((_, group)) => (CGROUP_V1, group),
            None => (CGROUP_V2, line.strip_prefix("0::").unwrap_or_default()),
        };
        for group in Path::new(own_group.trim_start_matches('/')).ancestors() {
            if let Some(left) = files.left_in(group) {
                bytes = bytes.min(left);
            }
        }
    }
    Some(bytes)
}

fn available_on_node() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

impl CgroupFiles {
    /// `None` if the group has no limit.
    fn left_in(&self, group: &Path) -> Option<u64> {
        let folder = Path::new(self.root).join(group);
        let read = |file| read_to_string(folder.join(file)).ok()?.trim().parse::<u64>().ok();
        let limit = read(self.limit)?;
        let usage = read(self.usage)?;
        // Usage includes the page cache, which fills any group in time and is given up on demand. So a quarter of the
        // limit always counts as free.
        Some(limit.saturating_sub(usage).max(limit / 4))
    }
}
