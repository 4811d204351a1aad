//! Checks that need no SDK: plain WASI programs from stock compilers, and Debian's Monitoring Plugins.

use crate::languages::with_toolchains;
use accelmon_harness::{Outcome, Site, eventually, repository, target_folder};
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

/// Runs a compiler's command line in the site.
fn compile(site: &Site, command: &str) {
    let mut shell = Command::new("sh");
    with_toolchains(&mut shell).args(["-ec", command]).current_dir(site.path(""));
    Outcome::of(shell.env("ZIG_LOCAL_CACHE_DIR", target_folder().join("zig-cache"))).expect(0, "");
}

/// Builds one of the examples with the command in its first line.
fn site_with_example(file: &str) -> Site {
    let site = Site::new();
    let source = fs::read_to_string(repository().join("examples/programs").join(file)).unwrap();
    site.write(file, &source);
    let command = source.lines().next().unwrap().trim_start_matches("// ");
    compile(&site, &command.replace("zig build-exe", "python-zig build-exe"));
    site
}

fn try_out(site: &Site, file: &str, flags: &[&str]) -> Outcome {
    site.run(&[&["plugin", "test", file, "--state", "state"], flags].concat())
}

#[test]
fn a_go_program_is_a_health_check_of_each_device_by_its_sidecar() {
    let site = site_with_example("too-hot.go");
    site.put("too-hot.toml", "every = \"1s\"\nscope = \"device\"\nlevel = 2");
    site.put("too-hot.wasm", fs::read(site.path("too-hot.wasm")).unwrap());
    let daemon = site.serve(&["--demo"]);
    assert_eq!(daemon.await_plugin("too-hot", "running")["summary"], "A program for WASI 0.1");
    site.run(&["diag", "--test", "too-hot"]).expect(0, "8 pass");
    assert!(!site.run(&["diag", "--level", "1", "--devices", "0"]).stdout.contains("too-hot"));
    site.run(&["demo", "inject", "3", "hot"]).expect(0, "");
    let incident = r#"accel_incidents{device="3",uuid="SIM-0003",check="too-hot",severity="fail"} 1"#;
    let measurement =
        r#"accel_check_measurement{device="3",uuid="SIM-0003",check="too-hot",name="junction",unit="celsius"}"#;
    eventually("the failure", || [incident, measurement].iter().all(|line| daemon.get("/metrics").contains(line)));
    assert_eq!(daemon.plugin("too-hot")["drains"], false);
}

#[test]
fn a_go_program_that_panics_or_runs_out_of_memory_cannot_tell() {
    let site = Site::new();
    let source = r#"package main
        import ("io"; "os"; "strings")
        var kept [][]byte
        func main() {
            input, _ := io.ReadAll(os.Stdin)
            for strings.Contains(string(input), "hoard") { kept = append(kept, make([]byte, 1<<20)) }
            var empty []int
            os.Exit(empty[len(input)])
        }"#;
    site.write("faulty.go", source);
    compile(&site, "GOOS=wasip1 GOARCH=wasm go build -o faulty.wasm faulty.go");
    try_out(&site, "faulty.wasm", &[]).expect(3, "it crashed: panic: runtime error: index out of range");
    site.write("faulty.toml", "config.act = \"hoard\"");
    try_out(&site, "faulty.wasm", &[]).expect(3, "it ran out of memory");
}

#[test]
fn a_c_program_fails_with_its_exit_code() {
    let site = site_with_example("lost-device.c");
    try_out(&site, "lost-device.wasm", &[]).expect(0, "no device is lost");
    try_out(&site, "lost-device.wasm", &["--fault", "2:lost"]).expect(2, "a device is lost");
}

#[test]
fn a_zig_program_warns_with_its_exit_code() {
    let site = site_with_example("old-firmware.zig");
    try_out(&site, "old-firmware.wasm", &[]).expect(0, "no old firmware");
    try_out(&site, "old-firmware.wasm", &["--attribute", "5:firmware_version=0.9"]).expect(1, "WARN");
}

