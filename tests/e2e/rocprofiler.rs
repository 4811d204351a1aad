//! Counters of whole AMD GPUs, through a stand-in for rocprofiler-sdk and the kernel's profiler lock.

use accelmon_harness::{AmdTree, Daemon, Site, eventually, skip, stand_in};
use std::fs;

fn site(settings: &str) -> Site {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 2);
    for gpu in 0..2 {
        tree.add_compute_node(gpu, 0);
    }
    site.write("root/dev/kfd", "");
    let headers = std::env::var("ACCELMON_ROCPROFILER_INCLUDE").map(|folder| format!("-isystem{folder}"));
    let flags: Vec<_> = headers.iter().flat_map(|folder| [folder.as_str(), "-DREAL_HEADERS"]).collect();
    let library = stand_in("rocprofiler/sdk.c", &site.path("lib/librocprofiler-sdk.so"), &flags);
    std::os::unix::fs::symlink(library, site.path("lib/libhsa-runtime64.so.1")).unwrap();
    let library = "library = \"lib/librocprofiler-sdk.so\"\nevery = \"200ms\"";
    site.configure(&format!("root = \"root\"\n[rocprofiler]\n{library}\n{settings}"));
    site
}

fn serve(site: &Site) -> Option<Daemon> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let held = u64::from_str_radix(status.split("CapEff:\t").nth(1)?.lines().next()?, 16).unwrap();
    if held & (1 << 38 | 1 << 21) == 0 {
        skip("counting needs CAP_PERFMON");
        return None;
    }
    let mut command = site.command(&["serve"]);
    command.env("LD_PRELOAD", site.path("lib/librocprofiler-sdk.so"));
    Some(site.serve_with(command))
}

fn starts(site: &Site) -> Vec<String> {
    fs::read_to_string(site.path("starts")).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn counters_become_fields_and_give_way_to_another_profiler() {
    let site = site("enabled = true");
    let Some(daemon) = serve(&site) else { return };
    let is_near = |device, field, value: f64| {
        daemon.latest(device, field).as_f64().is_some_and(|read| (read / value - 1.0).abs() < 0.05)
    };
    for (field, value) in [
        ("occupancy", 0.4),
        ("counted_load_fp16", 0.25),
        ("counted_memory_read", 2e6 * 1024.0),
        ("counted_cache_hits", 6e6),
        ("counted_cache_misses", 2e6),
    ] {
        eventually(field, || is_near(0, field, value) && is_near(1, field, value / 2.0));
    }
    assert_eq!(daemon.latest(0, "tensor_activity"), "stale", "the library gave NaN");
    assert_eq!(daemon.latest(0, "counted_waves"), "unsupported");
    assert_eq!(daemon.latest(0, "counted_commands_cpc_cane_busy"), "unsupported");

    site.write("held-1001", "");
    eventually("the retreat", || daemon.latest(1, "occupancy") == "error");
    assert!(is_near(0, "occupancy", 0.4));
    fs::remove_file(site.path("held-1001")).unwrap();
    eventually("the return", || is_near(1, "occupancy", 0.2));
}

#[test]
fn counters_are_chosen_by_name_and_none_is_read_unasked() {
    let idle = site("");
    let Some(daemon) = serve(&idle) else { return };
    assert_eq!((daemon.latest(0, "occupancy"), starts(&idle).len()), ("unsupported".into(), 0));
    let chosen = site("enabled = true\ncounters = [\" cpc_CANE_busy\"]");
    let Some(daemon) = serve(&chosen) else { return };
    eventually("a count", || daemon.latest(0, "counted_commands_cpc_cane_busy").is_number());
    assert_eq!(daemon.latest(0, "occupancy"), "unsupported");
    site("counters = [\"TCC_HITS\"]").run(&["serve"]).expect(1, "no field comes from \"TCC_HITS\"");
}

#[test]
fn it_turns_itself_off_and_says_why() {
    for (fault, absence, cause, attempts) in [
        ("crash", "error", "SIGABRT", 3),
        ("hang", "error", "timed out", 3),
        ("fail", "error", "rocprofiler_start_context failed", 3),
        ("denied", "permission", "not permitted", 0),
        ("old-driver", "unsupported", "no profiler lock", 0),
    ] {
        let site = site(&format!("enabled = true\ntimeout = \"{}s\"", if fault == "hang" { 2 } else { 60 }));
        site.write(fault, "");
        let Some(daemon) = serve(&site) else { return };
        eventually(fault, || daemon.log().lines().any(|line| line.contains("is off") && line.contains(cause)));
        eventually(absence, || daemon.latest(1, "occupancy") == absence);
        assert!(starts(&site).len() <= attempts && daemon.latest(1, "power") == 210.0, "{fault}");
        fs::remove_file(site.path(fault)).unwrap();
        site.run(&["release"]).expect(0, "");
        eventually("a fresh start", || daemon.latest(1, "occupancy").is_number());
    }
}

#[test]
fn without_the_capability_the_library_is_never_started() {
    let site = site("enabled = true");
    let launcher = if rustix::process::geteuid().is_root() {
        &["setpriv", "--bounding-set", "-perfmon,-sys_admin"][..]
    } else {
        &[]
    };
    let daemon = site.serve_with(site.command_under(launcher, &["serve"]));
    eventually("the refusal", || daemon.latest(0, "occupancy") == "permission");
    assert!(daemon.log().contains("needs CAP_PERFMON") && starts(&site).is_empty());
}

#[test]
fn the_worker_does_not_count_as_a_user_of_the_gpus() {
    let site = site("enabled = true\ntimeout = \"10m\"");
    site.write("hang", "");
    let Some(daemon) = serve(&site) else { return };
    eventually("a worker", || !starts(&site).is_empty());
    for pid in [starts(&site)[0].as_str(), "4000001"] {
        site.write(&format!("root/sys/class/kfd/kfd/proc/{pid}/vram_1000"), "4096");
    }
    eventually("the stranger", || daemon.json("/api/v1/devices")[0]["processes"][0]["pid"] == 4_000_001);
    assert_eq!(daemon.latest(0, "processes"), 1.0);
}
