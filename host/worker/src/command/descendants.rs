//! Ends every process below this one, which must be a subreaper.

use accelmon_core::backoff::Backoff;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpgrp, getpid, kill_process, kill_process_group, wait, waitid,
};
use std::fs;
use std::time::Duration;

const RECHECK: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(10));

struct ProcessEntry {
    pid: Pid,
    parent: Pid,
    group: Pid,
}

/// Returns once none is left, which is never if one is stuck in the kernel.
pub fn end_all() {
    let mut backoff = RECHECK;
    // Most programs leave nothing behind, and then /proc is not read at all.
    while has_children() {
        for process in descendants() {
            // Killing the group also catches a child that was forked after the list was made.
            if process.group != getpgrp() {
                kill_process_group(process.group, Signal::KILL).ok();
            }
            kill_process(process.pid, Signal::KILL).ok();
        }
        std::thread::sleep(backoff.next_delay());
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}

fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// Grandchildren are listed too, since a child that cannot die never hands its own over.
fn descendants() -> Vec<ProcessEntry> {
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<_> = folders.filter_map(|folder| read_entry(folder.file_name().to_str()?)).collect();
    let mut found = Vec::new();
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

fn read_entry(name: &str) -> Option<ProcessEntry> {
    let pid = parse_pid(name)?;
    let stat = fs::read(format!("/proc/{name}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The process's name may hold any bytes. Its state, parent and group follow the last parenthesis.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(1);
    let parent = parse_pid(fields.next()?)?;
    let group = parse_pid(fields.next()?)?;
    Some(ProcessEntry { pid, parent, group })
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|&number| number > 0).and_then(Pid::from_raw)
}
