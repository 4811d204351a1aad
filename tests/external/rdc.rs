//! The RDC port, through Python's grpcio. Each test here sets up a node, and runs classes from `rdc/` against it.

use accelmon_harness::{
    AmdTree, Daemon, Outcome, Site, path_in, path_or_skip, rdc_python, repository, skip_even_in_ci,
};
use std::fs;
use std::process::Command;

const PLAIN: [&str; 5] = ["--root", "root", "-u", "-p", "0"];

#[track_caller]
fn check(site: &Site, daemon: &Daemon, classes: &[&str]) {
    let mut python = rdc_python();
    python.env("RDC_ADDRESS", daemon.rdc_address()).env("RDC_SITE", site.path(""));
    Outcome::of(python.args(["-m", "unittest"]).args(classes)).expect(0, "\nOK");
    assert!(!daemon.log().contains("panicked"));
}

fn amd_site(gpus: usize) -> (Site, AmdTree) {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), gpus);
    (site, tree)
}

fn make_certificates(site: &Site, folder: &str) {
    let script = repository().join("tests/external/rdc/make-certificates");
    Outcome::of(Command::new(script).arg(site.path(folder))).expect(0, "");
}

#[test]
fn our_proto_has_every_call_and_field_of_the_vendors() {
    let compare = |variable| Outcome::of(rdc_python().args(["same_wire.py", variable])).expect(0, "calls agree");
    if path_or_skip("ACCELMON_RDC_PROTO").is_some() {
        compare("ACCELMON_RDC_PROTO");
    }
    if path_in("ACCELMON_RDC7_PROTO").is_none() {
        return skip_even_in_ci("ACCELMON_RDC7_PROTO is not set");
    }
    compare("ACCELMON_RDC7_PROTO");
}

#[test]
fn discovery_and_sensors() {
    let (site, tree) = amd_site(32);
    let limits =
        "max min max_hyst min_hyst crit crit_hyst emergency emergency_hyst lcrit lcrit_hyst offset lowest highest";
    for (limit, degrees) in limits.split(' ').zip(61..) {
        tree.set(0, &format!("hwmon/hwmon0/temp1_{limit}"), degrees * 1000);
    }
    tree.set(31, "hwmon/hwmon0/temp1_input", 110_000);
    let daemon = site.serve(&PLAIN);
    daemon.await_plugin("parameters", "running");
    check(&site, &daemon, &["discovery.Tree"]);
}

#[test]
fn a_large_node() {
    let (site, _) = amd_site(65);
    check(&site, &site.serve(&PLAIN), &["discovery.Large"]);
}

#[test]
fn versions_and_topology() {
    let site = Site::new();
    site.configure("[demo]\ndevices = 16");
    check(&site, &site.serve(&["--demo", "--unauth", "--rdc", "127.0.0.1:0"]), &["discovery.Demo"]);
}

#[test]
fn nvidia_partitions_links_and_processes() {
    let (site, _) = amd_site(0);
    let library = accelmon_harness::nvml_stand_in(&site.path("nvml"));
    site.write("nvml/gpus", "2");
    // NVML's second is first in PCI order.
    site.write("nvml/mig-1", "2");
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    check(&site, &site.serve(&PLAIN), &["discovery.Nvidia", "jobs.Processes"]);
}

#[test]
fn npus_xgmi_counters_and_kfd_notices() {
    let (site, _) = amd_site(1);
    let dcmi = accelmon_harness::stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &[]);
    let rsmi = accelmon_harness::stand_in("rocm-smi/rocm_smi.c", &site.path("lib/librocm_smi64.so"), &[]);
    let libraries = format!("[ascend]\ndcmi = {dcmi:?}\n[rocm_smi]\nlibrary = {rsmi:?}\nprocess_events = true");
    site.configure(&format!("drivers = [\"amdgpu\", \"rocm-smi\", \"ascend\"]\n{libraries}"));
    check(&site, &site.serve(&PLAIN), &["vendors"]);
}

#[test]
fn groups_and_bad_input() {
    let (site, _) = amd_site(8);
    path_or_skip("ACCELMON_RDC_FIELD_IDS");
    check(&site, &site.serve(&PLAIN), &["groups"]);
}

#[test]
fn watches_and_values() {
    let (site, tree) = amd_site(8);
    fs::remove_dir_all(tree.device(7).join("ras")).unwrap();
    for file in ["mem_info_vram_used", "hwmon/hwmon0/temp1_input"] {
        fs::remove_file(tree.device(7).join(file)).unwrap();
    }
    // So that the first derived id is this one's.
    ["headroom", "rates", "straggler", "waste"]
        .iter()
        .for_each(|name| site.put(&format!("{name}.toml"), "enabled = false"));
    site.install("constant", "misbehaving-derivation", "[config]\nvalue = 2.5");
    let daemon = site.serve(&PLAIN);
    daemon.await_plugin("constant", "running");
    check(&site, &daemon, &["watches"]);
}

