//! `accelmon slurm`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Slurm {}

impl Slurm {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this command is not built yet")
    }
}
