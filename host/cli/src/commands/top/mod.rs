//! `accelmon top`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Top {}

impl Top {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this command is not built yet")
    }
}
