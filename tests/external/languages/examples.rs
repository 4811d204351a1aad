//! Every plugin under `examples/`, built from a copy.

use super::{cargo_test, install_example};
use accelmon_harness::{AmdTree, Daemon, Site, eventually};
use std::fs;
use std::os::unix::fs::symlink;

fn reconfigure(site: &Site, daemon: &Daemon, name: &str, sidecar: &str) {
    let loads = || daemon.log().matches(&format!("plugin {name} is loaded")).count();
    let before = loads();
    site.put(&format!("{name}.toml"), sidecar);
    eventually("the reload", || loads() > before && daemon.plugin(name)["state"] == "running");
}

#[test]
fn infiniband_reads_ports_through_the_links_of_sysfs() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    let daemon = site.serve(&["--root", "root"]);
    install_example(&site, "infiniband");
    let refusal = daemon.await_plugin("infiniband", "rejected")["load_error"].to_string();
    assert!(refusal.contains(r#"read = [\"/sys/class/infiniband\"]"#), "{refusal}");
    let sidecar = fs::read_to_string(site.path("infiniband/infiniband.toml")).unwrap();
    reconfigure(&site, &daemon, "infiniband", &sidecar);
    let diagnose = || site.run(&["diag", "--test", "infiniband"]);
    diagnose().expect(3, "there is no InfiniBand port");

    // One name is the start of the other, which a careless match of prefixes would confuse.
    fs::create_dir_all(site.path("root/sys/class/infiniband")).unwrap();
    for (adapter, bus) in [("mlx5_1", "3a"), ("mlx5_10", "5d")] {
        let real = format!("devices/pci0000:{bus}/0000:{bus}:00.0/infiniband/{adapter}");
        site.write(&format!("root/sys/{real}/ports/1/state"), "4: ACTIVE\n");
        site.write(&format!("root/sys/{real}/ports/1/rate"), "200 Gb/sec (4X HDR)\n");
        symlink(format!("../../{real}"), site.path("root/sys/class/infiniband").join(adapter)).unwrap();
    }
    diagnose().expect(0, "active ports: 2");
    site.write("root/sys/class/infiniband/mlx5_10/ports/1/state", "1: DOWN\n");
    diagnose().expect(2, "mlx5_10/1 is DOWN");
    // A reload begins a round at once, which saves waiting for the example's own period.
    reconfigure(&site, &daemon, "infiniband", &format!("{sidecar}min_gigabits = 1"));
    eventually("an incident", || site.run(&["health"]).stdout.contains("mlx5_10/1 is DOWN"));
    reconfigure(&site, &daemon, "infiniband", &sidecar.replace("[]", "[\"mlx5_10/1\"]\nmin_gigabits = 400"));
    diagnose().expect(1, "mlx5_1/1 runs at 200 Gb/s");
}

#[test]
fn new_ecc_errors_remembers_across_a_reload_and_a_restart() {
    let site = Site::new();
    let name = "new-ecc-errors";
    let tree = AmdTree::create(&site.path("root"), 1);
    tree.set(0, "ras/umc_err_count", "ue: 5\nce: 2");
    let mut daemon = site.serve(&["--root", "root"]);
    install_example(&site, name);
    cargo_test(&site.path(name));
    daemon.await_plugin(name, "running");
    let diagnose_at = |daemon: &Daemon, uncorrected: f64| {
        eventually("the count", || daemon.latest(0, "ecc_errors_uncorrected") == uncorrected);
        site.run(&["diag", "--test", name])
    };
    diagnose_at(&daemon, 5.0).expect(0, "0 uncorrected");

    reconfigure(&site, &daemon, name, "[config]\nmax_corrected = 10");
    tree.set(0, "ras/umc_err_count", "ue: 7\nce: 2");
    diagnose_at(&daemon, 7.0).expect(2, "2 uncorrected");

    daemon.terminate();
    tree.set(0, "ras/umc_err_count", "ue: 7\nce: 22");
    let daemon = site.serve(&["--root", "root"]);
    daemon.await_plugin(name, "running");
    diagnose_at(&daemon, 7.0).expect(1, "0 uncorrected and 20 corrected");
}

#[test]
fn warming_rate_follows_the_temperature_both_ways() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 2);
    site.configure("[sampling]\nevery = \"100ms\"");
    let daemon = site.serve(&["--root", "root"]);
    site.put("warming-rate.toml", "[config]\nsensor = \"temperature_edge\"\nwindow_seconds = 60");
    install_example(&site, "warming-rate");
    let rate = |device| daemon.latest(device, "warming_rate").as_f64();
    eventually("a flat trend", || rate(0).is_some_and(|rate| rate.abs() < 1e-6));
    tree.set(0, "hwmon/hwmon0/temp1_input", 90_000);
    tree.set(1, "hwmon/hwmon0/temp1_input", 5_000);
    eventually("both trends", || rate(0) > Some(0.05) && rate(1).is_some_and(|rate| rate < -0.05));
}

#[test]
fn graphite_keeps_any_text_inside_its_tag() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 1);
    let daemon = site.serve(&["--root", "root"]);
    site.put("graphite.toml", "[config]\nprefix = \"gpu\"\ntags = { rack = \"a;b 1\\nc\" }");
    install_example(&site, "graphite");
    daemon.await_plugin("graphite", "running");
    let page = daemon.get("/metrics/graphite");
    assert!(page.contains("gpu.temperature;rack=a_b_1_c;device=0;model=Synthetic_Test_GPU;sensor=edge 40 "), "{page}");
    for line in page.lines() {
        let [_, value, time] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert!(value.parse::<f64>().is_ok() && time.parse::<u64>().is_ok(), "{line}");
    }
}

#[test]
fn the_cache_hit_rate_follows_the_counters_and_is_absent_when_idle() {
    let site = Site::new();
    let daemon = site.serve(&["--demo"]);
    install_example(&site, "cache-hit-rate");
    eventually("the rate", || daemon.latest(0, "cache_hits").as_f64().is_some_and(|rate| (rate - 0.75).abs() < 1e-6));
    assert!(daemon.latest(7, "cache_hits").is_string());
    assert!(daemon.get("/metrics").contains("\naccel_cache_hits_ratio{device=\"0\""));
}
