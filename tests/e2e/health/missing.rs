//! Cards that are not listed, or no longer answer.

use super::*;
use std::os::unix::fs::symlink;

const PORT: &str = "0000:00:03.1";
const CARD: &str = "0000:0c:00.0";

/// Puts a function on the bus below `PORT`. `lines` are those of its `uevent`, but for the address.
fn put_on_bus(site: &Site, address: &str, lines: &str) -> String {
    let folder = format!("root/sys/devices/pci0000:00/{PORT}/{address}");
    site.write(&format!("{folder}/uevent"), format!("{lines}\nPCI_SLOT_NAME={address}\n"));
    site.write(&format!("{folder}/driver_override"), "(null)\n");
    fs::create_dir_all(site.path("root/sys/bus/pci/devices")).unwrap();
    symlink(site.path(&folder), site.path(format!("root/sys/bus/pci/devices/{address}"))).ok();
    folder
}

#[test]
fn a_card_missing_after_a_reboot_fails_the_node() {
    let site = hurried_site("");
    let tree = AmdTree::create(&site.path("root"), 3);
    await_rounds(&site.serve(&["--root", "root"]));
    tree.unplug(1);
    let daemon = site.serve(&["--root", "root"]);
    let incident = await_incident(&daemon, "device-count", (), "fail");
    assert_eq!(incident["reason"], "only 2 of 3 devices are there");
    site.run(&["health", "ack", &incident["id"].to_string()]).expect(0, "");
    await_rounds(&daemon);
    site.run(&["health"]).expect(0, "healthy");
    site.put("device-count.toml", "[config]\nexpected = 8");
    assert_eq!(await_incident(&daemon, "device-count", (), "fail")["reason"], "only 2 of 8 devices are there");
}

#[test]
fn a_card_that_no_driver_serves_fails_the_very_first_start_unless_that_is_on_purpose() {
    const MI300X: &str = "PCI_CLASS=120000\nPCI_ID=1002:74A1";
    let site = hurried_site("");
    AmdTree::create(&site.path("root"), 7);
    let health = || site.run(&["health", "--root", "root"]);
    let folder = put_on_bus(&site, CARD, MI300X);
    health().expect(2, "the accelerator at 0000:0c:00.0 is missing: no driver is bound");
    site.write("root/proc/uptime", "41.07 80.00\n");
    health().expect(3, "only just booted");
    site.write("root/proc/uptime", "4100.07 80.00\n");
    put_on_bus(&site, CARD, &format!("DRIVER=amdgpu\n{MI300X}"));
    health().expect(2, "amdgpu has not started it");

    put_on_bus(&site, CARD, &format!("DRIVER=vfio-pci\n{MI300X}"));
    health().expect(0, "");
    put_on_bus(&site, CARD, MI300X);
    site.write(&format!("{folder}/driver_override"), "none\n");
    health().expect(0, "");
    put_on_bus(&site, CARD, MI300X);
    site.put("device-count.toml", "[config]\nunbound = [\"0C:00.0\"]");
    health().expect(0, "");

    // A console, a card's audio function, and a card of a vendor whose driver is turned off.
    let console = put_on_bus(&site, "0000:0d:00.0", "PCI_CLASS=30000\nPCI_ID=1002:164E");
    site.write(&format!("{console}/boot_vga"), "1\n");
    put_on_bus(&site, "0000:0d:00.1", "PCI_CLASS=40300\nPCI_ID=1002:1640");
    put_on_bus(&site, "0000:0e:00.0", "PCI_CLASS=30200\nPCI_ID=10DE:2330");
    health().expect(0, "");
}

#[test]
fn lines_about_an_unlisted_card_or_its_port_fail_the_node() {
    let site = unhurried_site("");
    AmdTree::create(&site.path("root"), 7);
    put_on_bus(&site, CARD, "PCI_CLASS=120000\nPCI_ID=1002:74A1");
    log(&site, &[(1, &format!("amdgpu {CARD}: amdgpu: Fatal error during GPU init"))]);
    let daemon = site.serve(&["--root", "root"]);
    await_incident(&daemon, "device-count", (), "fail");
    acknowledge(&site, &await_incident(&daemon, "kernel-events", (), "fail"));
    let fatal = |port| format!("pcieport {port}: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Data Link Layer");
    log(&site, &[(2, &fatal("0000:00:03.2")), (3, &fatal(PORT))]);
    assert_eq!(
        await_incident(&daemon, "kernel-events", (), "fail")["reason"],
        format!("a fatal PCIe error (at {PORT})")
    );
}

