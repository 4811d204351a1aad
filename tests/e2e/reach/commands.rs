//! Which programs may be run, and what they get and give.

use super::{LONG_TIMEOUT, assert_rejected, serve_reacher};
use accelmon_harness::{Disk, Site, is_root};
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

fn set_mode(site: &Site, relative: &str, mode: u32) {
    fs::set_permissions(site.path(relative), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_program_gets_its_arguments_and_input_and_nothing_of_the_daemons() {
    let site = Site::new();
    site.write_script("echo", "printf '<%s>' \"$@\"; cat; echo grumble >&2; exit 7");
    site.write_script("surroundings", "pwd; ulimit -n; ls /proc/self/fd");
    symlink("/usr/bin/env", site.path("commands/env")).unwrap();
    let commands = r#"[commands]
        echo = [" echo ", "a b", "$HOME;*"]
        env = ["env"]
        surroundings = ["surroundings"]"#;
    site.install("reacher", "reacher", &format!("{commands}\n{LONG_TIMEOUT}"));
    let launcher = ["sh", "-c", "exec \"$@\" 7<config.toml", "sh"];
    let mut serve = site.command_under(&launcher, &["serve", "--demo"]);
    serve.env("CREDENTIALS_DIRECTORY", "s3cret");
    let daemon = site.serve_with(serve);
    daemon.await_plugin("reacher", "running");

    assert_eq!(site.attempt("reacher", json!({}))["commands"], json!(["echo", "env", "surroundings"]));
    assert_eq!(
        site.attempt("reacher", json!({ "run": "echo", "body": "input" })),
        json!({ "code": 7, "text": "<a b><$HOME;*>input", "bytes": 19, "stderr": "grumble\n", "truncated": false })
    );
    let environment = "LC_ALL=C.UTF-8\nPATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n";
    assert_eq!(site.attempt("reacher", json!({ "run": "env" }))["text"], environment);
    // The last descriptor is the one with which `ls` reads the folder.
    assert_eq!(site.attempt("reacher", json!({ "run": "surroundings" }))["text"], "/\n1024\n0\n1\n2\n3\n");
}

#[test]
fn a_guest_runs_only_what_its_own_sidecar_names() {
    let site = Site::new();
    let mark = site.path("mark");
    site.write_script("mark", &format!("touch {}", mark.display()));
    site.write_script("harmless", "");
    site.put("other.toml", "plugin = \"reacher\"\ncommands.mark = [\"mark\"]");
    let daemon = serve_reacher(&site, "commands.harmless = [\"harmless\"]");
    let whole_path = site.path("commands/mark");
    for name in ["mark", "./mark", "harmless; mark", "harmless/../mark", whole_path.to_str().unwrap(), ""] {
        site.assert_refused("reacher", json!({ "run": name }), "there is no command named");
    }
    assert_eq!(site.attempt("reacher", json!({ "run": "harmless", "body": "mark\n" }))["code"], 0);
    assert!(!mark.exists());
    daemon.await_plugin("other", "running");
    site.attempt("other", json!({ "run": "mark" }));
    assert!(mark.exists());
}

#[test]
fn input_may_go_unread_and_output_is_capped() {
    let site = Site::new();
    site.write_script("deaf", "echo done");
    site.write_script("crash", "kill -SEGV $$");
    let commands = r#"[commands]
        deaf = ["deaf"]
        full = ["print", "1048576"]
        flood = ["print", "50000000"]
        crash = ["crash", "--password", "s3cret"]"#;
    site.write_script("print", "yes | head -c $1 >&2; yes | head -c $1; exit 2");
    let _daemon = serve_reacher(&site, commands);
    assert_eq!(site.attempt("reacher", json!({ "run": "deaf", "body": "x", "copies": 2_000_000 }))["text"], "done\n");
    for (name, is_truncated) in [("full", false), ("flood", true)] {
        let output = site.attempt("reacher", json!({ "run": name }));
        assert!(output["bytes"] == 1 << 20 && output["truncated"] == is_truncated && output["code"] == 2, "{output}");
    }
    let error = site.assert_refused("reacher", json!({ "run": "crash" }), "command crash: it was ended by signal: 11");
    assert!(!error.contains("s3cret"));
}

#[test]
fn programs_that_are_outside_the_policy_or_unfit_are_refused_with_the_cause() {
    let site = Site::new();
    site.configure("[plugin_policy]\ncommands = [\"more\", \"single\"]");
    for file in ["outside", "single", "more/check", "more-else/check", "open/check", "commands/open", "commands/plain"]
    {
        site.write_program(file, "#!/bin/sh\necho ran");
    }
    set_mode(&site, "open", 0o777);
    set_mode(&site, "commands/open", 0o757);
    set_mode(&site, "commands/plain", 0o644);
    symlink("../open/check", site.path("commands/into-open")).unwrap();
    symlink("../outside", site.path("open/hop")).unwrap();
    symlink("../open/hop", site.path("commands/through-open")).unwrap();
    site.write_program("commands/crlf", "#!/bin/sh\r\necho ran\r\n");
    site.write_program("commands/bom", "\u{feff}#!/bin/sh\necho ran\n");
    site.write_program("commands/bare", "echo ran\n");
    site.write_program("commands/orphan", "#!/no/such/interpreter\n");
    // This is how Kubernetes lays out a ConfigMap.
    site.write_script("..2027_01_04/mapped", "echo ran");
    symlink("..2027_01_04", site.path("commands/..data")).unwrap();
    symlink("..data/mapped", site.path("commands/mapped")).unwrap();
    symlink("../outside", site.path("commands/linked")).unwrap();

    let absolute = |relative: &str| site.path(relative).display().to_string();
    let allowed = ["mapped".into(), "linked".into(), absolute("single"), absolute("more/check")];
    let entries = allowed.iter().enumerate().map(|(number, program)| format!("commands.c{number} = [{program:?}]\n"));
    let daemon = serve_reacher(&site, &(entries.collect::<String>() + "commands.orphan = [\"orphan\"]"));
    for number in 0..allowed.len() {
        assert_eq!(site.attempt("reacher", json!({ "run": format!("c{number}") }))["text"], "ran\n");
    }
    site.assert_refused("reacher", json!({ "run": "orphan" }), "the interpreter that");

    let sidecar = |program: &str| format!("commands.check = [{program:?}, \"s3cret\"]");
    let cases = [
        (sidecar("../outside"), "without \"..\""),
        (sidecar(&absolute("more/../outside")), "without \"..\""),
        (sidecar(&absolute("outside")), "add it to commands in [plugin_policy]"),
        (sidecar(&absolute("more-else/check")), "add it to commands in [plugin_policy]"),
        (sidecar("linked --password s3cret"), "there is no shell"),
        (sidecar("missing"), "commands.check: cannot find"),
        (sidecar("..data"), "is not a file"),
        (sidecar("plain"), "is not executable"),
        (sidecar("open"), "other users can write"),
        (sidecar("into-open"), "other users can write"),
        (sidecar("through-open"), "other users can write"),
        (sidecar("crlf"), "CRLF line ends"),
        (sidecar("bom"), "byte order mark"),
        (sidecar("bare"), "#!/bin/sh"),
        ("commands.check = []".into(), "names no program"),
        ("commands.check = \"linked s3cret\"".into(), "expected a sequence"),
    ];
    assert_rejected(&site, &daemon, "reacher", &cases);

    // Each run checks again, so a file that has changed since the load is refused too.
    set_mode(&site, "outside", 0o777);
    site.assert_refused("reacher", json!({ "run": "c1" }), "other users can write");
    if is_root() {
        chown(site.path("single"), Some(12345), None).unwrap();
        site.assert_refused("reacher", json!({ "run": "c2" }), "belongs to user 12345");
    }
}

#[test]
fn a_read_only_mount_may_have_any_mode_as_a_config_map_does() {
    let site = Site::new();
    site.write_program("volume/check", "#!/bin/sh\necho ran");
    set_mode(&site, "volume", 0o777);
    let Some(_mount) = Disk::mount(&site, "commands", &["-o", "bind,ro", "volume"]) else { return };
    let _daemon = serve_reacher(&site, "commands.check = [\"check\"]");
    assert_eq!(site.attempt("reacher", json!({ "run": "check" }))["text"], "ran\n");
}
