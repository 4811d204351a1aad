//! How long each client command takes, from start to exit. The floor is `accelmon --version`.

use crate::Bench;
use crate::measure::{median, milliseconds};
use crate::rdc_server::Server;
use crate::report::row;
use accelmon_harness::Site;
use std::process::{Command, Stdio};

const COMMANDS: [&str; 10] = [
    "fields",
    "watch --count 1",
    "health",
    "events",
    "doctor",
    "plugin list",
    "diag --test parameters",
    "job list",
    "job run -- true",
    "release",
];

fn time(mut command: Command) -> f64 {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    median(
        (0..15).map(|_| milliseconds(|| assert!(command.status().unwrap().code() < Some(2), "{command:?}"))).collect(),
    )
}

pub fn against_a_daemon(bench: &Bench) {
    for node in &bench.nodes {
        let site = Site::new();
        let _daemon = node.serve(&site, &[]);
        let ours = |words: &str| time(site.command(&words.split(' ').collect::<Vec<_>>()));
        let rdci = bench.rdci.as_ref().and_then(|program| {
            let rdcd = Server::rdcd(node)?;
            let mut command = Command::new(program);
            command.args(["discovery", "-u", "-l", "--host", &rdcd.address]);
            Some(time(command))
        });
        let floor = ours("--version");
        row("devices", node.devices, ours("devices"), "ms").floor(floor).peer("rdci discovery", rdci).times_less(2.0);
        for words in COMMANDS {
            row(words, node.devices, ours(words), "ms").floor(floor).shared_by(node.devices);
        }
    }
}
