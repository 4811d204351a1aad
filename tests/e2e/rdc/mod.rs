//! The RDC port, through a gRPC client. `tests/external/rdc` covers every call, with clients made from RDC's own proto.

mod client;
mod messages;

use accelmon_harness::{AmdTree, Daemon, Site, eventually, wait_for};
use client::RdcClient;
use messages::*;

const NOT_FOUND: u32 = 6;
const ALREADY_EXISTS: u32 = 9;
const EMPTY_GROUP: u32 = 1;
const TEMPERATURE_FIELD: u32 = 201;
const POWER_FIELD: u32 = 300;
const THERMAL_COMPONENT: u32 = 0x10;
const ALL_COMPONENTS: u32 = 0x3f;
const WARN: u32 = 1;
const FAIL: u32 = 2;
const POWER_CONDITION: u32 = 2;
const POWER_FILE: &str = "hwmon/hwmon0/power1_average";

/// A daemon with three GPUs, and a client of its RDC port.
struct Rig {
    client: RdcClient,
    tree: AmdTree,
    daemon: Daemon,
    site: Site,
}

impl Rig {
    fn start() -> Self {
        let site = Site::new();
        let tree = AmdTree::create(&site.path("root"), 3);
        site.write("root/dev/kmsg", "");
        site.put("thermal.toml", "every = \"1s\"");
        let daemon = site.serve(&["--root", "root", "--rdc", "127.0.0.1:0", "--unauth"]);
        Self { client: RdcClient::connect(daemon.rdc_address()), tree, daemon, site }
    }

    fn group_of(&self, members: &[u32]) -> u32 {
        let request = NewGpuGroup { filling: EMPTY_GROUP, name: "test".into() };
        let group: CreatedGroup = self.client.call("CreateGpuGroup", request);
        for &gpu_index in members {
            self.client.expect_ok("AddToGpuGroup", NewMember { group_id: group.id, gpu_index });
        }
        group.id
    }

    fn health_watch_on(&self, members: &[u32]) -> u32 {
        let group_id = self.group_of(members);
        self.client.expect_ok("SetHealth", HealthWatch { group_id, components: ALL_COMPONENTS });
        eventually("every check to pass", || self.health(group_id) == Health::default());
        group_id
    }

    fn health(&self, group_id: u32) -> Health {
        let reply: HealthReply = self.client.call("CheckHealth", GpuGroup { group_id });
        assert_eq!(reply.status, 0);
        reply.health
    }
}

#[test]
fn devices_are_listed_and_grouped() {
    let rig = Rig::start();
    let client = &rig.client;
    assert_eq!(client.call::<Devices>("GetAllDevices", ()).gpus, [0, 1, 2]);
    let reply: AttributesReply = client.call("GetDeviceAttributes", Gpu { gpu_index: 2 });
    assert_eq!(reply.attributes.device_name, "Synthetic \"Test\" GPU");

    let group_id = rig.group_of(&[2, 0]);
    assert_eq!(client.status_of("AddToGpuGroup", NewMember { group_id, gpu_index: 3 }), NOT_FOUND);
    let info: GpuGroupInfo = client.call("GetGpuGroupInfo", GpuGroup { group_id });
    assert_eq!(info, GpuGroupInfo { status: 0, name: "test".into(), members: vec![2, 0] });
    client.expect_ok("DestroyGpuGroup", GpuGroup { group_id });
    assert_eq!(client.status_of("GetGpuGroupInfo", GpuGroup { group_id }), NOT_FOUND);
}

#[test]
fn a_field_of_the_node_has_its_value_on_any_gpu() {
    let rig = Rig::start();
    rig.site.put("formula.toml", "config.node_power = \"sum(power)\"");
    rig.daemon.await_plugin("formula", "running");
    let fields = rig.daemon.json("/api/v1/fields");
    let own = fields.as_array().unwrap().iter().find(|field| field["scope"] == "node").unwrap();
    let field_id = own["rdc_id"].as_u64().unwrap() as u32;
    let request = NewFieldGroup { field_ids: vec![field_id], name: "test".into() };
    let watch = NewWatch {
        group_id: rig.group_of(&[1]),
        field_group_id: rig.client.call::<CreatedGroup>("CreateFieldGroup", request).id,
        period_microseconds: 50_000,
        max_keep_seconds: 600.0,
        max_keep_samples: 10_000,
    };
    rig.client.expect_ok("WatchFields", watch);
    let query = ValueQuery { gpu_index: 1, field_id, since_milliseconds: 0 };
    eventually("the sum", || rig.client.call::<LatestValue>("GetLatestFieldValue", query.clone()).double == 630.0);
    eventually("its history", || rig.client.status_of("GetFieldSince", query.clone()) == 0);
}

