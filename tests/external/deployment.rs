//! What `deploy/` holds, before the real programs that read it. `make test-packages` tries the packages themselves.

use accelmon_harness::{Outcome, Site, binary, eventually, free_address, guest, repository, skip, target_folder};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

fn shipped(file: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(file)).unwrap()
}

/// Killed when dropped.
pub struct Background(Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(started.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn systemd_accepts_the_unit() {
    let site = Site::new();
    let unit = shipped("systemd/accelmon.service").replace("/usr/bin/accelmon", binary().to_str().unwrap());
    site.write("accelmon.service", unit);
    let mut verify = Command::new("systemd-analyze");
    let verified = Outcome::of(verify.args(["verify", "--man=no"]).arg(site.path("accelmon.service"))).expect(0, "");
    // A key or value that it does not know is only a warning.
    assert!(!verified.stderr.contains("accelmon.service"), "{}", verified.stderr);
}

/// systemd keeps gaining directives that imply one, so the list is of those known not to.
#[test]
fn the_unit_stays_in_the_hosts_mount_namespace() {
    let harmless = "Description Documentation After WantedBy Type ExecStart ExecReload User Group \
        StateDirectory StateDirectoryMode RuntimeDirectory TimeoutStartSec WatchdogSec Restart RestartSec KillMode \
        OOMPolicy AmbientCapabilities CapabilityBoundingSet NoNewPrivileges LockPersonality RestrictNamespaces \
        RestrictRealtime RestrictAddressFamilies SystemCallArchitectures SystemCallFilter SystemCallErrorNumber";
    let unit = shipped("systemd/accelmon.service");
    let directives = unit.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    for (directive, _) in directives {
        assert!(harmless.split(' ').any(|known| known == directive.trim()), "does {directive} make a mount namespace?");
    }
}

#[test]
fn the_config_loads_as_it_is_and_with_its_settings_uncommented() {
    let site = Site::new();
    let config = shipped("config.toml");
    let settings: Vec<_> =
        config.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with(' ')).collect();
    assert!(settings.contains(&"[sampling]"));
    for text in [config.clone(), settings.join("\n")] {
        site.write("config.toml", text);
        site.run(&["devices", "--demo", "--plugins", "plugins"]).expect(0, "SIM-0007");
    }
}

#[test]
fn the_man_page_and_completions_have_every_command_but_the_hidden_one() {
    let site = Site::new();
    site.write("accelmon.1", site.run(&["manual"]).expect(0, "").stdout);
    let mut man = Command::new("man");
    let page =
        Outcome::of(man.args(["--warnings", "--local-file"]).arg(site.path("accelmon.1")).env("MANWIDTH", "200"));
    assert_eq!((page.code, page.stderr.as_str()), (0, ""));
    for expected in ["accelmon job start", "accelmon slurm health-check", "--level", "ACCELMON_SOCKET"] {
        assert!(page.stdout.contains(expected), "no {expected} in {}", page.stdout);
    }
    assert!(!page.stdout.contains("accelmon worker"));

    for shell in ["fish", "zsh", "bash"] {
        let script = site.run(&["manual", "--completions", shell]).expect(0, "health-check").stdout;
        assert!(!script.contains("worker"), "{shell} would offer the hidden command");
        site.write("completions", script);
    }
    let complete = ". ./completions; COMP_WORDS=(accelmon w); COMP_CWORD=1; _accelmon accelmon w accelmon; \
        echo \"${COMPREPLY[@]}\"";
    assert_eq!(Outcome::of(Command::new("bash").args(["-c", complete]).current_dir(site.path(""))).stdout, "watch\n");
}

/// As the kubelet updates a ConfigMap's volume: a new hidden folder, one link swapped, then links for new names.
fn project(site: &Site, version: &str, files: &[(&str, &[u8])]) {
    for (name, bytes) in files.iter() {
        site.write(&format!("plugins/{version}/{name}"), bytes);
    }
    let old = fs::canonicalize(site.path("plugins/..data"));
    symlink(version, site.path("plugins/..data_tmp")).unwrap();
    fs::rename(site.path("plugins/..data_tmp"), site.path("plugins/..data")).unwrap();
    for (name, _) in files.iter().filter(|(name, _)| !site.path("plugins").join(name).exists()) {
        symlink(format!("..data/{name}"), site.path("plugins").join(name)).unwrap();
    }
    if let Ok(old) = old {
        fs::remove_dir_all(old).unwrap();
    }
}

#[test]
fn the_daemon_sets_arguments_and_probes_work_and_plugins_load_from_a_config_map() {
    let site = Site::new();
    let manifest = shipped("kubernetes/daemonset.yaml");
    let probe = guest("probe");
    let values = |key: &'static str| manifest.lines().filter_map(move |line| line.trim().strip_prefix(key));
    let arguments = values("args: ").next().unwrap().replace("0.0.0.0:9477", "127.0.0.1:0");
    project(&site, "..2026_01_01", &[("check.wasm", &probe)]);
    let mut command = site.command(&serde_json::from_str::<Vec<_>>(&arguments).unwrap());
    command.arg("--demo");
    let daemon = site.serve_with(command);
    let probes = values("httpGet: {path: ").map(|rest| daemon.request(rest.split(',').next().unwrap()).0);
    assert_eq!(probes.collect::<Vec<_>>(), [200; 3]);

    daemon.await_plugin("check", "running");
    site.run(&["diag", "--test", "check"]).expect(0, "");
    project(&site, "..2026_01_02", &[("check.wasm", &probe), ("check.toml", b"config.ask = 'warn'")]);
    eventually("the new sidecar", || site.run(&["diag", "--test", "check"]).code == 1);
    project(&site, "..2026_01_03", &[("check.wasm", &probe), ("check.toml", b"config.ask = 'device'")]);
    eventually("the changed sidecar", || site.run(&["diag", "--test", "check"]).code == 0);
}

#[test]
fn kubernetes_accepts_the_daemon_set_and_its_patches_and_they_stay_privileged() {
    let tools = target_folder().join("tools/kubernetes/bin");
    if !tools.exists() {
        return skip("scripts/install-test-tools found no micromamba to install Kubernetes with");
    }
    let site = Site::new();
    let store = free_address();
    let peer = free_address();
    let api = free_address();
    let tool = |name: &str, arguments: &str| {
        let mut command = Command::new(tools.join(name));
        command.args(arguments.split(' ')).current_dir(site.path("")).env_clear().env("HOME", site.path(""));
        command
    };
    site.write("tokens.csv", "test-token,admin,1\n");
    Outcome::of(Command::new("openssl").args(["genrsa", "-out"]).arg(site.path("accounts.key"))).expect(0, "");
    let urls = format!("--listen-client-urls=http://{store} --advertise-client-urls=http://{store}");
    let _etcd = Background::start(&mut tool("etcd", &format!("{urls} --listen-peer-urls=http://{peer}")));
    let flags = format!(
        "--etcd-servers=http://{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
         --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --allow-privileged \
         --service-account-issuer=test --service-account-key-file=accounts.key \
         --service-account-signing-key-file=accounts.key",
        api.rsplit(':').next().unwrap()
    );
    let _server = Background::start(&mut tool("kube-apiserver", &flags));
    let access = format!("--server=https://{api} --certificate-authority=apiserver.crt --token=test-token");
    let kubectl = |arguments: &str| Outcome::of(&mut tool("kubectl", &format!("{access} {arguments}")));
    eventually("the API server", || kubectl("get namespace default").code == 0);

    site.write("daemonset.yaml", shipped("kubernetes/daemonset.yaml"));
    kubectl("create --validate=strict --warnings-as-errors --filename=daemonset.yaml").expect(0, "created");
    for (vendor, variable) in [("nvidia", "NVIDIA_VISIBLE_DEVICES"), ("ascend", "LD_LIBRARY_PATH")] {
        site.write("patch.yaml", shipped(&format!("kubernetes/{vendor}.patch.yaml")));
        let patch = "patch daemonset accelmon --patch-file=patch.yaml --dry-run=server --warnings-as-errors -o json";
        let patched: Value = kubectl(patch).expect(0, variable).json();
        let container = &patched["spec"]["template"]["spec"]["containers"][0];
        // Otherwise it would claim each Ascend NPU for its own mount namespace.
        assert_eq!(container["securityContext"]["privileged"], true);
        assert_eq!(container["image"], format!("accelmon:{}", env!("CARGO_PKG_VERSION")));
    }
}