#[test]
fn a_rust_program_reads_its_granted_path_and_a_folded_code_is_no_warning() {
    let site = site_with_example("port-state.rs");
    let on_tree = ["--root", "root", "--demo"];
    site.write("root/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
    try_out(&site, "port-state.wasm", &on_tree).expect(3, "cannot read the port's state");
    site.write("port-state.toml", "read = [\"/sys/class/infiniband\"]");
    try_out(&site, "port-state.wasm", &on_tree).expect(2, "the port is in state 1: DOWN");

    compile(&site, "rustc --target wasm32-wasip2 -O port-state.rs");
    try_out(&site, "port-state.wasm", &on_tree).expect(3, "build it for wasip1, or print a JSON verdict");
    site.write("root/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
    try_out(&site, "port-state.wasm", &on_tree).expect(0, "the port is active");
}

#[test]
fn a_program_is_held_to_the_limits_of_any_plugin() {
    let site = Site::new();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        extern char **environ;
        int main(void) {
            char *input = NULL;
            size_t room = 0;
            getline(&input, &room, stdin);
            if (strstr(input, "\"loop\"")) for (volatile int spin = 1; spin;) {}
            if (strstr(input, "\"sleep\"")) sleep(1000);
            if (strstr(input, "\"abort\"")) { fputs("last words\n", stderr); abort(); }
            if (strstr(input, "\"flood\"")) { putchar('{'); for (int line = 0; line < 1000; line++) printf("%9999d\n", line); }
            printf("passwd %d, variables %d, written %d", !!fopen("/etc/passwd", "r"), !!*environ, !!fopen("/sys/x/new", "w"));
        }"#;
    site.write("hostile.c", source);
    site.write("root/sys/x/old", "");
    compile(&site, "clang --target=wasm32-wasi -o hostile.wasm hostile.c");
    for (sidecar, code, cause) in [
        ("read = [\"/sys/x\"]", 0, "passwd 0, variables 0, written 0"),
        ("config.act = \"loop\"\nlimits = { cpu = \"200ms\", timeout = \"100s\" }", 3, "more than its 200ms of CPU"),
        ("config.act = \"sleep\"\nlimits.timeout = \"3s\"", 3, "did not return within 3s"),
        ("config.act = \"abort\"", 3, "it crashed: last words"),
        ("config.act = \"flood\"\nlimits = { cpu = \"60s\", timeout = \"100s\" }", 3, "more JSON than is kept"),
        ("grants = [\"compute\"]", 3, "it is a plain WASI program, which can use no grants"),
    ] {
        site.write("hostile.toml", sidecar);
        try_out(&site, "hostile.wasm", &["--root", "root", "--demo"]).expect(code, cause);
    }
}

#[test]
fn the_monitoring_plugins_carry_over_with_a_sidecar() {
    let site = Site::new();
    site.configure("plugin_policy.commands = [\"/usr/lib/nagios/plugins/check_disk\"]");
    fs::create_dir(site.path("commands")).unwrap();
    for program in ["check_dummy", "check_file_age", "check_load", "check_procs"] {
        symlink(format!("/usr/lib/nagios/plugins/{program}"), site.path("commands").join(program)).unwrap();
    }
    for (command, verdict, reason, measurement) in [
        (r#""check_dummy", "0", "fine""#, "pass", "OK: fine", None),
        (r#""check_dummy", "1", "so so""#, "warn", "WARNING: so so", None),
        (r#""check_dummy", "3", "no idea""#, "error", "UNKNOWN: no idea", None),
        // This one is in Perl, and loads a module from its own folder.
        (r#""check_file_age", "-f", "/no/such/file""#, "fail", "File not found", None),
        (r#""check_load", "-w", "9000", "-c", "9001""#, "pass", "load average", Some(("load1", ""))),
        (r#""check_procs", "-c", "1:", "-C", "no-such-daemon""#, "fail", "PROCS CRITICAL", Some(("procs", ""))),
        (
            r#""/usr/lib/nagios/plugins/check_disk", "-c", "100%", "-p", "/""#,
            "fail",
            "DISK CRITICAL",
            Some(("/", "bytes")),
        ),
    ] {
        site.put("mine.toml", format!("plugin = \"script\"\n[commands]\ncheck = [{command}]"));
        let report = site.run(&["diag", "--demo", "--test", "mine", "--json"]).json();
        let result = &report["results"][0];
        let text = result["reason"].as_str().unwrap();
        assert!(result["verdict"] == verdict && text.contains(reason) && !text.contains('|'), "{result}");
        let first = &result["measurements"][0];
        assert_eq!(first["name"].as_str().zip(first["unit"].as_str()), measurement, "{result}");
    }
}
