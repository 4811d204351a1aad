//! The shipped scripts under a real Slurm of one node, with simulated devices.

use crate::deployment::Background;
use accelmon_harness::{Daemon, Outcome, Site, binary, eventually, guest, repository, skip, wait_for};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

/// Slurm lists types in the order of slurm.conf, so its GPUs 0 to 3 are the devices 7, 5, 1 and 2.
const GRES_CONF: &str = "\
Name=gpu Type=pair File=SITE/dev/simulated[1-2]
Name=gpu Type=second MultipleFiles=SITE/dev/control,SITE/dev/simulated5
Name=gpu Type=first File=SITE/dev/simulated7
";

const SLURM_CONF: &str = "\
ClusterName=test
SlurmctldHost=localhost
AuthInfo=socket=SITE/munge.sock,cred_expire=5
StateSaveLocation=SITE/controller
SlurmdSpoolDir=SITE/spool
SlurmctldPidFile=SITE/slurmctld.pid
SlurmdPidFile=SITE/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
GresTypes=gpu
Prolog=SITE/bin/prolog
Epilog=SITE/bin/epilog
HealthCheckProgram=SITE/bin/health-check
HealthCheckInterval=1
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:first:1,gpu:second:1,gpu:pair:2
PartitionName=batch Nodes=node Default=YES
";

/// Slurm listens on every address, so it gets a network with only loopback. glibc resolves no name until that has a
/// second address.
const BOOT: &str = "
exec >slurm.log 2>&1
hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
mungekey --keyfile munge.key
munged --force --key-file munge.key --socket $PWD/munge.sock --pid-file munge.pid --log-file munge.log --seed-file seed
slurmctld -D & slurmd -D -N node & touch booted; wait
";

struct Cluster {
    /// Its processes end with it, since they have a namespace of their own.
    slurm: Background,
    site: Site,
}

impl Cluster {
    /// The daemon is not started. `None` without root, which slurmd needs.
    fn start() -> Option<Self> {
        if !geteuid().is_root() {
            skip("Slurm needs root");
            return None;
        }
        let site = Site::new();
        site.configure("process_names = true\nhealth.clear_after = \"0s\"\n");
        let folder = site.path("").canonicalize().unwrap();
        let hooks = repository().join("deploy/slurm");
        let write = |file: &str, text: &str| {
            let text = text.replace("SITE", folder.to_str().unwrap()).replace("HOOKS", hooks.to_str().unwrap());
            site.write(file, text);
            fs::set_permissions(site.path(file), fs::Permissions::from_mode(0o755)).unwrap();
        };
        write("gres.conf", GRES_CONF);
        write("slurm.conf", SLURM_CONF);
        let settings = "PATH=SITE/bin:$PATH\nSLURM_CONF=SITE/slurm.conf\nACCELMON_CONFIG=SITE/config.toml\n";
        write(
            "slurm.env",
            &format!("{settings}ACCELMON_SLURM_TIMEOUT=1m\n[ ! -e SITE/more.env ] || . SITE/more.env\n"),
        );
        let script = |name: &str, line: &str| {
            write(
                &format!("bin/{name}"),
                &format!("#!/bin/sh\nexport ACCELMON_SLURM_SETTINGS=SITE/slurm.env\n{line}\n"),
            );
        };
        script("logger", "cat >>SITE/hooks.log");
        script("prolog", "exec HOOKS/prolog");
        script("epilog", "[ -e SITE/miss-epilogs ] || exec HOOKS/epilog");
        // Only when asked, so that a test knows which of its steps a check has seen.
        script("health-check", "! /bin/rm SITE/check || { HOOKS/health-check; echo $? >SITE/checked; }");
        symlink(binary(), site.path("bin/accelmon")).unwrap();
        fs::create_dir(site.path("dev")).unwrap();
        for file in ["control", "simulated1", "simulated2", "simulated5", "simulated7"] {
            symlink("/dev/null", site.path("dev").join(file)).unwrap();
        }

        let mut boot = Command::new("unshare");
        boot.args(["--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child", "sh", "-c", BOOT]);
        let slurm = Background::start(boot.current_dir(folder).env("SLURM_CONF", site.path("slurm.conf")));
        let cluster = Self { slurm, site };
        eventually("Slurm to start", || cluster.site.path("booted").exists());
        eventually("the node", || cluster.try_slurm(&["sinfo", "--noheader", "--format=%T"]).stdout == "idle\n");
        Some(cluster)
    }

