//! What an unprivileged user of the node cannot do, with every setting at its default.

use accelmon_harness::{Outcome, Receiver, Site, eventually, guest, is_root};
use std::os::unix::process::CommandExt;
use std::process::Command;

const STRANGER: u32 = 54321;

#[test]
fn a_stranger_can_touch_no_job_load_no_device_plant_no_code_and_read_no_secret() {
    if !is_root() {
        return;
    }
    let site = Site::new();
    let receiver = Receiver::start();
    receiver.answer(&["400 Bad Request"]);
    site.write("credentials/token", "hunter2");
    let output = format!("url = \"{}/hunter2?key=hunter2\"\nbearer_token_file = \"token\"", receiver.url);
    site.put("jsonl.toml", format!("every = \"100ms\"\n[output]\n{output}\nheaders.x-key = \"hunter2\""));
    site.put("csv.toml", "every = \"100ms\"\n[output]\nfile = \"samples.csv\"");
    site.put("broken.toml", "[output]\npassword = hunter2");
    site.write("guest.wasm", guest("probe"));
    // The daemon makes its own folders, under a careless umask.
    let daemon = site.serve_with(site.command_under(
        &["sh", "-c", "umask 0; exec \"$0\" \"$@\""],
        &["serve", "--demo", "--state", "made", "--plugins", "plugins"],
    ));
    eventually("a refused batch", || daemon.plugin("jsonl")["delivery"]["last_error"].is_string());
    site.run(&["job", "start", "theirs", "--user", "hunter2"]).expect(0, "");

    let accelmon = |arguments: &str| site.run_as(STRANGER, STRANGER, &arguments.split(' ').collect::<Vec<_>>());
    for action in ["job stop theirs", "job remove theirs", "job start theirs", "release", "demo inject 0 hot"] {
        accelmon(action).expect(1, "");
    }
    accelmon("job remove --all").expect(0, "0 removed");
    accelmon("diag --test vram --force").expect(3, "only root");
    accelmon("counters sample 7 --force").expect(1, "only root");
    assert_eq!(daemon.json("/api/v1/jobs")["jobs"][0]["running"], true);

    let shell = |script: &str| {
        Outcome::of(Command::new("sh").args(["-c", script]).current_dir(site.path("")).uid(STRANGER).gid(STRANGER))
    };
    for script in
        ["cp guest.wasm plugins/", "cp guest.wasm made/cache/", "cat made/state.db", "ls made", "rm control.sock"]
    {
        assert!(shell(script).stderr.contains("Permission denied"), "{script}");
    }
    let commands = ["plugin list", "doctor", "devices", "job list", "job show theirs", "health", "events"];
    let answers = commands.map(|command| accelmon(&format!("{command} --json"))).map(|said| said.stdout + &said.stderr);
    let pages = ["/metrics", "/metrics/amd", "/api/v1/plugins", "/api/v1/doctor"].map(|path| daemon.get(path));
    for text in answers.into_iter().chain(pages).chain([daemon.log()]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}
