//! Generates the RDC messages and services, and the descriptors that reflection serves.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.open_file("rdc.proto")?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("rdc.descriptors"), compiler.encode_file_descriptor_set())?;
    let generator = tonic_prost_build::configure().build_client(false).build_transport(false);
    Ok(generator.compile_fds(compiler.file_descriptor_set())?)
}
