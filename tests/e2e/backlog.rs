//! A sink's backlog outlives mistakes, a sick disk and a power cut.

use crate::delivery::{FAST, await_delivery, delivered_times, push_power, stored_times};
use accelmon_harness::{Daemon, Disk, Outcome, Receiver, Site, eventually};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

const DOWN: &str = "503 Service Unavailable";

fn count(daemon: &Daemon, counter: &str) -> u64 {
    daemon.plugin("push")["delivery"][counter].as_u64().unwrap()
}

fn spooled_files(site: &Site) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(site.path("state/spool/push")).unwrap().flatten().map(|file| file.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "parcel"));
    files.sort();
    files
}

/// A site whose sink `push` cannot deliver yet. The state folder exists, so that a disk can be mounted in it.
fn site_in_outage(plugin: &str) -> (Site, Receiver) {
    let site = Site::new();
    let receiver = Receiver::start();
    receiver.answer(&[DOWN]);
    site.configure(FAST);
    drop(site.serve(&["--demo"]));
    push_power(&site, "push", plugin, &format!("url = {:?}", receiver.url));
    (site, receiver)
}

/// Changing the sidecar ends the pause after a failure.
fn retry_now(site: &Site, receiver: &Receiver, plugin: &str, path: &str) {
    push_power(site, "push", plugin, &format!("url = \"{}/{path}\"", receiver.url));
    eventually("an attempt", || receiver.received().iter().any(|request| request.path.contains(path)));
}

#[test]
fn a_refusal_of_the_destination_costs_nothing_and_one_of_the_batch_costs_one_a_second() {
    let (site, receiver) = site_in_outage("remote-write");
    let mut daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "backlog_batches", 20);
    for status in ["401", "403", "404", "405", "407", "415"] {
        receiver.answer(&[&format!("{status} No")]);
        retry_now(&site, &receiver, "remote-write", status);
        eventually("the refusal", || daemon.plugin("push")["delivery"]["last_error"].to_string().contains(status));
        assert_eq!(count(&daemon, "dropped_batches"), 0, "{status}");
    }
    let backlog = count(&daemon, "backlog_batches");
    receiver.answer(&["400 Bad Request"]);
    let began = Instant::now();
    retry_now(&site, &receiver, "remote-write", "400");
    await_delivery(&daemon, "push", "dropped_batches", 2);
    assert!(count(&daemon, "backlog_batches") + began.elapsed().as_secs() + 3 >= backlog);
    receiver.answer(&[DOWN]);
    daemon.terminate();

    let refused = receiver.received().iter().filter(|request| request.answered.starts_with("400")).count() as u64;
    let logged = daemon.log();
    let logged =
        logged.lines().filter_map(|line| line.split_once(" batches: the receiver refused")?.0.rsplit_once(' '));
    assert_eq!(logged.map(|(_, batches)| batches.parse::<u64>().unwrap()).sum::<u64>(), refused);
    let daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "backlog_batches", 1);
    assert_eq!(count(&daemon, "dropped_batches"), refused);
}

#[test]
fn a_torn_file_costs_only_itself_and_a_read_error_costs_nothing() {
    let (site, receiver) = site_in_outage("jsonl");
    await_delivery(&site.serve(&["--demo"]), "push", "backlog_batches", 5);
    let files = spooled_files(&site);
    let whole = fs::read_to_string(&files[2]).unwrap();
    fs::write(&files[0], "").unwrap();
    fs::write(&files[1], &whole[..whole.len() - 9]).unwrap();
    // Reading a process's memory at address 0 gives EIO.
    fs::remove_file(&files[2]).unwrap();
    std::os::unix::fs::symlink("/proc/self/mem", &files[2]).unwrap();
    receiver.answer(&["200 OK"]);
    let daemon = site.serve(&["--demo"]);
    let status = await_delivery(&daemon, "push", "failed_attempts", 3);
    assert!(status["dropped_batches"] == 2 && status["sent_batches"] == 0, "{status}");
    site.replace(files[2].strip_prefix(site.path("")).unwrap().to_str().unwrap(), &whole);
    await_delivery(&daemon, "push", "sent_batches", 3);
    assert!(receiver.accepted().starts_with(whole.split_once('\n').unwrap().1));
    assert_eq!(count(&daemon, "dropped_batches"), 2);
}

