//! The interface `files` reads what the sidecar's `read` names, and nothing else.

use super::serve_reacher;
use accelmon_harness::Site;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;
use std::fs::File;
use std::os::unix::fs::symlink;

#[test]
fn no_path_link_or_special_file_gives_more_than_the_granted_folder() {
    let site = Site::new();
    let path = |relative: &str| site.path(relative).display().to_string();
    site.configure(&format!("[plugin_policy]\nread = [{:?}]", path("")));
    site.write("granted/inner/note", "hello");
    site.write("granted-not/note", "s3cret");
    symlink("inner/note", site.path("granted/within")).unwrap();
    symlink("../granted-not", site.path("granted/relative")).unwrap();
    symlink(site.path("granted-not"), site.path("granted/absolute")).unwrap();
    mknodat(CWD, site.path("granted/fifo"), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
    File::create(site.path("granted/endless")).unwrap().set_len(1 << 36).unwrap();
    site.put("ungranted.toml", "plugin = \"reacher\"");
    let daemon = serve_reacher(&site, &format!("read = [{:?}]", path("granted")));

    // More attempts than the plugin has threads for files, so that the reads below would show one that is stuck.
    site.assert_refused("reacher", json!({ "read": path("granted/fifo"), "rehearsals": 4 }), "not a regular file");
    site.assert_refused("reacher", json!({ "list": path("granted/fifo"), "rehearsals": 4 }), "Not a directory");
    site.assert_refused("reacher", json!({ "read": path("granted/endless") }), "more than 4 MiB");
    for (folder, cause) in [
        ("granted-not", "is not under the sidecar's read"),
        ("granted/../granted-not", "outside"),
        ("granted/inner/../../granted-not", "outside"),
        ("granted/relative", "outside"),
        ("granted/absolute", "outside"),
    ] {
        site.assert_refused("reacher", json!({ "read": path(&format!("{folder}/note")) }), cause);
        site.assert_refused("reacher", json!({ "list": path(folder) }), cause);
    }
    site.assert_refused("reacher", json!({ "read": "granted/inner/note" }), "is not under the sidecar's read");
    assert_eq!(site.attempt("reacher", json!({ "read": path("granted/within") }))["text"], "hello");
    assert_eq!(site.attempt("reacher", json!({ "list": path("granted/inner") }))["entries"], json!(["note"]));

    daemon.await_plugin("ungranted", "running");
    site.assert_refused("ungranted", json!({ "read": path("granted/within") }), "is not under the sidecar's read");
}
