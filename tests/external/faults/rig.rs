//! The node under test: two AMD GPUs, two NVIDIA ones behind a worker, a plugin, a sink, and a small disk.

use super::truth::Truth;
use accelmon_harness::{
    AmdTree, Daemon, Disk, Receiver, Site, eventually, free_address, http_get, nvml_stand_in, stand_in,
};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;

pub const DEVICES: usize = 4;

pub struct Rig {
    pub tree: AmdTree,
    pub receiver: Receiver,
    pub rdc: String,
    pub daemon: Mutex<Option<Daemon>>,
    pub truth: Mutex<Truth>,
    /// What the daemon has shown.
    pub incidents: Mutex<BTreeSet<String>>,
    pub spooled_lines: Mutex<BTreeSet<String>>,
    pub disk: Option<Disk>,
    http: String,
    pub site: Site,
}

impl Rig {
    pub fn start() -> Self {
        let site = Site::new();
        let receiver = Receiver::start();
        let tree = AmdTree::create(&site.path("root"), 2);
        let nvml = nvml_stand_in(&site.path("nvml"));
        stand_in("clock/step.c", &site.path("step.so"), &[]);
        site.write("nvml/gpus", "2");
        site.write("root/dev/kmsg", "");
        site.configure(&format!(
            "drivers = [\"amdgpu\", \"nvml\"]\nroot = \"root\"\nnvml.library = {nvml:?}\nsampling.every = \"100ms\"\n\
             jobs = {{ running = 100000, finished = 100000 }}"
        ));
        let output = format!("[output]\nurl = {:?}\ntimeout = \"1s\"", receiver.url);
        site.put("jsonl.toml", format!("every = \"200ms\"\nconfig.fields = [\"memory_used\"]\n{output}"));
        site.install("constant", "misbehaving-derivation", "");
        let disk = Disk::for_state(&site, &[]);

        let http = free_address();
        let rdc = free_address();
        let rig = Self {
            tree,
            receiver,
            rdc,
            daemon: Default::default(),
            truth: Default::default(),
            incidents: Default::default(),
            spooled_lines: Default::default(),
            disk,
            http,
            site,
        };
        for device in 0..DEVICES {
            rig.set_memory(&mut rig.truth.lock().unwrap(), device, 1 << 30);
        }
        rig.restart();
        rig
    }

    /// Kills the daemon, if there is one.
    pub fn restart(&self) {
        self.restart_after(|| ());
    }

    /// `outage` is called while there is no daemon.
    pub fn restart_after(&self, outage: impl FnOnce()) {
        let mut slot = self.daemon.lock().unwrap();
        if let Some(daemon) = slot.take() {
            assert!(!daemon.log().contains("panicked"));
        }
        outage();
        let mut command = self.site.command(&["serve", "--unauth", "--http", &self.http, "--rdc", &self.rdc]);
        command.env("LD_PRELOAD", self.site.path("step.so"));
        *slot = Some(self.site.serve_with(command));
    }

    /// Indexes follow PCI order at each start, and a start may find a device missing, so devices are known by id.
    pub fn device_of(id: &str) -> usize {
        let last = id.chars().next_back().and_then(|digit| digit.to_digit(10)).unwrap() as usize;
        if id.contains("GPU-") { 2 + last } else { last }
    }

    pub fn set_memory(&self, truth: &mut Truth, device: usize, bytes: u64) {
        match device.checked_sub(2) {
            None => self.tree.set(device, "mem_info_vram_used", bytes),
            Some(gpu) => self.site.replace(&format!("nvml/memory-{gpu}"), bytes.to_string()),
        }
        truth.note(device, Some(bytes));
    }

    /// `None` while the daemon is down.
    pub fn get(&self, path: &str) -> Option<String> {
        let (status, body) = http_get(&format!("http://{}{path}", self.http)).ok()?;
        assert_eq!(status, 200, "{path}: {body}");
        Some(body)
    }

    pub fn json(&self, path: &str) -> Option<Value> {
        serde_json::from_str(&self.get(path)?).ok()
    }

    /// Each device's memory in use, by the JSON API.
    pub fn memory(&self) -> Vec<(usize, u64)> {
        let latest = self.json("/api/v1/latest?fields=memory_used").unwrap_or_default();
        let read = |device: &Value| {
            Some((device["values"]["memory_used"]["value"].as_f64()? as u64, device["id"].as_str()?.to_owned()))
        };
        let devices = latest["devices"].as_array().into_iter().flatten().filter_map(read);
        devices.map(|(bytes, id)| (Self::device_of(&id), bytes)).collect()
    }

    pub fn await_fresh_reading(&self, device: usize) {
        let before = self.truth.lock().unwrap().current(device).unwrap();
        let is_fresh = |&(read, bytes): &(usize, u64)| read == device && bytes > before;
        eventually(&format!("a new reading of device {device}"), || self.memory().iter().any(is_fresh));
    }

    pub fn is_disk_full(&self) -> bool {
        self.site.path("state/filler").exists()
    }

    pub fn list_incidents(&self) -> BTreeSet<String> {
        let report = self.json("/api/v1/health?closed=true").unwrap();
        let name = |incident: &Value| format!("{} {} {}", incident["id"], incident["check"], incident["device_id"]);
        report["incidents"].as_array().unwrap().iter().map(name).collect()
    }

    pub fn note_spool(&self) {
        let files = fs::read_dir(self.site.path("state/spool/jsonl")).into_iter().flatten().flatten();
        let parcels = files.filter(|file| file.path().extension().is_some_and(|ending| ending == "parcel"));
        for parcel in parcels.filter_map(|file| fs::read_to_string(file.path()).ok()) {
            self.spooled_lines.lock().unwrap().extend(parcel.lines().skip(1).map(String::from));
        }
    }
}