#[test]
fn a_full_disk_costs_only_the_oldest_batches_and_the_spool_leaves_room() {
    let (site, receiver) = site_in_outage("jsonl");
    let Some(disk) = Disk::mount(&site, "state/spool", &["-t", "tmpfs", "-o", "size=12m,mode=700", "spool"]) else {
        return;
    };
    site.configure("[sampling]\nevery = \"20ms\"");
    site.put("push.toml", format!("plugin = \"jsonl\"\nevery = \"100ms\"\n[output]\nurl = {:?}", receiver.url));
    let daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "dropped_batches", 5);
    let free = || rustix::fs::statvfs(&disk.folder).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
    assert!(free() > 512 << 10 && count(&daemon, "backlog_bytes") > 10 << 20);

    let mut filler = fs::File::create(disk.folder.join("filler")).unwrap();
    // A program that runs away comes back for whatever has been freed.
    for _ in 0..3 {
        std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
        await_delivery(&daemon, "push", "dropped_batches", count(&daemon, "dropped_batches") + 1);
    }
    let dropped = count(&daemon, "dropped_batches") + 10;
    let status = await_delivery(&daemon, "push", "dropped_batches", dropped);
    assert!(status["backlog_bytes"].as_u64() > Some(9 << 20), "{status}");
    assert!(daemon.log().contains("batches: the disk is full"));
    drop(daemon);
    let numbers: Vec<u64> = spooled_files(&site)
        .iter()
        .map(|file| file.file_name().unwrap().to_str().unwrap()[..12].parse().unwrap())
        .collect();
    assert!(numbers[0] >= dropped && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1), "{numbers:?}");
    let status = await_delivery(&site.serve(&["--demo"]), "push", "backlog_batches", 1);
    assert!(status["dropped_batches"].as_u64() >= Some(dropped), "{status}");
}

#[test]
fn what_is_spooled_or_written_to_a_file_outlasts_a_power_cut() {
    let (site, receiver) = site_in_outage("jsonl");
    let Some(disk) = Disk::ext4(&site, "state/spool") else { return };
    site.configure(&format!("output = \"state/spool/output\"\n{FAST}"));
    push_power(&site, "files", "jsonl", "file = \"power.jsonl\"");
    let daemon = site.serve(&["--demo"]);
    let spooled = await_delivery(&daemon, "push", "backlog_batches", 5)["backlog_batches"].as_u64().unwrap();
    let written = await_delivery(&daemon, "files", "sent_samples", 1)["sent_samples"].as_u64().unwrap();
    drop(daemon);
    fs::copy(site.path("disk.img"), site.path("cut.img")).unwrap();
    drop(disk);

    let _disk = Disk::mount(&site, "state/spool", &["-o", "loop", "cut.img"]).unwrap();
    let lines = fs::read_to_string(site.path("state/spool/output/power.jsonl")).unwrap();
    assert!(lines.lines().count() as u64 >= written && spooled_files(&site).len() as u64 >= spooled);
    receiver.answer(&["200 OK"]);
    let status = await_delivery(&site.serve(&["--demo"]), "push", "sent_batches", spooled);
    assert_eq!(status["dropped_batches"], 0);
}

