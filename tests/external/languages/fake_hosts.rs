//! The fake hosts, and through them the SDKs' checks of settings and results. The tests are in `guests/unit_tests`.

use super::{copy_guest, project_from, unit_test};
use accelmon_harness::Site;

fn unit_tests_pass(language: &str, extension: &str, test_file: &str) {
    let site = Site::new();
    for kind in ["diagnostic", "derivation", "sink"] {
        project_from(&site, kind, kind, language, &format!("interfaces/{kind}.{extension}"));
        copy_guest(&site, &format!("unit_tests/{kind}.{extension}"), &format!("{kind}/{test_file}"));
        unit_test(&site.path(kind), language);
    }
}

#[test]
fn python() {
    unit_tests_pass("python", "py", "test_plugin.py");
}

#[test]
fn javascript() {
    unit_tests_pass("js", "js", "plugin.test.js");
}
