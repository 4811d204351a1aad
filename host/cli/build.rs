//! Generates the C bindings that `plugin new` hands out, so that a C author needs no binding generator.

use anyhow::Context;
use std::path::PathBuf;
use std::{env, fs};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> anyhow::Result<()> {
    // The binary embeds both folders, and must be rebuilt when they gain a file.
    println!("cargo::rerun-if-changed=../../wit\ncargo::rerun-if-changed=../../sdk");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?).join("c-bindings");
    for kind in ["diagnostic", "derivation", "sink"] {
        let mut resolve = Resolve::default();
        let mut files = Files::default();
        let (package, _) = resolve.push_dir("../../wit")?;
        let world = resolve.select_world(&[package], Some(&format!("{kind}-plugin")))?;
        // `smi_latest` in place of `accelmon_plugin_smi_latest`.
        let interfaces = resolve.packages[package].interfaces.iter();
        let rename = interfaces.filter_map(|(name, &id)| Some((resolve.id_of(id)?, name.replace('-', "_")))).collect();
        let options = wit_bindgen_c::Opts { rename, rename_world: Some("wit".into()), ..Default::default() };
        options.build().generate(&mut resolve, world, &mut files)?;
        fs::create_dir_all(out.join(kind))?;
        files.iter().try_for_each(|(name, contents)| fs::write(out.join(kind).join(name), contents))?;
    }
    Ok(())
}