#[test]
fn a_frozen_spool_holds_up_no_reader_and_loses_nothing() {
    let (site, receiver) = site_in_outage("jsonl");
    receiver.answer(&["200 OK"]);
    // Declared first and so dropped last, since a process cannot end while it waits for a frozen disk.
    let mut daemon;
    fs::rename(site.path("state/cache"), site.path("cache")).unwrap();
    let Some(disk) = Disk::ext4(&site, "state/spool") else { return };
    // A reload uses the cache, so that freezes too.
    Outcome::of(Command::new("cp").arg("-a").arg(site.path("cache")).arg(&disk.folder)).expect(0, "");
    std::os::unix::fs::symlink("spool/cache", site.path("state/cache")).unwrap();
    daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "sent_batches", 2);
    disk.fsfreeze("--freeze").expect(0, "");
    let threads = daemon.process_status("Threads");
    let loads = || daemon.log().matches("plugin push is loaded").count();
    for reload in 0..12 {
        let before = loads();
        push_power(&site, "push", "jsonl", &format!("url = \"{}/{reload}\"", receiver.url));
        eventually("the reload", || loads() > before);
        sleep(Duration::from_millis(120));
        assert!(daemon.get("/metrics").contains("accelmon_sink_backlog_bytes{plugin=\"push\"}"));
    }
    site.run(&["plugin", "list"]).expect(0, "push delivers to");
    assert!(daemon.process_status("Threads") <= threads + 4);
    let stored = stored_times(&daemon);
    disk.fsfreeze("--unfreeze").expect(0, "");
    eventually("every sample", || delivered_times(&receiver.accepted()).starts_with(&stored));

    disk.fsfreeze("--freeze").expect(0, "");
    kill_process(Pid::from_raw(daemon.pid() as i32).unwrap(), Signal::TERM).unwrap();
    eventually("the stop", || daemon.log().contains("INFO stopped"));
    disk.fsfreeze("--unfreeze").expect(0, "");
    assert!(daemon.terminate().success());
}

#[test]
fn a_sink_that_is_away_for_a_moment_loses_no_sample() {
    let (site, receiver) = site_in_outage("jsonl");
    receiver.answer(&["200 OK"]);
    let sidecar = format!("every = \"100ms\"\n[config]\nfields = [\"power\"]\n[output]\nurl = {:?}", receiver.url);
    fs::remove_file(site.path("plugins/push.toml")).unwrap();
    site.put("jsonl.toml", &sidecar);
    let daemon = site.serve(&["--demo"]);
    for mistake in ["", "enabled = false"] {
        await_delivery(&daemon, "jsonl", "sent_batches", 1);
        site.put("jsonl.toml", mistake);
        eventually("the sink to leave", || daemon.plugin("jsonl")["delivery"].is_null());
        sleep(Duration::from_millis(500));
        site.put("jsonl.toml", &sidecar);
    }
    let stored = stored_times(&daemon);
    eventually("the last sample", || delivered_times(&receiver.accepted()).last() >= stored.last());
    assert!(delivered_times(&receiver.accepted()).starts_with(&stored));
}

#[test]
fn a_sink_pushes_early_before_the_store_overflows() {
    let site = Site::new();
    let receiver = Receiver::start();
    site.configure("[sampling]\nevery = \"50ms\"\nhistory_memory = \"2MiB\"");
    let output = format!("output.url = {:?}", receiver.url);
    site.put("jsonl.toml", format!("every = \"1000h\"\nconfig.fields = [\"power\"]\n{output}"));
    let daemon = site.serve(&["--demo"]);
    let first = stored_times(&daemon);
    eventually("the first samples", || delivered_times(&receiver.accepted()).starts_with(&first));
}

#[test]
fn a_url_in_the_wrong_place_is_not_shown_and_a_size_of_nothing_is_refused() {
    let site = Site::new();
    site.put("jsonl.toml", "config.fields = [\"http://127.0.0.1/secret\"]\noutput.file = \"a\"");
    site.put("csv.toml", "output = { file = \"b\", spool = 0 }");
    let daemon = site.serve(&["--demo"]);
    assert!(daemon.await_plugin("csv", "rejected").to_string().contains("output.spool: 0 does not lift the limit"));
    assert!(!daemon.await_plugin("jsonl", "rejected").to_string().contains("secret"));
    assert!(!daemon.log().contains("secret"));
}
