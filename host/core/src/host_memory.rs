//! How much memory this process could take without harming the node, or being killed for it.

use std::fs::read_to_string;
use std::path::Path;

/// The least of what the kernel calls available, and what each control group above this process has left.
pub fn available() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let kibibytes = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?.split_whitespace().next()?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let left = groups.lines().flat_map(|line| {
        let (root, files, group) = match line.split_once(":memory:") {
            Some((_, group)) => ("/sys/fs/cgroup/memory", ["memory.limit_in_bytes", "memory.usage_in_bytes"], group),
            None => ("/sys/fs/cgroup", ["memory.max", "memory.current"], line.strip_prefix("0::").unwrap_or_default()),
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(move |group| {
            let read = |file| read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse::<u64>().ok();
            // Usage includes the page cache, which fills any group in time and is given up on demand.
            Some(read(files[0])?.saturating_sub(read(files[1])?).max(read(files[0])? / 4))
        })
    });
    left.chain([kibibytes.parse::<u64>().ok()? << 10]).min()
}
