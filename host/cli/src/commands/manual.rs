//! `accelmon manual`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Manual {}

impl Manual {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this command is not built yet")
    }
}
