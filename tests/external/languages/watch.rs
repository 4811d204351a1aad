//! `plugin build --watch`.

use super::{new_project, run, with_toolchains};
use accelmon_harness::{Site, eventually};
use std::fs::{self, File};
use std::process::Child;

struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn it_builds_once_for_each_edit_and_outlives_a_broken_one() {
    let site = Site::new();
    // This toolchain writes in the project's folder, where the result and the command's own output go too.
    new_project(&site, "check", "diagnostic", "ts");
    let output = File::create(site.path("check/nohup.out")).unwrap();
    let mut command = site.command(&["plugin", "build", "check", "--watch"]);
    let _watcher =
        Watcher(with_toolchains(&mut command).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap());
    let printed = || fs::read_to_string(site.path("check/nohup.out")).unwrap();
    let await_round = |round| eventually("the build", || printed().matches("Watching").count() >= round);
    await_round(1);
    let first = fs::read(site.path("check/check.wasm")).unwrap();

    let code = fs::read_to_string(site.path("check/plugin.ts")).unwrap();
    site.replace("check/plugin.ts", "not TypeScript");
    await_round(2);
    assert!(printed().contains("nothing was written"), "{}", printed());
    assert_eq!(fs::read(site.path("check/check.wasm")).unwrap(), first);

    site.replace("check/plugin.ts", code.replace("limit: 90", "limit: 77"));
    await_round(3);
    // A build that its own output had started would show while this runs.
    site.run(&["plugin", "test", "check/check.wasm"]).expect(0, "limit 77 C");
    assert_eq!(printed().matches("Built").count(), 2, "{}", printed());
    assert_eq!(printed().matches("Watching").count(), 3, "{}", printed());
}

#[test]
fn a_wrong_argument_ends_it() {
    let site = Site::new();
    new_project(&site, "check", "diagnostic", "c");
    run(&site, &["plugin", "build", "check", "--watch", "--out", "nowhere/check.wasm"]).expect(1, "there is no folder");
}