#[test]
fn a_watch_gives_values_and_history_in_rdcs_units() {
    let rig = Rig::start();
    let client = &rig.client;
    let query = |gpu_index, field_id| ValueQuery { gpu_index, field_id, since_milliseconds: 0 };
    let latest = |field_id| client.call::<LatestValue>("GetLatestFieldValue", query(1, field_id));
    assert_eq!(latest(POWER_FIELD).status, NOT_FOUND);

    let request = NewFieldGroup { field_ids: vec![TEMPERATURE_FIELD, POWER_FIELD], name: "test".into() };
    let fields: CreatedGroup = client.call("CreateFieldGroup", request);
    let watch = NewWatch {
        group_id: rig.group_of(&[1]),
        field_group_id: fields.id,
        period_microseconds: 50_000,
        max_keep_seconds: 600.0,
        max_keep_samples: 10_000,
    };
    client.expect_ok("WatchFields", watch);
    eventually("millidegrees", || latest(TEMPERATURE_FIELD).integer == 41_000);
    eventually("microwatts", || latest(POWER_FIELD).integer == 210_000_000);
    assert_eq!(client.status_of("GetLatestFieldValue", query(0, POWER_FIELD)), NOT_FOUND);

    eventually("a sample in the history", || client.status_of("GetFieldSince", query(1, POWER_FIELD)) == 0);
    rig.tree.set(1, POWER_FILE, 250_000_000);
    let mut history = Vec::new();
    let mut next = query(1, POWER_FIELD);
    eventually("the history to reach the new value", || {
        let sample: SinceValue = client.call("GetFieldSince", next.clone());
        if sample.status == 0 {
            history.push(sample.integer);
            next.since_milliseconds = sample.next_milliseconds;
        }
        history.last() == Some(&250_000_000)
    });
    history.dedup();
    assert_eq!(history, [210_000_000, 250_000_000]);
}

#[test]
fn a_job_reports_its_devices_power_and_energy() {
    let rig = Rig::start();
    let client = &rig.client;
    let start = NewJob { group_id: rig.group_of(&[2]), job_id: "train".into(), period_microseconds: 50_000 };
    let job = || Job { job_id: "train".into() };
    let stats = || client.call::<JobStats>("GetJobStats", job());
    client.expect_ok("StartJobStats", start.clone());
    assert_eq!(client.status_of("StartJobStats", start), ALREADY_EXISTS);
    eventually("energy", || stats().gpus[0].joules > 0);
    client.expect_ok("StopJobStats", job());

    let gpus = stats().gpus;
    assert_eq!(gpus.len(), 1);
    assert_eq!(gpus[0].gpu_id, 2);
    assert_eq!(gpus[0].watts, Spread { min: 220, max: 220 });
    client.expect_ok("RemoveJob", job());
    assert_eq!(stats().status, NOT_FOUND);
}

#[test]
fn a_hot_device_fails_the_health_of_its_group_alone() {
    let rig = Rig::start();
    let group_id = rig.health_watch_on(&[0, 1]);
    let other_group_id = rig.health_watch_on(&[2]);
    rig.tree.set(1, "hwmon/hwmon0/temp2_input", 110_000);
    let health = wait_for("the failure", || Some(rig.health(group_id)).filter(|health| health.overall == FAIL));
    let [incident] = &health.incidents[..] else { panic!("{health:?}") };
    assert_eq!(incident.gpu_index, 1);
    assert_eq!(incident.component, THERMAL_COMPONENT);
    assert_eq!(incident.health, FAIL);
    assert_eq!(rig.health(other_group_id), Health::default());
}

#[test]
fn a_breached_policy_notifies_and_warns_until_its_group_is_destroyed() {
    let rig = Rig::start();
    let client = &rig.client;
    let watcher_id = rig.health_watch_on(&[1]);
    let group_id = rig.group_of(&[1]);
    let condition = PolicyCondition { kind: POWER_CONDITION, threshold: 250_000_000 };
    client.expect_ok("SetPolicy", NewPolicy { group_id, policy: Policy { condition: condition.clone() } });
    let mut notices = client.stream("RegisterPolicy", GpuGroup { group_id });

    rig.tree.set(1, POWER_FILE, 260_000_000);
    let expected = PolicyNotice { status: 0, condition, group_id, value: 260_000_000 };
    assert_eq!(client.next(&mut notices), Some(expected.clone()));
    let incident = wait_for("the incident", || rig.health(watcher_id).incidents.pop());
    assert_eq!(incident.gpu_index, 1);
    assert_eq!(incident.health, WARN);
    assert!(incident.detail.message.contains("rdc-policy"), "{incident:?}");

    client.expect_ok("DestroyGpuGroup", GpuGroup { group_id });
    while let Some(notice) = client.next(&mut notices) {
        assert_eq!(notice, expected);
    }
    eventually("the incident to close", || rig.health(watcher_id).incidents.is_empty());
}
