//! `accelmon plugin`.

mod check;
mod list;
mod test;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Plugin {
    /// Show each plugin's state, and the cause of any trouble
    List(list::List),
    /// Say what a file is, what it needs, and whether this host would load it
    Check(check::Check),
    /// Run a file against simulated devices, and show its verdicts, fields or bytes
    Test(test::Test),
}

impl Plugin {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Test(command) => command.run().await,
        }
    }
}
