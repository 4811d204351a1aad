//! Ascend NPUs, through the stand-ins for their libraries.

mod faults;
mod telemetry;
mod work;

use accelmon_harness::{Site, stand_in};

/// A site whose folder `lib` holds the stand-in for DCMI, and these files to steer it.
fn npu_site(files: &[(&str, &str)]) -> Site {
    let site = Site::new();
    stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &[]);
    for (file, contents) in files.iter() {
        steer(&site, file, contents);
    }
    site.configure(
        "drivers = [\"ascend\"]\nroot = \".\"\n[sampling]\nevery = \"200ms\"\n[diagnostics]\nlocks = \".\"\n\
         host_memory = \"64MiB\"\n[ascend]\ndcmi = \"lib/libdcmi.so\"\ntoolkit = \"lib\"\n",
    );
    site
}

fn steer(site: &Site, file: &str, contents: &str) {
    site.write(&format!("lib/{file}"), contents);
}
