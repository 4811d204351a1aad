//! Counters on lavapipe under the validation layer, and the GPA extension through a layer of ours.

use accelmon_harness::{AmdTree, Daemon, Site, repository, stand_in};

/// With `ACCELMON_VULKAN_INCLUDE`, the layer is built against those headers, which may have the real extension.
fn serve(site: &Site, has_extension: bool) -> Daemon {
    let source = repository().join("tests/stand-ins/gpa-layer");
    site.write("layers/layer.json", std::fs::read(source.join("layer.json")).unwrap());
    let include = std::env::var("ACCELMON_VULKAN_INCLUDE").map(|folder| format!("-I{folder}"));
    stand_in("gpa-layer/layer.c", &site.path("layers/layer.so"), include.as_deref().ok().as_slice());
    site.write("vk_layer_settings.txt", "khronos_validation.report_flags = error,warn,info\n");
    AmdTree::create(&site.path("root"), 2);
    site.configure("[diagnostics]\nlocks = \".\"\ncall_timeout = \"100s\"");
    let mut command = site.command(&["serve", "--root", "root", "--log", "debug"]);
    command.env("VK_ICD_FILENAMES", format!("/usr/share/vulkan/icd.d/lvp_icd.{}.json", std::env::consts::ARCH));
    command.env("VK_LAYER_PATH", format!("{}:/usr/share/vulkan/explicit_layer.d", site.path("layers").display()));
    command.env("VK_INSTANCE_LAYERS", "VK_LAYER_ACCELMON_gpa:VK_LAYER_KHRONOS_validation");
    command.env("VK_LAYER_SETTINGS_PATH", site.path("vk_layer_settings.txt"));
    command.envs(has_extension.then_some(("GPA_LAYER_COUNTERS", "1")));
    site.serve_with(command)
}

fn assert_valid(daemon: &Daemon) {
    let log = daemon.log();
    assert!(log.contains("Validation Layer Active") && !log.contains("VUID") && !log.contains("Validation Warning"));
}

#[test]
fn timing_and_statistics_need_no_extension() {
    let site = Site::new();
    let daemon = serve(&site, false);
    site.run(&["counters", "list", "0"])
        .expect(0, "llvmpipe")
        .expect(0, "counters: unsupported: its Vulkan driver has no VK_AMD");
    let query =
        site.run(&["counters", "sample", "0", "--query", "--groups", "100", "--json"]).expect(0, "own-work").json();
    assert_eq!(query["sample"]["data"]["statistics"][10], 6400);
    site.run(&["counters", "sample", "0", "tcc:1"]).expect(1, "has no VK_AMD_gpa_interface");
    site.run(&["diag", "--test", "counters", "--devices", "0"]).expect(0, "2 kinds of sample are plausible");
    site.run(&["counters", "list", "1"]).expect(1, "no Vulkan driver has this device");
    assert_valid(&daemon);
}

#[test]
fn the_extension_is_used_by_its_rules() {
    let site = Site::new();
    site.install("tracer", "probe", "grants = [\"counters\"]\n[config]\nask = \"trace\"");
    let daemon = serve(&site, true);
    let wanted = ["tcc:1", "tcc:2:2", "grbm:0", "tcc:3", "tcc:2:4", "tcc:2:5"];
    let answer =
        site.run(&[&["counters", "sample", "0", "--json", "--groups", "1"], &wanted[..]].concat()).expect(0, "").json();
    assert_eq!(
        answer["sample"]["data"]["counts"],
        serde_json::json!([440_604, 110_202, 170_000, 440_612, 110_204, 110_205])
    );
    assert_eq!((&answer["sample"]["passes"], answer["properties"]["blocks"].as_array().unwrap().len()), (&3.into(), 2));
    site.run(&["diag", "--test", "counters", "--devices", "0"]).expect(0, "3 kinds of sample are plausible");

    daemon.await_plugin("tracer", "running");
    let answers = [
        "internal=1 flush=0 mask=1/64 counters=4 every=4096 in=65536 sqtt=1/1 in=8192",
        "tcc has 1 such counters in each instance",
        "Vulkan traces every shader engine",
        "there are 2 shader engines",
        "up to 1048576 bytes",
        "not SPIR-V",
    ];
    let run = site.run(&["diag", "--test", "tracer", "--devices", "0", "--json"]);
    answers.into_iter().fold(run, |run, answer| run.expect(0, answer));
    assert_valid(&daemon);
}
