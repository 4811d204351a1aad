//! Shows that a vendor is a folder and a row. This test is itself accelmon, with one more row in its table of vendors.

mod vendor;

use accelmon_cli::{Parts, VENDORS};
use accelmon_harness::{Daemon, Outcome, Site, eventually};
use libtest_mimic::{Arguments, Trial};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // The tests start this binary under that name, and so does the daemon for its workers.
    if std::env::args().next().as_deref() == Some("accelmon") {
        let vendors = [VENDORS, &[vendor::TOY]].concat().leak();
        return accelmon_cli::main(Parts { built_ins: &[], vendors });
    }
    let tests: [(&str, fn()); 4] = [
        ("its_devices_are_listed_and_read", its_devices_are_listed_and_read),
        ("its_part_of_the_config_is_checked", its_part_of_the_config_is_checked),
        ("a_crash_or_hang_costs_one_device_until_it_ends", a_crash_or_hang_costs_one_device_until_it_ends),
        ("plugins_reach_its_compute_and_controls", plugins_reach_its_compute_and_controls),
    ];
    let trials = tests.map(|(name, test)| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}

fn toy_site() -> Site {
    let site = Site::new();
    site.write("toy/power-0", "10");
    site.write("toy/power-1", "11");
    site.configure("drivers = [\"toy\"]\nhardware_writes = true\n[toy]\nfolder = \"toy\"");
    site
}

/// The site's command, with this binary in place of the real one.
fn command(site: &Site, arguments: &[&str]) -> Command {
    let real = site.command(arguments);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg0("accelmon").args(real.get_args()).current_dir(site.path(""));
    for (name, value) in real.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

fn serve(site: &Site) -> Daemon {
    site.serve_with(command(site, &["serve"]))
}

fn run(site: &Site, arguments: &[&str]) -> Outcome {
    Outcome::of(&mut command(site, arguments))
}

fn its_devices_are_listed_and_read() {
    let site = toy_site();
    let daemon = serve(&site);
    eventually("readings", || daemon.latest(0, "power") == 10.0 && daemon.latest(1, "power") == 11.0);
    run(&site, &["devices"]).expect(0, "Toy 1");
    assert!(run(&site, &["doctor"]).stdout.contains("the toy library works"));
}

fn its_part_of_the_config_is_checked() {
    let site = Site::new();
    site.configure("[toy]\ncolour = 1");
    run(&site, &["serve"]).expect(1, "toy.colour: unknown field `colour`, expected `folder`");
    site.configure("drivers = [\"tox\"]");
    run(&site, &["serve"]).expect(1, "ascend, toy");
}

fn a_crash_or_hang_costs_one_device_until_it_ends() {
    let site = toy_site();
    let daemon = serve(&site);
    for (fault, cause, watts) in [("toy/crash-1", "SIGABRT", 20.0), ("toy/hang-1", "timed out", 30.0)] {
        site.write(fault, "");
        eventually("the outage", || daemon.latest(1, "up") == 0.0);
        eventually(cause, || daemon.log().contains(cause));
        site.replace("toy/power-0", watts.to_string());
        eventually("the other device", || daemon.latest(0, "power") == watts);
        std::fs::remove_file(site.path(fault)).unwrap();
        eventually("the recovery", || daemon.latest(1, "up") == 1.0 && daemon.latest(1, "power") == 11.0);
    }
}

fn plugins_reach_its_compute_and_controls() {
    let site = toy_site();
    site.install("memory", "probe", "grants = [\"compute\"]\n[config]\nask = \"misuse\"");
    site.install("modes", "probe", "grants = [\"clocks\"]\n[config]\nask = \"clocks\"\npath = \"peak\"");
    let daemon = serve(&site);
    daemon.await_plugin("memory", "running");
    daemon.await_plugin("modes", "running");
    run(&site, &["diag", "--test", "memory", "--devices", "1"]).expect(0, "[0, 0, 0, 0, 1, 2, 3, 4, 1, 2, 3, 4]");
    run(&site, &["diag", "--test", "modes", "--devices", "1"]).expect(0, "1.00/1.00");
    let changes = || std::fs::read_to_string(site.path("toy/changes")).unwrap();
    eventually("the restore", || changes() == "1 performance_level profile_peak\n1 performance_level as-shipped\n");
}
