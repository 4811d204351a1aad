//! From a file's bytes to code that can be instantiated.

pub mod cache;
pub mod compile;
pub mod contract;
pub mod sidecar;

pub const BUILT_INS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/built_ins.rs"));

pub fn built_in(name: &str) -> Option<&'static [u8]> {
    BUILT_INS.iter().find(|(known, _)| *known == name).map(|(_, wasm)| *wasm)
}
