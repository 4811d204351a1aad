//! Nothing that a command starts outlives it, and nothing piles up.

use super::{reach_threads, serve_reacher};
use accelmon_harness::{Disk, Site, eventually};
use serde_json::json;
use std::fs;
use std::process::{Child, Stdio};
use std::time::Instant;

/// Starts a child, one in a session of its own, and one that is also an orphan. Each ignores SIGTERM and holds the
/// pipes. Once all have added their ids to the file `$1`, it runs the command `$2`.
const FAMILY: &str = r#"trap '' TERM HUP
: >"$1"
linger='echo $$ >>"$0"; exec sleep 600'
sh -c "$linger" "$1" &
setsid sh -c "$linger" "$1" &
(setsid sh -c "$linger" "$1" &)
until [ "$(wc -l <"$1")" = 3 ]; do sleep 0.01; done
echo $$ >>"$1"
echo started
$2"#;

fn family_sidecar(site: &Site, ending: &str) -> String {
    site.write_script("family", FAMILY);
    format!("commands.family = [\"family\", {:?}, {ending:?}]", site.path("pids"))
}

fn listed_pids(site: &Site) -> Vec<i32> {
    fs::read_to_string(site.path("pids")).unwrap_or_default().lines().map(|line| line.parse().unwrap()).collect()
}

fn is_gone(pid: i32) -> bool {
    !fs::exists(format!("/proc/{pid}")).unwrap()
}

fn await_end_of_family(site: &Site) {
    let pids = listed_pids(site);
    assert_eq!(pids.len(), 4);
    eventually("the whole family to end", || pids.iter().copied().all(is_gone));
}

fn start_family(site: &Site) -> Child {
    let mut client = site.attempt_command("reacher", &json!({ "run": "family" }));
    let client = client.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the family to start", || listed_pids(site).len() == 4);
    client
}

/// Sets the plugin `hasty` up with a short timeout, which tests wait for.
fn put_hasty(site: &Site, commands: &str) {
    site.put("hasty.toml", format!("plugin = \"reacher\"\n{commands}\nlimits.timeout = \"2s\""));
}

/// Returns the host's answer or error as text. On a busy machine, the call's own timeout may come first.
fn run_hastily(site: &Site, command: &str) -> String {
    let output = site.attempt_command("hasty", &json!({ "run": command })).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_program_that_exits_is_not_waited_for_through_its_children() {
    let site = Site::new();
    let _daemon = serve_reacher(&site, &family_sidecar(&site, "exit 1"));
    let output = site.attempt("reacher", json!({ "run": "family" }));
    assert!(output["text"] == "started\n" && output["code"] == 1, "{output}");
    await_end_of_family(&site);
}

#[test]
fn the_deadline_ends_every_child() {
    let site = Site::new();
    put_hasty(&site, &family_sidecar(&site, "sleep 600"));
    let daemon = serve_reacher(&site, "");
    daemon.await_plugin("hasty", "running");
    eventually("a run that gets going before its deadline", || {
        let answer = run_hastily(&site, "family");
        answer.contains("command family: it did not finish within its timeout of 1.8s") && listed_pids(&site).len() == 4
    });
    await_end_of_family(&site);
}

#[test]
fn a_cancelled_run_ends_every_child() {
    let site = Site::new();
    let _daemon = serve_reacher(&site, &family_sidecar(&site, "sleep 600"));
    let mut client = start_family(&site);
    client.kill().unwrap();
    client.wait().unwrap();
    await_end_of_family(&site);
}

#[test]
fn killing_the_daemon_ends_every_child() {
    let site = Site::new();
    let daemon = serve_reacher(&site, &family_sidecar(&site, "sleep 600"));
    let mut client = start_family(&site);
    drop(daemon);
    client.wait().unwrap();
    await_end_of_family(&site);
}

fn is_stuck(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains("State:\tD"))
}

#[test]
fn programs_that_are_stuck_in_the_kernel_are_capped_and_stop_no_other() {
    let site = Site::new();
    let Some(disk) = Disk::ext4(&site, "frozen") else { return };
    site.write_script("stick", "cd \"$1\"; echo $$ >>pids; echo >frozen/file");
    site.write_script("fine", "echo fine");
    let stick = format!("commands.stick = [\"stick\", {:?}]", site.path(""));
    put_hasty(&site, &stick);
    let daemon = serve_reacher(&site, &format!("{stick}\ncommands.fine = [\"fine\"]"));
    daemon.await_plugin("hasty", "running");
    disk.fsfreeze("--freeze").expect(0, "");
    eventually("four abandoned runs", || {
        run_hastily(&site, "stick");
        eventually("its thread to end", || reach_threads(daemon.pid()) == 0);
        listed_pids(&site).into_iter().filter(|&pid| is_stuck(pid)).count() >= 4
    });

    let started = listed_pids(&site);
    site.assert_refused("reacher", json!({ "run": "stick", "rehearsals": 20 }), "4 earlier runs are stuck");
    assert_eq!(listed_pids(&site), started);
    assert_eq!(site.attempt("reacher", json!({ "run": "fine" }))["text"], "fine\n");
    site.run(&["diag", "--test", "parameters"]).expect(0, "8 pass");

    disk.fsfreeze("--unfreeze").expect(0, "");
    eventually("the stuck programs to end", || started.iter().copied().all(is_gone));
    eventually("the command to run again", || site.attempt("reacher", json!({ "run": "stick" }))["code"] == 0);
}

#[test]
fn a_guest_that_calls_in_a_loop_is_paced() {
    let site = Site::new();
    site.write_script("count", "echo >>\"$1\"");
    let _daemon = serve_reacher(&site, &format!("commands.count = [\"count\", {:?}]", site.path("count")));
    let started = Instant::now();
    site.attempt("reacher", json!({ "run": "count", "rehearsals": 200 }));
    assert_eq!(fs::read(site.path("count")).unwrap().len(), 201);
    assert!(started.elapsed().as_secs() >= 5, "a busy machine only makes it slower");
}
