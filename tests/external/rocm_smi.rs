//! The real ROCm-SMI, in three versions, over captures of real GPUs.

use accelmon_harness::{Daemon, Outcome, Site, path_or_skip, skip, target_folder};
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;

const DEBIAN_LIBRARY: &str = "/usr/lib/librocm_smi64.so.1";

/// A library, and what it takes to show it a capture.
pub struct Rig {
    pub library: PathBuf,
    captures: PathBuf,
    tools: PathBuf,
}

impl Rig {
    pub fn with(version: &str) -> Option<Self> {
        let from_conda = target_folder().join(format!("tools/rocm-smi-{version}/lib/librocm_smi64.so"));
        let library = if version == "5.2.3" { DEBIAN_LIBRARY.into() } else { from_conda };
        let can_mount = Command::new("unshare").args(["-m", "true"]).output().is_ok_and(|ran| ran.status.success());
        if !library.exists() || !can_mount {
            skip(&format!("it needs root, and {}, which scripts/install-test-tools installs", library.display()));
            return None;
        }
        Some(Self {
            library,
            captures: path_or_skip("ACCELMON_CAPTURES")?,
            tools: path_or_skip("ACCELMON_CAPTURE_TOOLS")?,
        })
    }

    pub fn site(&self, capture: &str) -> Site {
        let site = Site::new();
        Outcome::of(Command::new("cp").arg("-a").arg(self.captures.join(capture)).arg(site.path("root"))).expect(0, "");
        Outcome::of(Command::new(self.tools.join("complete-capture")).arg(site.path("root/sys"))).expect(0, "");
        site.configure(&format!("drivers = [\"amdgpu\", \"rocm-smi\"]\n[rocm_smi]\nlibrary = {:?}\n", self.library));
        site
    }

    /// Runs a program, yet to be named, where the site's capture stands in for `/sys`.
    pub fn within(&self, site: &Site) -> Command {
        let mut command = Command::new(self.tools.join("with-sys"));
        command.arg(site.path("root"));
        command
    }

    fn serve(&self, site: &Site, driver: &str) -> Daemon {
        let plain = site.command(&["serve", "--amd-driver", driver]);
        let mut command = self.within(site);
        command.arg(plain.get_program()).args(plain.get_args());
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        site.serve_with(command)
    }

    /// Compares every field that the library gives, on every capture, with the sysfs driver's.
    fn compare(&self) {
        let mut compared = 0;
        let mut differences = Vec::new();
        for capture in
            self.captures.read_dir().unwrap().flatten().filter(|entry| entry.path().join("sys/class/drm").exists())
        {
            let name = capture.file_name().into_string().unwrap();
            let site = self.site(&name);
            let theirs = library_readings(&self.serve(&site, "rocm-smi"));
            let daemon = self.serve(&site, "amdgpu");
            // One capture's card is bound to the older radeon driver.
            let has_no_card = daemon.json("/api/v1/devices")[0].is_null();
            assert_eq!(theirs.is_empty(), has_no_card, "whether the library read nothing of {name}");
            for (device, field, theirs) in theirs {
                let ours = daemon.latest(device, &field);
                if ours != theirs && !ours_is_right(&site, &daemon.json("/api/v1/devices")[device], &field, &ours) {
                    differences.push(format!("{name} {device} {field}: sysfs {ours}, library {theirs}"));
                }
                compared += 1;
            }
        }
        assert!(differences.is_empty() && compared > 200, "of {compared}:\n{}", differences.join("\n"));
    }
}

fn library_readings(daemon: &Daemon) -> Vec<(usize, String, Value)> {
    let mut readings = Vec::new();
    for (index, device) in daemon.json("/api/v1/devices").as_array().unwrap().iter().enumerate() {
        let fields = device["attributes"]["read_by_rocm_smi"].as_str().unwrap_or_default().split_terminator(',');
        readings.extend(fields.map(|field| (index, field.into(), daemon.latest(index, field))));
    }
    readings
}

/// The two drivers prefer different files for two fields. There, ours must be what the better file holds.
fn ours_is_right(site: &Site, device: &Value, field: &str, ours: &Value) -> bool {
    let (file, unit) = match field {
        // The measured clock. The library gives the nominal one of the current level.
        "clock_core" => ("freq1_input", 1.0),
        // The average, which misses no spike between two reads. The library gives one instant's power.
        "power" => ("power1_average", 1e6),
        _ => return false,
    };
    let cards = site.path("root/sys/class/drm").read_dir().unwrap().flatten();
    let mut folders = cards.filter_map(|card| card.path().join("device").canonicalize().ok());
    let folder = folders.find(|folder| folder.ends_with(device["pci_address"].as_str().unwrap()));
    let hwmon = folder.unwrap().join("hwmon").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::read_to_string(hwmon.join(file)).is_ok_and(|text| *ours == text.trim().parse::<f64>().unwrap() / unit)
}

#[test]
fn the_old_abi_agrees_with_sysfs() {
    Rig::with("5.7.1").inspect(|rig| rig.compare());
}

#[test]
fn the_new_abi_agrees_with_sysfs() {
    Rig::with("7.0.2").inspect(|rig| rig.compare());
}

#[test]
fn the_new_abi_keeps_off_the_shared_lock() {
    let Some(rig) = Rig::with("7.0.2") else { return };
    let site = rig.site("rx6900xt");
    let daemon = rig.serve(&site, "rocm-smi");
    assert!(!library_readings(&daemon).is_empty() && daemon.log().contains("off its shared lock"));
    assert_eq!(std::fs::read_dir(format!("/proc/{}/root/dev/shm", daemon.pid())).unwrap().count(), 0);
}

#[test]
fn the_daemon_outlives_a_library_that_aborts_and_by_default_never_starts_it() {
    let Some(rig) = Rig::with("5.2.3") else { return };
    let site = rig.site("rx9070");
    let daemon = rig.serve(&site, "rocm-smi");
    assert!(daemon.log().contains("SIGABRT"));
    assert_eq!(daemon.latest(0, "up"), 0.0);
    drop(daemon);
    let daemon = rig.serve(&site, "amdgpu");
    assert!(daemon.latest(0, "power").is_number() && daemon.log().contains("a lock that all of its users share"));
    let site = rig.site("rx6900xt");
    assert!(!library_readings(&rig.serve(&site, "rocm-smi")).is_empty());
}
