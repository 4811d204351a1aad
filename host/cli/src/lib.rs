//! Parses the command line and hands over to a subcommand.

mod child;
mod client;
mod commands;
mod config;
mod drivers;
mod engine;
mod output;

use clap::Parser;
use commands::Command;
use std::process::ExitCode;
use std::sync::OnceLock;

pub use accelmon_drivers::vendor::Vendor;
pub use accelmon_drivers::vendors::VENDORS;
pub use accelmon_runtime::EmbeddedPlugin;

/// What a binary is put together from, beside this crate.
pub struct Parts {
    pub built_ins: &'static [EmbeddedPlugin],
    pub vendors: &'static [Vendor],
}

static PARTS: OnceLock<Parts> = OnceLock::new();

fn parts() -> &'static Parts {
    // Only unit tests get here before `main` has set the parts.
    PARTS.get_or_init(|| Parts { built_ins: &[], vendors: VENDORS })
}

/// Monitors GPUs and NPUs, with diagnostics, derived fields and exporters as sandboxed wasm plugins.
#[derive(Parser)]
#[command(name = "accelmon", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

pub fn main(parts: Parts) -> ExitCode {
    accelmon_worker::tune_allocator();
    PARTS.get_or_init(|| parts);
    // Where 1 and 2 mean warn and fail, a mistake in calling must not look like either.
    let words: Vec<_> = std::env::args_os().skip(1).take(2).collect();
    let gives_verdict =
        words.first().is_some_and(|word| word == "diag" || word == "health") || words == ["plugin", "test"];
    let failure = |usual| ExitCode::from(if gives_verdict { commands::UNCHECKED } else { usual });
    match Arguments::try_parse().map(|arguments| arguments.command.run()) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            output::note(&format!("accelmon: {error:#}"));
            failure(1)
        }
        Err(usage) => {
            usage.print().ok();
            if usage.use_stderr() { failure(2) } else { ExitCode::SUCCESS }
        }
    }
}
