//! libFuzzer's entry. `PARSER` names the one to fuzz.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<accelmon_fuzz::Parser> =
    LazyLock::new(|| accelmon_fuzz::parser(&std::env::var("PARSER").expect("PARSER is set")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