#[test]
fn jobs() {
    let (site, _) = amd_site(8);
    let daemon = site.serve(&PLAIN);
    site.run(&["job", "start", "from the shell", "--devices", "6"]).expect(0, "started");
    check(&site, &daemon, &["jobs.Jobs"]);
}

#[test]
fn diagnostics_and_their_numbers() {
    let (site, tree) = amd_site(8);
    tree.set(2, "hwmon/hwmon0/temp2_input", 110_000);
    site.put("compute-process.toml", "enabled = false");
    site.install("vram", "probe", "[config]\nask = \"warn\"\nlevel = 2");
    site.install("stress", "probe", "[config]\nlevel = 2");
    for (config, class) in [("", "diagnostics.Unset"), ("[rdc]\ntest_numbers = \"6.1\"", "diagnostics.SetTo61")] {
        site.configure(config);
        let daemon = site.serve(&PLAIN);
        for name in ["parameters", "vram", "stress"] {
            daemon.await_plugin(name, "running");
        }
        check(&site, &daemon, &[class]);
    }
}

#[test]
fn diagnostics_that_load_a_device() {
    let site = Site::new();
    let daemon = site.serve(&["--demo", "--unauth", "--rdc", "127.0.0.1:0"]);
    site.run(&["demo", "inject", "1", "busy"]).expect(0, "");
    site.run(&["demo", "inject", "2", "stuck-bit"]).expect(0, "");
    check(&site, &daemon, &["diagnostics.Active"]);
}

#[test]
fn mutual_tls_with_an_authority_and_with_pins() {
    let (site, _) = amd_site(8);
    for folder in ["first", "second"] {
        make_certificates(&site, folder);
    }
    Outcome::of(Command::new("cp").arg("-r").arg(site.path("first")).arg(site.path("certificates"))).expect(0, "");
    for (flags, class) in [(&[][..], "tls.Authority"), (&["--pinned_cert"], "tls.Pinned")] {
        let daemon = site.serve(&[&["--root", "root", "-a", "127.0.0.1", "-p", "0"], flags].concat());
        check(&site, &daemon, &[class]);
        assert!(daemon.log().contains("keeps its previous certificates"));
    }
}

#[test]
fn health_policies_and_event_fields() {
    let (site, _) = amd_site(8);
    site.write("root/dev/kmsg", "");
    site.put("thermal.toml", "every = \"1s\"");
    // Allowed in the config, and still refused on a port without authentication.
    site.configure("hardware_writes = true");
    check(&site, &site.serve(&PLAIN), &["health"]);
}

#[test]
fn a_policy_resets_an_idle_device_once() {
    let (site, _) = amd_site(2);
    site.write("root/sys/kernel/debug/dri/0/amdgpu_gpu_recover", "0");
    make_certificates(&site, "certificates");
    site.configure("hardware_writes = true\n[diagnostics]\nlocks = \".\"");
    let daemon = site.serve(&["--root", "root", "-a", "127.0.0.1", "-p", "0"]);
    site.run(&["job", "start", "busy", "--devices", "1"]).expect(0, "started");
    check(&site, &daemon, &["tls.Reset"]);
    assert_eq!(daemon.log().matches("resetting device").collect::<Vec<_>>().len(), 1);
    assert!(daemon.log().contains("resetting device 0") && !daemon.log().contains("cannot reset"));
}

#[test]
fn a_groups_config_is_a_lease() {
    let (site, tree) = amd_site(2);
    tree.set(0, "pp_od_clk_voltage", "OD_SCLK:\n1: 2100Mhz\nOD_MCLK:\n1: 900MHz");
    make_certificates(&site, "certificates");
    site.configure("hardware_writes = true");
    check(&site, &site.serve(&["--root", "root", "-a", "127.0.0.1", "-p", "0"]), &["tls.Config"]);
}

#[test]
fn no_certificates_and_no_unauth_means_no_port() {
    let (site, _) = amd_site(1);
    assert!(site.serve(&["--root", "root"]).log().contains("RDC is off: there is no"));
    site.run(&["serve", "--root", "root", "--rdc", "127.0.0.1:0"]).expect(1, "needs certificates, or --unauth");
    assert!(site.serve(&PLAIN).rdc_address().starts_with("127.0.0.1:"));
    site.configure("[rdc]\nunauth = true\nlisten = \"127.0.0.1:0\"");
    site.run(&["serve", "--root", "root", "--unauth=false"]).expect(1, "needs certificates");
    assert!(!site.serve(&["--root", "root", "--rdc", "off"]).log().contains("RDC is at"));
}