    fn try_slurm(&self, words: &[&str]) -> Outcome {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.slurm.pid())).args(words);
        Outcome::of(command.current_dir(self.site.path("")).env("SLURM_CONF", self.site.path("slurm.conf")))
    }

    #[track_caller]
    fn slurm(&self, words: &[&str]) -> String {
        self.try_slurm(words).expect(0, "").stdout.trim().into()
    }

    /// Returns its id once it runs, and so once its prolog is over.
    fn submit(&self, gres: &str) -> String {
        let work = "touch running-$SLURM_JOB_ID; until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.1; done";
        let job = self.slurm(&["sbatch", "--parsable", "--gres", gres, "--wrap", work]);
        self.await_run(&job);
        job
    }

    fn await_run(&self, job: &str) {
        eventually("the job to run", || fs::remove_file(self.site.path(format!("running-{job}"))).is_ok());
    }

    /// Returns once its epilog is over.
    fn finish(&self, job: &str) {
        self.site.write(&format!("finish-{job}"), "");
        eventually("the job to complete", || self.state(job) == "COMPLETED");
    }

    fn state(&self, job: &str) -> String {
        self.slurm(&["squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job])
    }

    /// Waits for a run of the health check, and gives the node's state and reason after it.
    fn check(&self) -> String {
        fs::remove_file(self.site.path("checked")).ok();
        self.site.write("check", "");
        assert_eq!(wait_for("a health check", || Some(self.read("checked")).filter(|code| !code.is_empty())), "0\n");
        self.node()
    }

    /// A node shows a `*` until it has registered again after an undrain.
    fn node(&self) -> String {
        self.slurm(&["sinfo", "--noheader", "--format=%T %E"]).replace('*', "")
    }

    fn update_node(&self, changes: &[&str]) {
        self.slurm(&[&["scontrol", "update", "NodeName=node"], changes].concat());
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.site.path(file)).unwrap_or_default()
    }

    fn inject(&self, device: &str, fault: &str) {
        self.site.run(&["demo", "inject", device, fault]).expect(0, "");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Slurm's log:\n{}\nthe hooks' log:\n{}", self.read("slurm.log"), self.read("hooks.log"));
        }
    }
}

fn report(daemon: &Daemon, job: &str) -> Value {
    daemon.json(&format!("/api/v1/jobs/report?id={job}"))
}

fn await_incident(daemon: &Daemon, check: &str, severity: &str) -> Value {
    wait_for(&format!("an incident of {check}"), || {
        let is_wanted = |incident: &&Value| incident["check"] == check && incident["severity"] == severity;
        daemon.json("/api/v1/health")["incidents"].as_array()?.iter().find(is_wanted).cloned()
    })
}

#[test]
fn each_job_gets_a_report_for_exactly_its_devices() {
    let Some(cluster) = Cluster::start() else { return };
    let daemon = cluster.site.serve(&["--demo"]);
    let [first, second, pair, none] =
        ["gpu:first:1", "gpu:second:1", "gpu:pair:2", "none"].map(|gres| cluster.submit(gres));
    let owners = &daemon.json("/api/v1/devices")[7]["owners"];
    assert_eq!(*owners, json!([{"job": first, "user": "root", "partition": "batch"}]));
    for (job, devices) in [(&first, json!([7])), (&second, json!([5])), (&pair, json!([1, 2]))] {
        assert_eq!(report(&daemon, job)["running"], true);
        cluster.finish(job);
        let report = report(&daemon, job);
        assert_eq!((&report["running"], &report["device_indexes"]), (&json!(false), &devices));
    }
    cluster.finish(&none);
    let interactive = cluster.slurm(&["srun", "--gres=gpu:second:1", "printenv", "SLURM_JOB_ID"]);
    eventually("srun's job to complete", || cluster.state(&interactive) == "COMPLETED");
    assert_eq!(report(&daemon, &interactive)["device_indexes"], json!([5]));
    assert_eq!(daemon.request(&format!("/api/v1/jobs/report?id={none}")).0, 404);
    assert_eq!(cluster.read("hooks.log"), "");

    // A device that the daemon does not have leaves the job with no report, and not with a part of one.
    drop(daemon);
    cluster.site.configure("demo.devices = 2\n");
    let daemon = cluster.site.serve(&["--demo"]);
    let job = cluster.submit("gpu:pair:2");
    assert_eq!(daemon.request(&format!("/api/v1/jobs/report?id={job}")).0, 404);
    assert!(cluster.read("hooks.log").contains("simulated2"));
}

