//! Generates from `wit/` the parts of the SDKs that `plugin new` hands out, so that an author needs no generator.

mod go;
mod signatures;
mod typescript;

use anyhow::Context;
use std::path::{Path, PathBuf};
use std::{env, fs};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{PackageId, Resolve, WorldId};

fn main() -> anyhow::Result<()> {
    // The binary embeds both folders, and must be rebuilt when they gain a file.
    println!("cargo::rerun-if-changed=../../wit");
    println!("cargo::rerun-if-changed=../../sdk");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?).join("generated");
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir("../../wit")?;

    // The files of an interface that has been renamed must not stay.
    fs::remove_dir_all(&out).ok();
    fs::create_dir_all(out.join("js/testing"))?;
    fs::write(out.join("js/testing/names.js"), typescript::exported_names(&resolve, package))?;
    fs::write(out.join("js/wit.d.ts"), typescript::declarations(&resolve, package))?;
    fs::write(out.join("js/signatures.js"), signatures::module(&resolve, package))?;
    for kind in ["diagnostic", "derivation", "sink"] {
        let world = resolve.select_world(&[package], Some(&format!("{kind}-plugin")))?;
        write_c_bindings(resolve.clone(), package, world, &out.join("c").join(kind))?;
        go::write_bindings(resolve.clone(), world, &out.join("go").join(kind))?;
    }
    Ok(())
}

fn write_c_bindings(mut resolve: Resolve, package: PackageId, world: WorldId, folder: &Path) -> anyhow::Result<()> {
    // Functions get short names, such as `smi_latest` in place of `accelmon_plugin_smi_latest`.
    let interfaces = resolve.packages[package].interfaces.iter();
    let rename = interfaces.filter_map(|(name, &id)| Some((resolve.id_of(id)?, name.replace('-', "_")))).collect();
    let options = wit_bindgen_c::Opts { rename, rename_world: Some("wit".into()), ..Default::default() };
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    fs::create_dir_all(folder)?;
    for (name, contents) in files.iter() {
        fs::write(folder.join(name), contents)?;
    }
    Ok(())
}
