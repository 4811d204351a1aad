//! Slow compiles, the cache, and plugins built for earlier versions of the API.

use super::{build, new_project, with_toolchains};
use accelmon_harness::{Daemon, Outcome, Site, eventually, repository, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// The daemon's one child, as long as only a large file is compiling.
fn compile_worker(daemon: &Daemon) -> Option<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    Pid::from_raw(children.trim().parse().ok()?)
}

#[test]
fn a_slow_compile_blocks_nothing_gives_way_to_a_newer_file_and_is_cached() {
    let site = Site::new();
    for language in ["python", "js", "c"] {
        new_project(&site, language, "diagnostic", language);
        build(&site, language, &format!("{language}.wasm"));
    }
    let drop_in = |language: &str, name: &str| site.put(name, fs::read(site.path(format!("{language}.wasm"))).unwrap());
    let mut daemon = site.serve(&["--demo"]);
    eventually("the built-ins", || !daemon.get("/api/v1/plugins").contains("compiling"));

    // Stopped, the worker stands for a compile of any length.
    drop_in("python", "slow.wasm");
    let worker = wait_for("the compile to start", || compile_worker(&daemon));
    eventually("it to have its file", || rustix::process::getpriority_process(Some(worker)).unwrap() >= 10);
    kill_process(worker, Signal::STOP).unwrap();
    drop_in("c", "quick.wasm");
    daemon.await_plugin("quick", "running");
    site.run(&["diag", "--test", "quick"]).expect(0, "8 pass");
    assert!(daemon.get("/metrics").contains("accel_power_watts"));
    let list = site.run(&["plugin", "list"]).stdout;
    assert!(list.lines().any(|line| line.starts_with("slow") && line.contains("compiling")), "{list}");

    // JavaScript waits in the same queue as Python.
    drop_in("js", "slow.wasm");
    daemon.await_plugin("slow", "running");

    let cached = || {
        let files = fs::read_dir(site.path("state/cache")).unwrap().flatten();
        let mut files: Vec<_> = files.map(|file| (file.file_name(), file.metadata().unwrap().ino())).collect();
        files.sort();
        files
    };
    let before = cached();
    daemon.terminate();
    site.serve(&["--demo"]).await_plugin("slow", "running");
    assert_eq!(cached(), before);
}

#[test]
fn a_plugin_built_for_each_released_api_runs() {
    let site = Site::new();
    let releases: Vec<_> = fs::read_dir(repository().join("tests/released-wit")).unwrap().flatten().collect();
    assert!(!releases.is_empty());
    for release in releases {
        let version = release.file_name().into_string().unwrap();
        let source = r#"
            import { devices } from "accelmon:plugin/smi@VERSION";
            const about = { version: "1", summary: "", grants: [], paths: [] };
            export const diagnostic = {
                start: () => ({ about, scope: "node", level: 1, expectedSeconds: 0 }),
                run: () => ({ verdict: "pass", reason: `${devices().length} devices`, measurements: [] }),
            };"#;
        site.write("old.js", source.replace("VERSION", &version));
        let mut tool = Command::new("componentize-qjs");
        tool.args(["--sync", "--js", "old.js", "--world", "diagnostic-plugin", "-o", "old.wasm", "--wit"]);
        Outcome::of(with_toolchains(tool.arg(release.path()).current_dir(site.path("")))).expect(0, "");
        site.run(&["plugin", "test", "old.wasm"]).expect(0, "8 devices");
    }
}
