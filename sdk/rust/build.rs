//! Writes the calls that generate the bindings of the three worlds.
//!
//! Each world reuses the interfaces that were generated for the world `common`, so that all three have the same types.
//! wit-bindgen needs to be told that in literals with the API's version, and a macro cannot read that from the WIT.

use std::path::PathBuf;
use std::{env, fs};

const COMMON_INTERFACES: [&str; 12] = [
    "types",
    "smi",
    "events",
    "incidents",
    "owners",
    "log",
    "config",
    "state",
    "daemon",
    "files",
    "commands",
    "endpoints",
];

fn main() {
    println!("cargo::rerun-if-changed=wit/worlds.wit");
    let wit = fs::read_to_string("wit/worlds.wit").expect("the SDK has its WIT");
    let package = wit.lines().find_map(|line| line.strip_prefix("package accelmon:plugin@"));
    let version = package.expect("worlds.wit names the package").trim().trim_end_matches(';');

    let mut reused = String::new();
    for name in COMMON_INTERFACES {
        reused += &format!(r#""accelmon:plugin/{name}@{version}": crate::bindings::common::accelmon::plugin::{name},"#);
    }
    let mut modules = String::new();
    for kind in ["diagnostic", "derivation", "sink"] {
        modules += &format!(
            r#"
            pub mod {kind} {{
                wit_bindgen::generate!({{
                    path: "wit",
                    world: "{kind}-plugin",
                    pub_export_macro: true,
                    export_macro_name: "export_{kind}",
                    additional_derives: [PartialEq],
                    with: {{ {reused} }},
                }});
            }}"#
        );
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("worlds.rs"), modules).expect("OUT_DIR is writable");
}
