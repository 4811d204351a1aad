//! `accelmon top` in a real terminal: tmux, at 80 by 24.

use accelmon_harness::{AmdTree, Daemon, Outcome, Site, eventually, free_address, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::process::Command;

/// Notes the terminal's modes around `top`, its process id and its exit code, and then keeps the pane open.
const WRAPPER: &str = r#"stty -g >before
sh -c 'echo $$ >pid; exec "$@"' sh "$@"
code=$?; stty -g >after; echo "ended with $code"; exec cat"#;

/// A tmux server of its own, which ends when dropped.
struct Terminal<'a>(&'a Site);

impl<'a> Terminal<'a> {
    fn top(site: &'a Site, flags: &[&str]) -> Self {
        let terminal = Self(site);
        let top = site.command(&[&["top"], flags].concat());
        let mut tmux = terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24"]);
        for (variable, value) in top.get_envs() {
            match value {
                Some(value) => tmux.env(variable, value),
                None => tmux.env_remove(variable),
            };
        }
        Outcome::of(tmux.args(["sh", "-c", WRAPPER, "sh"]).arg(top.get_program()).args(top.get_args())).expect(0, "");
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(self.0.path("")).args(["-u", "-S"]).arg(self.0.path("tmux.sock")).args(arguments);
        tmux
    }

    fn ask(&self, arguments: &[&str]) -> String {
        Outcome::of(&mut self.tmux(arguments)).expect(0, "").stdout
    }

    fn press(&self, keys: &[&str]) {
        self.ask(&[&["send-keys"], keys].concat());
    }

    /// Waits for a screen with all of these texts, where one space stands for any number.
    #[track_caller]
    fn shows(&self, texts: &[&str]) -> String {
        wait_for(&format!("{texts:?}"), || {
            let screen = self.ask(&["capture-pane", "-p"]);
            let lines = screen.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n");
            Some(lines.collect::<String>()).filter(|screen| texts.iter().all(|text| screen.contains(text)))
        })
    }

    fn pid(&self) -> u32 {
        fs::read_to_string(self.0.path("pid")).unwrap().trim().parse().unwrap()
    }

