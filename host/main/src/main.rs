//! The `accelmon` binary: the command line, with the built-in plugins embedded.
//!
//! Nothing else is here, since this crate is compiled again whenever a plugin changes.

use accelmon_cli::{EmbeddedPlugin, Parts, VENDORS};
use std::process::ExitCode;

const BUILT_INS: &[EmbeddedPlugin] = include!(concat!(env!("OUT_DIR"), "/built_ins.rs"));

fn main() -> ExitCode {
    accelmon_cli::main(Parts { built_ins: BUILT_INS, vendors: VENDORS })
}
