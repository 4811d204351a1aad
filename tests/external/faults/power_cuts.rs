//! The power is cut at random moments, while jobs, hardware events, incidents and acknowledgements keep coming.

use accelmon_harness::{AmdTree, Daemon, Disk, Receiver, Site, eventually, http_get};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

const CUTS: usize = 50;
const FLAGS: [&str; 2] = ["--root", "root"];

/// A line of text for each thing that the daemon has acknowledged or shown.
type Records = BTreeSet<String>;

#[test]
fn fifty_power_cuts_lose_no_acknowledged_record() {
    let site = Site::new();
    site.configure("jobs = { running = 100000, finished = 100000 }");
    site.write("root/dev/kmsg", "");
    AmdTree::create(&site.path("root"), 2);
    let Some(disk) = Disk::for_state(&site, &FLAGS) else { return };
    let receiver = Receiver::start();
    receiver.answer(&["401 Unauthorized"]);
    site.put("jsonl.toml", format!("every = \"200ms\"\nconfig.fields = [\"power\"]\noutput.url = {:?}", receiver.url));
    let mut random = fastrand::Rng::with_seed(super::setting("ACCELMON_FAULT_SEED", 1));
    let mut known = Records::new();

    for boot in 0..CUTS {
        let daemon = boot_up(&site, boot, &known);
        let pid = Pid::from_raw(daemon.pid() as i32).unwrap();
        let delay = Duration::from_millis(random.u64(0..700));
        std::thread::scope(|threads| {
            threads.spawn(|| {
                std::thread::sleep(delay);
                kill_process(pid, Signal::KILL).unwrap();
            });
            (1..).try_for_each(|step| work(&site, &daemon, boot * 100 + step, &mut known));
        });
        drop(daemon);
        disk.cut_power();
    }

    receiver.answer(&["204 No Content"]);
    let _daemon = boot_up(&site, CUTS, &known);
    eventually("every report and event at the sink", || {
        let accepted = receiver.accepted();
        let lines = accepted.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let name = |line: Value| match line["type"].as_str() {
            Some("job") => Some(format!("stopped {}", line["id"])),
            Some("event") => Some(format!("event at {:.3}", line["time"].as_f64().unwrap())),
            _ => None,
        };
        let delivered: Records = lines.filter_map(name).collect();
        known.iter().all(|record| match record.split(' ').collect::<Vec<_>>()[..] {
            ["stopped", _] => delivered.contains(record),
            ["event", _, time] => delivered.contains(&format!("event at {time}")),
            _ => true,
        })
    });
    let kinds = ["started", "stopped", "event", "incident", "acknowledged"];
    let counts = kinds.map(|kind| known.iter().filter(|record| record.starts_with(kind)).count());
    eprintln!("checked {counts:?} of {kinds:?}");
    assert!(!counts.contains(&0));
}

/// The kernel log starts empty, so nothing that was lost can be found again.
fn boot_up(site: &Site, boot: usize, known: &Records) -> Daemon {
    site.write("root/dev/kmsg", "");
    site.write("root/proc/sys/kernel/random/boot_id", format!("boot-{boot}"));
    let daemon = site.serve(&FLAGS);
    let shown = shown_records(&daemon).unwrap();
    assert_eq!(known.difference(&shown).collect::<Vec<_>>(), [""; 0], "lost before boot {boot}");
    daemon
}

/// `None` once the daemon is gone.
fn work(site: &Site, daemon: &Daemon, step: usize, known: &mut Records) -> Option<()> {
    let name = &format!("job-{step}");
    let run = |arguments: &[&str]| (site.run(arguments).code == 0).then_some(());
    let mut log = File::options().append(true).open(site.path("root/dev/kmsg")).unwrap();
    // Each line has a time of its own, by which its event is known at the sink.
    writeln!(log, "3,{},{step}0000,-;amdgpu 0000:0c:00.0: amdgpu: Fatal error during GPU init", step % 100).unwrap();
    run(&["job", "start", name])?;
    known.insert(format!("started {name:?}"));
    known.extend(shown_records(daemon)?);
    run(&["job", "stop", name])?;
    known.insert(format!("stopped {name:?}"));
    for incident in get(daemon, "health")?["incidents"].as_array().unwrap() {
        assert_ne!(incident["check"], "state-file", "{incident}");
        run(&["health", "ack", &incident["id"].to_string()])?;
        known.insert(format!("acknowledged {}", incident["id"]));
    }
    Some(())
}

fn shown_records(daemon: &Daemon) -> Option<Records> {
    let mut records = Records::new();
    for job in get(daemon, "jobs")?["jobs"].as_array().unwrap() {
        records.insert(format!("started {}", job["id"]));
        if job["running"] == false {
            records.insert(format!("stopped {}", job["id"]));
        }
    }
    for incident in get(daemon, "health?closed=true")?["incidents"].as_array().unwrap() {
        records.insert(format!("incident {} {:.3}", incident["id"], incident["opened"].as_f64().unwrap()));
        if incident["acknowledged"] == true {
            records.insert(format!("acknowledged {}", incident["id"]));
        }
    }
    for event in get(daemon, "events")?.as_array().unwrap() {
        records.insert(format!("event {} {:.3}", event["id"], event["time"].as_f64().unwrap()));
    }
    Some(records)
}

fn get(daemon: &Daemon, route: &str) -> Option<Value> {
    let (_, body) = http_get(&format!("http://{}/api/v1/{route}", daemon.address)).ok()?;
    serde_json::from_str(&body).ok()
}