    #[track_caller]
    fn ends_restored(&self, code: i32) {
        self.shows(&[&format!("ended with {code}\n")]);
        assert_eq!(self.ask(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        assert_eq!(fs::read(self.0.path("before")).unwrap(), fs::read(self.0.path("after")).unwrap());
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if let Some(screen) = self.tmux(&["capture-pane", "-p"]).output().ok().filter(|_| std::thread::panicking()) {
            eprintln!("the screen:\n{}", String::from_utf8_lossy(&screen.stdout));
        }
        self.tmux(&["kill-server"]).output().ok();
    }
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn shows_devices_processes_jobs_incidents_and_plugins_with_hostile_names() {
    let site = Site::new();
    let _daemon = site.serve(&["--demo"]);
    site.run(&["job", "start", "\x1b]2;taken\x07\u{202e}job", "--devices", "0-2,4"]).expect(0, "");
    site.run(&["demo", "inject", "3", "ecc"]).expect(0, "");
    site.put("\x1b[2Jwipe.wasm", "not wasm");
    site.put("formula.toml", "config.all_caps = { formula = \"sum(power_limit)\", unit = \"watts\" }");
    let terminal = Terminal::top(&site, &[]);
    let job = r"\u{1b}]2;taken\u{7}\u{202e}job";
    terminal.shows(&["SIMULATED", "health: fail", "8 of 8 up", "Incidents (2)", "SIM-0000", "Owner", job]);
    terminal.shows(&["▁▁▁ 0% 0.0/64 GiB 62/450 W 34 C", "Node all_caps 3600 W"]);
    for (key, text) in [
        ("Tab", "1 5000001 24.0 GiB - -"),
        ("Right", &format!("{job} running")),
        ("3", " 0-2,4\n"),
        ("4", "fail: ecc on device 3"),
        ("5", r"\u{1b}[2Jwipe is rejected"),
    ] {
        terminal.press(&[key]);
        terminal.shows(&[text]);
    }
    assert!(!terminal.ask(&["display-message", "-p", "#{pane_title}"]).contains("taken"));
    terminal.press(&["q"]);
    terminal.ends_restored(0);
}

#[test]
fn scrolls_through_64_devices_without_a_daemon_and_at_any_size() {
    let site = Site::new();
    site.configure("[demo]\ndevices = 64");
    let terminal = Terminal::top(&site, &["--demo"]);
    terminal.shows(&["64 of 64 up", "without a daemon", "\n> 0 Sim", "row 1 of 64"]);
    terminal.press(&["NPage", "Down"]);
    terminal.shows(&["\n> 13 Sim", "\n13: Simulated"]);
    terminal.press(&["End", "Up"]);
    assert!(!terminal.shows(&["\n> 62 Sim", "\n63 Sim", "row 63 of 64"]).contains("\n13 Sim"));
    terminal.press(&["2", "Enter", "End"]);
    assert!(!terminal.shows(&["Esc back", "\n61 5000061"]).contains("MODEL"));
    terminal.press(&["Escape"]);
    terminal.shows(&["MODEL"]);
    terminal.ask(&["resize-window", "-x", "12", "-y", "3"]);
    terminal.shows(&["accelmon SI\n"]);
    terminal.ask(&["resize-window", "-x", "200", "-y", "80"]);
    terminal.shows(&["\n0 Simulated GPU 64GB", "\n63 Simulated GPU 64GB"]);
    terminal.press(&["C-c"]);
    terminal.ends_restored(0);
}

/// Hangs the daemon, kills it and starts another, with `top` reading through the socket or through HTTP.
fn outlives_the_daemon(over_http: bool) {
    let site = Site::new();
    let address = free_address();
    let tree = AmdTree::create(&site.path("root"), 2);
    let serve = || site.serve(&["--root", "root", "--http", &address]);
    let daemon = serve();
    let url = ["--url", &address];
    let terminal = Terminal::top(&site, if over_http { &url } else { &[] });
    assert!(!terminal.shows(&["410 W", "2.0/64 GiB 210/300 W 41 C"]).contains("SIMULATED"));
    let shows_no_readings = |why| {
        let screen = terminal.shows(&["NO CONNECTION", " unknown ", " - - - -\n", why]);
        assert!([" W", "%", "GiB", "health"].iter().all(|reading| !screen.contains(reading)), "{screen}");
    };

    signal(daemon.pid(), Signal::STOP);
    shows_no_readings("did not answer");
    signal(daemon.pid(), Signal::CONT);
    terminal.shows(&["210/300 W"]);

    drop(daemon);
    shows_no_readings(if over_http { "cannot read http://" } else { "no daemon is listening" });
    tree.set(1, "hwmon/hwmon0/power1_average", 123_000_000);
    let _daemon = serve();
    terminal.shows(&["123/300 W"]);
    tree.unplug(1);
    terminal.shows(&["1 of 2 up", "200 W on 1", " lost ", " - - - -\n"]);
    signal(terminal.pid(), Signal::TERM);
    terminal.ends_restored(143);
}

#[test]
fn outlives_the_daemon_on_its_socket() {
    outlives_the_daemon(false);
}

#[test]
fn outlives_the_daemon_over_http() {
    outlives_the_daemon(true);
}

#[test]
fn shows_partitions_under_their_card_and_why_a_value_is_absent() {
    let site = Site::new();
    let library = accelmon_harness::nvml_stand_in(&site.path("nvml"));
    site.write("nvml/gpus", "2");
    site.write("nvml/mig-1", "2");
    site.configure(&format!("drivers = [\"nvml\"]\n[nvml]\nlibrary = {library:?}"));
    let terminal = Terminal::top(&site, &[]);
    terminal.shows(&["2 of 2 up"]);
    terminal.press(&["Down"]);
    terminal.shows(&["\n> 2 └ ", "part of 0", "Power (unsupported)\n"]);
}

#[test]
fn explains_a_node_without_devices_and_ends_with_its_terminal() {
    let site = Site::new();
    AmdTree::create(&site.path("root"), 0);
    let terminal = Terminal::top(&site, &["--root", "root"]);
    terminal.shows(&["No devices were found", "\namdgpu: "]);
    let status = format!("/proc/{}/status", terminal.pid());
    drop(terminal);
    eventually("top to end", || !fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie")));
}

fn serve_with_tls_and_token(site: &Site) -> Daemon {
    for (name, more) in [("ca", ""), ("node", "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE")] {
        let arguments = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 \
             -keyout {name}.key -out {name}.pem {more}"
        );
        Outcome::of(Command::new("openssl").args(arguments.split_whitespace()).current_dir(site.path("")))
            .expect(0, "");
    }
    site.write("token", "the-token-of-this-test\n");
    site.configure("[http_security]\ntoken_file = \"token\"\ncertificate = \"node.pem\"\nkey = \"node.key\"");
    site.serve(&["--demo"])
}

#[test]
fn follows_a_node_with_tls_and_a_token() {
    let site = Site::new();
    let daemon = serve_with_tls_and_token(&site);
    let url = format!("https://{}", daemon.address);
    let once = |flags: &[&str]| site.run(&[&["top", "--json", "--url", &url], flags].concat());
    site.write("wrong", "some-other-token");
    once(&["--token-file", "token"]).expect(1, "name its issuer with --ca");
    once(&["--ca", "ca.pem"]).expect(1, "needs a token");
    once(&["--ca", "ca.pem", "--token-file", "wrong"]).expect(1, "refused the token");
    let snapshot = once(&["--ca", "ca.pem", "--token-file", "token"]).expect(0, "").json();
    assert_eq!(snapshot["latest"]["devices"][7]["values"]["power"]["value"], 62.0);

    let terminal = Terminal::top(&site, &["--url", &daemon.address, "--ca", "ca.pem", "--token-file", "token"]);
    terminal.shows(&[&url, "8 of 8 up"]);
}

#[test]
fn refuses_what_it_cannot_do() {
    let site = Site::new();
    let nobody = free_address();
    site.run(&["top", "--demo"]).expect(1, "top needs a terminal");
    site.write("empty", "\n");
    for (flags, code, text) in [
        (&["--url", &nobody][..], 1, "cannot read http://"),
        (&["--url", &format!("ftp://{nobody}")], 1, "--url takes"),
        (&["--url", &format!("me:secret@{nobody}")], 1, "--url takes"),
        (&["--url", &format!("http://{nobody}"), "--ca", "empty"], 1, "needs an https:// URL"),
        (&["--url", &nobody, "--ca", "empty"], 1, "holds no PEM certificate"),
        (&["--url", &nobody, "--token-file", "empty"], 1, "must hold a token"),
        (&["--url", &nobody, "--token-file", "missing"], 1, "cannot read missing"),
        (&["--url", &nobody, "--demo"], 2, "cannot be used with"),
        (&["--token-file", "empty"], 2, "--url"),
    ] {
        site.run(&[&["top", "--json"], flags].concat()).expect(code, text);
    }
}
