//! Walks `/proc` for the processes that have a DRM device open.

use super::super::sysfs::{self, is_exhaustion};
use accelmon_core::{Absence, PciAddress};
use rustix::io::Errno;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

/// Once in this many walks every process is inspected, even those that seem unchanged.
const THOROUGH_EVERY: u32 = 12;

/// One opening of a DRM device.
pub struct Client {
    pub pid: u32,
    /// The card's address, which old kernels do not state.
    pub card: Option<PciAddress>,
    /// Such as `renderD128`.
    pub node: Option<String>,
    pub memory: Option<u64>,
    /// Whether it has given the GPU work through DRM. Work through KFD does not show here.
    pub has_submitted: bool,
    id: Option<u64>,
}

#[derive(Default)]
pub struct Walk {
    pub clients: Vec<Client>,
    /// Some processes were hidden or unreadable.
    pub is_partial: bool,
}

#[derive(Default)]
pub struct Walker {
    /// The processes with no client, and a hash of their `stat`. One that has not run since cannot have opened one.
    bystanders: HashMap<u32, u64>,
    hasher: RandomState,
    walks: u32,
}

impl Walker {
    pub fn walk(&mut self, proc: &Path) -> Result<Walk, Absence> {
        let mut earlier = std::mem::take(&mut self.bystanders);
        self.walks = (self.walks + 1) % THOROUGH_EVERY;
        if self.walks == 0 {
            earlier.clear();
        }
        let names = match sysfs::list(proc) {
            Err(errno) if is_exhaustion(errno) => return Err(Absence::Error),
            Err(_) => return Ok(Walk { clients: Vec::new(), is_partial: true }),
            Ok(names) => names,
        };
        let mut walk = Walk { clients: Vec::new(), is_partial: hides_processes(proc) };
        for (pid, name) in names.iter().filter_map(|name| Some((name.parse().ok()?, name))) {
            let process = proc.join(name);
            let stat = sysfs::read_text(&process.join("stat")).ok().filter(|stat| !stat.is_empty());
            let stat = stat.map(|stat| self.hasher.hash_one(stat));
            let is_unchanged = stat.is_some() && earlier.get(&pid) == stat.as_ref();
            match if is_unchanged { Ok(Vec::new()) } else { clients_of(pid, &process) } {
                Ok(clients) if clients.is_empty() => self.bystanders.extend(stat.map(|stat| (pid, stat))),
                Ok(clients) => walk.clients.extend(clients),
                Err(errno) if is_exhaustion(errno) => return Err(Absence::Error),
                Err(errno) => walk.is_partial |= !has_ended(errno),
            }
        }
        Ok(walk)
    }
}

/// `hidepid` and PID namespaces both hide the kernel's first thread. A copied tree has no `self`.
fn hides_processes(proc: &Path) -> bool {
    proc.join("self").is_symlink() && sysfs::read_text(&proc.join("2/comm")).as_deref() != Ok("kthreadd")
}

fn has_ended(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::SRCH)
}

/// `None` for a descriptor that was closed meanwhile.
fn unless_closed<T>(result: Result<T, Errno>) -> Result<Option<T>, Errno> {
    result.map(Some).or_else(|errno| if has_ended(errno) { Ok(None) } else { Err(errno) })
}

fn clients_of(pid: u32, process: &Path) -> Result<Vec<Client>, Errno> {
    let mut clients: Vec<Client> = Vec::new();
    for (descriptor, node) in drm_descriptors(process)? {
        let fdinfo = unless_closed(sysfs::read_text(&process.join("fdinfo").join(descriptor)))?;
        // Duplicated descriptors are one client, whose memory counts once.
        let is_new =
            |new: &Client| clients.iter().all(|old| new.id.is_none() || (old.id, old.card) != (new.id, new.card));
        clients.extend(fdinfo.and_then(|fdinfo| parse_client(pid, node, &fdinfo)).filter(is_new));
    }
    Ok(clients)
}

/// A link is far cheaper to read than an `fdinfo`. Where there are no links, every descriptor is a candidate.
fn drm_descriptors(process: &Path) -> Result<Vec<(String, Option<String>)>, Errno> {
    let links = process.join("fd");
    let Some(descriptors) = unless_closed(sysfs::list(&links))? else {
        return Ok(sysfs::list(&process.join("fdinfo"))?.into_iter().map(|descriptor| (descriptor, None)).collect());
    };
    let mut found = Vec::new();
    for descriptor in descriptors {
        let target = unless_closed(rustix::fs::readlink(links.join(&descriptor), Vec::new()))?;
        if let Some(node) = target.as_ref().and_then(|target| target.to_str().ok()?.strip_prefix("/dev/dri/")) {
            found.push((descriptor, Some(node.to_owned())));
        }
    }
    Ok(found)
}

fn parse_client(pid: u32, node: Option<String>, fdinfo: &str) -> Option<Client> {
    let value = |key| sysfs::value_of(fdinfo, key, ':');
    value("drm-driver").map_or(node.is_some(), |driver| driver == "amdgpu").then(|| Client {
        pid,
        card: value("drm-pdev").and_then(|address| address.parse().ok()),
        node,
        memory: value("drm-memory-vram").or_else(|| value("drm-resident-vram")).and_then(parse_size),
        has_submitted: fdinfo.lines().any(|line| line.starts_with("drm-engine-") && !line.ends_with("\t0 ns")),
        id: value("drm-client-id").and_then(|id| id.parse().ok()),
    })
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let power = ["", "KiB", "MiB", "GiB"].iter().position(|&known| known == unit)?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