#[test]
fn jobs_that_miss_their_epilog_or_are_requeued_are_put_right() {
    let Some(cluster) = Cluster::start() else { return };
    let daemon = cluster.site.serve(&["--demo"]);
    let is_running = |job: &str| report(&daemon, job)["running"] == true;
    cluster.site.run(&["job", "start", "4711", "--devices", "7"]).expect(0, "");
    cluster.site.write("miss-epilogs", "");
    let before = cluster.submit("gpu:first:1");
    let elsewhere = cluster.submit("gpu:second:1");
    for job in [&before, &elsewhere] {
        cluster.finish(job);
    }
    assert!(is_running(&before));

    let job = cluster.submit("gpu:first:1");
    assert_eq!([&before, &elsewhere].map(|job| is_running(job)), [false, true]);
    cluster.slurm(&["scontrol", "suspend", &job]);
    cluster.check();
    assert_eq!([&elsewhere, &job, "4711"].map(is_running), [false, true, true]);
    cluster.slurm(&["scontrol", "resume", &job]);

    let first_start = report(&daemon, &job)["started"].clone();
    cluster.slurm(&["scontrol", "requeue", &job]);
    cluster.await_run(&job);
    assert!(is_running(&job) && report(&daemon, &job)["started"] != first_start);
    assert_eq!(cluster.site.run(&["job", "show", &job, "--run", "1", "--json"]).json()["started"], first_start);
}

#[test]
fn only_a_built_ins_failure_drains_and_only_our_own_drain_is_lifted() {
    let Some(cluster) = Cluster::start() else { return };
    let site = &cluster.site;
    site.put("presence.toml", "every = \"1s\"");
    site.put("ecc.toml", "every = \"1s\"");
    site.put("ecc.wasm", guest("ecc"));
    site.put("kernel-events.toml", "enabled = false");
    site.put("power.toml", "every = \"1s\"");
    let daemon = site.serve(&["--demo"]);

    // Neither a warning drains, nor a failure from a file that has a built-in's name, until that is opted into.
    eventually("a first check", || daemon.plugin("ecc")["calls"].as_u64() > Some(1));
    cluster.inject("0", "throttled");
    cluster.inject("4", "ecc");
    await_incident(&daemon, "power", "warn");
    let incident = await_incident(&daemon, "ecc", "fail")["id"].to_string();
    assert_eq!(cluster.check(), "idle none");
    site.write("more.env", "ACCELMON_SLURM_DRAIN_ON=other,ecc");
    assert!(cluster.check().starts_with("drained accelmon: ecc on device 4: "), "{}", cluster.node());
    site.run(&["health", "ack", &incident]).expect(0, "");
    assert_eq!(cluster.check(), "idle none");

    // The epilog drains before another job can start.
    let job = cluster.submit("gpu:first:1");
    cluster.inject("3", "lost");
    cluster.finish(&job);
    assert!(cluster.node().starts_with("drained accelmon: "), "{}", cluster.node());

    cluster.update_node(&["State=DRAIN", "Reason=new fans"]);
    assert_eq!(cluster.check(), "drained new fans");
    cluster.inject("3", "clear");
    eventually("the device to be back", || daemon.latest(3, "up") == 1.0);
    site.run(&["health", "ack", &await_incident(&daemon, "presence", "fail")["id"].to_string()]).expect(0, "");
    assert_eq!(cluster.check(), "drained new fans");
}

#[test]
fn jobs_run_whatever_is_wrong_with_the_daemon() {
    let Some(cluster) = Cluster::start() else { return };
    let run_a_job = |complaint: &str| {
        cluster.site.write("hooks.log", "");
        cluster.finish(&cluster.submit("gpu:first:1"));
        assert_eq!(cluster.check(), "idle none");
        assert_eq!(cluster.read("hooks.log").matches(complaint).count(), 3, "once from each script");
    };
    run_a_job("no daemon is listening");

    let daemon = cluster.site.serve(&["--demo"]);
    kill_process(Pid::from_raw(daemon.pid() as i32).unwrap(), Signal::STOP).unwrap();
    cluster.site.write("more.env", "ACCELMON_SLURM_TIMEOUT=200ms");
    run_a_job("the daemon did not answer");

    // Not knowing is no reason to lift a drain.
    let reason = "accelmon: presence on device 3: lost (incident 1)";
    cluster.update_node(&["State=DRAIN", &format!("Reason={reason}")]);
    assert_eq!(cluster.check(), format!("drained {reason}"));

    cluster.site.write("more.env", "not a ( setting");
    cluster.update_node(&["State=UNDRAIN"]);
    cluster.finish(&cluster.submit("gpu:first:1"));
    assert_eq!(cluster.check(), "idle none");
}
