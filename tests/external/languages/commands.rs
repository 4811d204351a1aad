//! `plugin new` and `plugin build` on awkward input.

use super::{build, new_project, run};
use accelmon_harness::{Outcome, Site, repository};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

#[test]
fn new_overwrites_nothing() {
    let site = Site::new();
    site.write("taken/plugin.c", "mine");
    let new = |folder| run(&site, &["plugin", "new", folder, "--kind", "sink", "--lang", "c"]);
    new("taken").expect(1, "taken is not empty");
    new("taken/plugin.c").expect(1, "cannot make the folder");
    assert_eq!(fs::read_to_string(site.path("taken/plugin.c")).unwrap(), "mine");
    run(&site, &["plugin", "new", "x", "--kind", "check", "--lang", "c"]).expect(2, "diagnostic, derivation, sink");
}

#[test]
fn the_printed_commands_work_with_awkward_names_inside_a_cargo_workspace() {
    let site = Site::new();
    site.write("Cargo.toml", "[workspace]\nmembers = []\n");
    let cases = [("3 Fans' $(Check).v2", "rust", "3-fans-check-v2"), ("温度", "js", "my-diagnostic"), ("-o", "c", "o")];
    for (folder, language, name) in cases {
        let made = run(&site, &["plugin", "new", "--kind", "diagnostic", "--lang", language, "--", folder]);
        let made = made.expect(0, &format!("The diagnostic {name} is in"));
        super::tutorial::run_script(&site, made.stdout.split_once("Next:").unwrap().1).expect(0, "8 pass");
    }
}

#[test]
fn a_build_replaces_its_output_whole_or_leaves_it_alone() {
    let site = Site::new();
    new_project(&site, "check", "diagnostic", "c");
    super::tutorial::run_script(&site, "umask 0; accelmon plugin build check --out plugins").expect(0, "Built");
    let file = site.path("plugins/check.wasm");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o644);

    // A write in place would show through the link.
    fs::write(&file, "old").unwrap();
    fs::hard_link(&file, site.path("held")).unwrap();
    build(&site, "check", "plugins/check.wasm");
    assert_eq!(fs::read(site.path("held")).unwrap(), b"old");

    let good = fs::read(&file).unwrap();
    site.write("check/plugin.c", "not C");
    run(&site, &["plugin", "build", "check", "--out", "plugins"]).expect(1, "plugin.c:1:1: error");
    assert_eq!(fs::read(&file).unwrap(), good);
    assert_eq!(fs::read_dir(site.path("plugins")).unwrap().count(), 1);
}

#[test]
fn build_names_what_is_wrong_with_its_arguments() {
    let site = Site::new();
    new_project(&site, "check", "diagnostic", "c");
    run(&site, &["plugin", "build", "plugins"]).expect(1, "cannot read plugins/accelmon-project.toml");
    for (out, cause) in [
        ("check/plugin.c", "neither a folder nor a name that ends in .wasm"),
        ("nowhere/check.wasm", "there is no folder nowhere"),
        ("two words.wasm", "letters, digits"),
        (".hidden.wasm", "ignores hidden files"),
    ] {
        run(&site, &["plugin", "build", "check", "--out", out]).expect(1, cause);
    }
}

#[test]
fn a_missing_tool_gets_the_command_that_installs_it() {
    let site = Site::new();
    fs::create_dir(site.path("bin")).unwrap();
    let build_with_bin =
        |project| Outcome::of(site.command(&["plugin", "build", project]).env("PATH", site.path("bin")));
    let tested = fs::read_to_string(repository().join("scripts/install-test-tools")).unwrap();
    let pinned = |tool| tested.split_whitespace().find(|word| word.starts_with(tool)).unwrap();
    for (language, command) in [
        ("rust", "sh -s -- --target wasm32-wasip2".into()),
        ("c", "apt-get install clang lld wasi-libc libclang-rt-dev-wasm32".into()),
        (
            "python",
            format!("python3 -m venv python/.venv && python/.venv/bin/pip install {}", pinned("componentize-py=")),
        ),
        ("js", format!("npm install --prefix js --save-dev --save-exact {}", pinned("componentize-qjs@"))),
        ("ts", format!("npm install --prefix ts --save-dev --save-exact {}", pinned("typescript@"))),
        ("cpp", "apt-get install libc++-dev-wasm32".into()),
        ("zig", format!("python3 -m venv zig/.venv && zig/.venv/bin/pip install {}", pinned("ziglang="))),
        ("go", format!("/go{}.linux-", pinned("go-nocgo=").trim_start_matches("go-nocgo="))),
    ] {
        new_project(&site, language, "sink", language);
        build_with_bin(language).expect(1, &command);
    }

    site.write("bin/go", "#!/bin/sh\necho go version go1.19.8 linux/amd64");
    fs::set_permissions(site.path("bin/go"), fs::Permissions::from_mode(0o755)).unwrap();
    build_with_bin("go").expect(1, "Go 1.25 or later is missing");
    symlink(env!("CARGO"), site.path("bin/cargo")).unwrap();
    build_with_bin("rust").expect(1, "rustup target add wasm32-wasip2");
    let clang = Outcome::of(Command::new("sh").args(["-c", "command -v clang"])).stdout;
    site.write("bin/clang", format!("#!/bin/sh\nexec {} --sysroot=/nowhere \"$@\"", clang.trim()));
    fs::set_permissions(site.path("bin/clang"), fs::Permissions::from_mode(0o755)).unwrap();
    build_with_bin("c").expect(1, "apt-get install wasi-libc");
}

#[test]
fn a_type_error_fails_a_typescript_build() {
    let site = Site::new();
    new_project(&site, "check", "diagnostic", "ts");
    let code = fs::read_to_string(site.path("check/plugin.ts")).unwrap();
    site.write("check/plugin.ts", code.replace("\"skip\"", "\"skipped\""));
    run(&site, &["plugin", "build", "check"]).expect(1, "plugin.ts(").expect(1, "nothing was written");
}

#[test]
fn a_rust_project_gets_every_crate_of_ours_that_a_built_in_uses() {
    let site = Site::new();
    new_project(&site, "page", "sink", "rust");
    let offered = fs::read_to_string(site.path("page/Cargo.toml")).unwrap();
    let kinds = fs::read_dir(repository().join("plugins")).unwrap().flatten();
    let built_ins = kinds.filter_map(|kind| fs::read_dir(kind.path()).ok()).flatten().flatten();
    let mut used = BTreeSet::new();
    for manifest in built_ins.filter_map(|plugin| fs::read_to_string(plugin.path().join("Cargo.toml")).ok()) {
        let (_, from_dependencies) = manifest.split_once("[dependencies]").unwrap();
        let lines = from_dependencies.lines().take_while(|line| !line.starts_with('['));
        let ours = lines.filter(|line| line.starts_with("accelmon-"));
        used.extend(ours.filter_map(|line| Some(line.split(['.', ' ']).next()?.to_owned())));
    }
    assert!(used.contains("accelmon-exposition"), "{used:?}");
    // The test of the sink template builds them.
    for name in used {
        assert!(offered.contains(&format!("{name} = {{ path = \"sdk")), "{name} is not in:\n{offered}");
    }
}
