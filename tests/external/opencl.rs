//! The OpenCL backend and the tests that need kernels, on PoCL behind simulated devices.

use accelmon_harness::{Daemon, Outcome, Site, eventually, with_pocl};

fn serve(site: &Site) -> Daemon {
    // PoCL compiles slowly on a busy machine.
    site.configure("[diagnostics]\ncall_timeout = \"100s\"");
    let mut command = site.command(&["serve", "--demo"]);
    with_pocl(&mut command);
    site.serve_with(command)
}

fn diag(site: &Site, test: &str, more: &[&str]) -> Outcome {
    site.run(&[&["diag", "--devices", "7", "--test", test], more].concat())
}

#[test]
fn all_eight_pass_and_each_finds_its_planted_fault() {
    let site = Site::new();
    let _daemon = serve(&site);
    site.run(&["diag", "--level", "2", "--devices", "7"]).expect(0, "8 pass").expect(0, "PoCL");
    for (fault, test, code, reason) in [
        ("stuck-bit", "vram", 2, "2 wrong words, in bit 21: offset 0x1238 holds 0x0000000000201238"),
        ("stuck-bit", "sys-mem", 2, "in bit 21"),
        ("aliased-addresses", "vram", 2, "1024 wrong words, in bit 12"),
        ("aliased-addresses", "sdma-queue", 2, "a copy to the device has 512 wrong words"),
        ("wrong-product", "compute-queue", 2, "1 of 131072 results are wrong: item 16"),
        ("wrong-product", "stress", 2, "product 1 is wrong in"),
        ("throttled", "stress", 1, "the rate fell to"),
    ] {
        site.run(&["demo", "inject", "7", fault]).expect(0, "");
        diag(&site, test, &[]).expect(code, reason);
        site.run(&["demo", "inject", "7", "clear"]).expect(0, "");
    }
}

#[test]
fn stress_follows_an_rvs_config_and_fails_on_ecc_errors() {
    let site = Site::new();
    let action = |more| format!("actions:\n- name: burn\n  module: gst\n  matrix_size: 200\n  lda: 200\n  {more}\n");
    site.put("stress.toml", format!("[config]\nrvs = {:?}", action("duration: 100\n  matrix_size_a: 384")));
    let daemon = serve(&site);
    daemon.await_plugin("stress", "running");
    diag(&site, "stress", &[]).expect(0, "at 384x256x256").expect(0, "keys not used: lda");
    site.write("rvs.conf", action("duration: 100\n  target_stress: 1000000"));
    diag(&site, "stress", &["--test-config", "rvs.conf"]).expect(2, "is below the 950000 that the target allows");

    site.write("rvs.conf", action("duration: 600000"));
    std::thread::scope(|scope| {
        let run = scope.spawn(|| diag(&site, "stress", &["--test-config", "rvs.conf"]));
        eventually("the run to end", || site.run(&["demo", "inject", "7", "ecc"]).code == 0 && run.is_finished());
        run.join().unwrap().expect(2, "uncorrected ECC errors under load");
    });
}

#[test]
fn mistakes_with_kernels_are_named() {
    let site = Site::new();
    site.install(
        "probe",
        "probe",
        "grants = [\"compute\"]\n[config]\nask = \"misuse-kernels\"\n[limits]\ntimeout = \"100s\"",
    );
    let daemon = serve(&site);
    daemon.await_plugin("probe", "running");
    let outcome = diag(&site, "probe", &[]).expect(0, "[7, 0, 0, 0, 0, 0, 0, 0]");
    for error in ["nonsense", "no kernel", "takes 2 arguments", "argument 1 is not of the kind", "does not divide"] {
        assert!(outcome.stdout.contains(error), "{error} is not in {}", outcome.stdout);
    }
}

#[test]
fn a_real_device_never_gets_another_in_its_place() {
    let site = Site::new();
    accelmon_harness::AmdTree::create(&site.path("root"), 1);
    let mut command = site.command(&["diag", "--root", "root", "--test", "compute-queue"]);
    Outcome::of(with_pocl(&mut command)).expect(3, "OpenCL lists no amd GPU");
}