#[test]
fn a_gpu_that_nvml_does_not_list_at_the_first_start_fails_the_node() {
    let (site, steering) = nvidia_site(7);
    let health = || site.run(&["health", "--root", "root"]);
    health().expect(0, "");
    steering.write("lost-2", "");
    health().expect(2, "NVML cannot reach its GPU 2");
    fs::remove_file(steering.path("lost-2")).unwrap();

    put_on_bus(&site, CARD, "DRIVER=nouveau\nPCI_CLASS=30200\nPCI_ID=10DE:2330");
    health().expect(2, "it is bound to nouveau");
    put_on_bus(&site, CARD, "DRIVER=nvidia\nPCI_CLASS=30200\nPCI_ID=10DE:2330");
    health().expect(2, "NVML does not list it");
    // A container that is given seven of the eight has seven device files.
    for minor in 0..7 {
        site.write(&format!("root/dev/nvidia{minor}"), "");
    }
    health().expect(0, "");
    let fallen = format!(
        r"NVRM: The NVIDIA GPU {CARD}\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding to commands."
    );
    log(&site, &[(1, &fallen)]);
    health().expect(2, "fallen off the bus (at 0000:0c:00.0)");
}

#[test]
fn a_lost_card_fails_at_once_and_stays_failed_when_it_comes_back() {
    let site = unhurried_site("");
    let tree = AmdTree::create(&site.path("root"), 2);
    let daemon = site.serve(&["--root", "root"]);
    tree.unplug(1);
    let incident = await_incident(&daemon, "presence", 1, "fail");
    tree.plug(1);
    eventually("a pass", || {
        site.run(&["health"]).stdout.lines().any(|line| line.starts_with("presence") && line.ends_with(" 2 pass"))
    });
    site.run(&["health"]).expect(2, "on ack or diag");
    acknowledge(&site, &incident);
    site.run(&["health"]).expect(0, "");
}

#[test]
fn a_known_card_gets_time_to_be_bound_after_a_reboot() {
    let site = hurried_site("");
    let tree = AmdTree::create(&site.path("root"), 2);
    await_rounds(&site.serve(&["--root", "root"]));
    tree.unplug(1);
    put_on_bus(&site, CARD, "PCI_CLASS=120000\nPCI_ID=1002:74A1");
    site.write("root/proc/uptime", "20.00 30.00\n");
    let daemon = site.serve(&["--root", "root"]);
    site.run(&["health"]).expect(3, "only just booted");
    site.write("root/proc/uptime", "200.00 300.00\n");
    await_incident(&daemon, "device-count", (), "fail");
}

#[test]
fn a_node_without_devices_is_not_called_healthy() {
    let site = unhurried_site("");
    AmdTree::create(&site.path("root"), 0);
    log(&site, &[(1, "usb 1-1: new device")]);
    site.run(&["health", "--root", "root"]).expect(3, "Nothing was checked");
}

#[test]
fn a_failure_stays_when_its_sensors_go() {
    let site = hurried_site("");
    let tree = AmdTree::create(&site.path("root"), 1);
    tree.set(0, "hwmon/hwmon0/temp2_input", 115_000);
    await_incident(&site.serve(&["--root", "root"]), "thermal", 0, "fail");
    (1..=3)
        .for_each(|sensor| fs::remove_file(tree.device(0).join(format!("hwmon/hwmon0/temp{sensor}_input"))).unwrap());
    let daemon = site.serve(&["--root", "root"]);
    await_rounds(&daemon);
    await_rounds(&daemon);
    site.run(&["health"]).expect(2, "temperature_junction");
}

#[test]
fn a_second_reader_of_the_log_repeats_no_event() {
    let site = unhurried_site("");
    AmdTree::create(&site.path("root"), 1);
    log(&site, &[(1, "usb 1-1: new device")]);
    let daemon = site.serve(&["--root", "root"]);
    log(&site, &[(2, &format!("amdgpu {CARD}: amdgpu: Fatal error during GPU init"))]);
    acknowledge(&site, &await_incident(&daemon, "kernel-events", (), "fail"));
    site.put("second.toml", "plugin = \"kernel-events\"\ngrants = [\"kernel-log\"]");
    await_incident(&daemon, "second", (), "fail");
    assert_eq!(daemon.json("/api/v1/events").as_array().unwrap().len(), 1);
}
