//! What goes wrong, and how it is put right.

use super::rig::Rig;
use accelmon_harness::{Disk, children, eventually, guest};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray)]
pub enum Fault {
    KillWorkers,
    StopWorkers,
    CrashLibrary,
    HangDevice,
    LoseDevice,
    UnplugDevice,
    SwapPlugin,
    CorruptPlugin,
    DeletePlugin,
    FillDisk,
    FillDiskWithBacklog,
    FreezeDisk,
    CutPower,
    RefuseToken,
    RefusePath,
    RefuseBatches,
    HangReceiver,
    StepClockBack,
    StepClockOn,
    KillDaemon,
    KillDaemonWithBacklog,
}

use Fault::*;

impl Fault {
    pub fn strike(self, rig: &Rig, random: &mut fastrand::Rng) {
        let site = &rig.site;
        let mut wasm = guest("misbehaving-derivation");
        match self {
            KillWorkers => signal_workers(rig, Signal::KILL),
            StopWorkers => signal_workers(rig, Signal::STOP),
            CrashLibrary => site.write("nvml/crash", ""),
            HangDevice => site.write("nvml/hang-0", ""),
            LoseDevice => site.write("nvml/lost-1", ""),
            UnplugDevice => {
                let mut truth = rig.truth.lock().unwrap();
                if truth.current(1).is_some() {
                    // In sysfs an open file fails once its device has gone, where here it would keep its last value.
                    File::create(rig.tree.device(1).join("mem_info_vram_used")).unwrap();
                    rig.tree.unplug(1);
                    truth.note(1, None);
                }
            }
            // A custom section changes the hash and nothing else.
            SwapPlugin => site.put("constant.wasm", [wasm, vec![0, 2, 1, random.u8(b'a'..=b'z')]].concat()),
            CorruptPlugin => {
                wasm.truncate(random.usize(..wasm.len() / 2));
                site.write("plugins/constant.wasm", wasm);
            }
            DeletePlugin => _ = fs::remove_file(site.path("plugins/constant.wasm")),
            FillDisk => {
                if let Some(disk) = &rig.disk {
                    disk.fill();
                }
            }
            FillDiskWithBacklog => {
                build_backlog(rig);
                if let Some(disk) = &rig.disk {
                    disk.fill();
                }
            }
            FreezeDisk => {
                if let Some(disk) = &rig.disk {
                    freeze(rig, disk);
                }
            }
            CutPower => rig.restart_after(|| {
                if let Some(disk) = &rig.disk {
                    disk.cut_power();
                }
            }),
            RefuseToken => rig.receiver.answer(&["401 Unauthorized"]),
            RefusePath => rig.receiver.answer(&["404 Not Found"]),
            RefuseBatches => rig.receiver.answer(&["503 Service Unavailable"]),
            HangReceiver => rig.receiver.answer(&["hang"]),
            StepClockBack => site.replace("clock-step", (-random.i64(60..1_000_000)).to_string()),
            StepClockOn => site.replace("clock-step", random.i64(60..1_000_000).to_string()),
            KillDaemon => rig.restart(),
            KillDaemonWithBacklog => {
                build_backlog(rig);
                rig.restart();
            }
        }
        rig.note_spool();
    }

    pub fn mend(self, rig: &Rig) {
        let remove = |file| _ = fs::remove_file(rig.site.path(file));
        match self {
            HangDevice => remove("nvml/hang-0"),
            LoseDevice => remove("nvml/lost-1"),
            UnplugDevice => {
                let mut truth = rig.truth.lock().unwrap();
                rig.tree.plug(1);
                truth.note(1, Some(2 << 30));
                rig.set_memory(&mut truth, 1, 1 << 30);
            }
            CorruptPlugin | DeletePlugin => rig.site.put("constant.wasm", guest("misbehaving-derivation")),
            FillDisk => remove("state/filler"),
            FillDiskWithBacklog => {
                FillDisk.mend(rig);
                RefuseBatches.mend(rig);
            }
            RefuseBatches | RefuseToken | RefusePath | HangReceiver | KillDaemonWithBacklog => {
                rig.receiver.answer(&["204 No Content"]);
            }
            // The daemon has to get over the others by itself.
            _ => {}
        }
        rig.incidents.lock().unwrap().extend(rig.list_incidents());
    }
}

fn build_backlog(rig: &Rig) {
    if rig.is_disk_full() {
        return;
    }
    rig.receiver.answer(&["503 Service Unavailable"]);
    let known = rig.spooled_lines.lock().unwrap().len();
    eventually("a backlog", || {
        rig.note_spool();
        rig.spooled_lines.lock().unwrap().len() > known
    });
}

/// It ends before the next fault, since a process that waits for a frozen disk cannot be killed.
fn freeze(rig: &Rig, disk: &Disk) {
    disk.fsfreeze("--freeze").expect(0, "");
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("health to tell", || rig.get("/api/v1/health").unwrap().contains("disk does not answer"));
        rig.await_fresh_reading(0);
        rig.get("/metrics").unwrap();
    }));
    disk.fsfreeze("--unfreeze").expect(0, "");
    outcome.unwrap();
}

fn signal_workers(rig: &Rig, signal: Signal) {
    let workers = children(rig.daemon.lock().unwrap().as_ref().unwrap().pid());
    for pid in workers.into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
        kill_process(pid, signal).ok();
    }
}
