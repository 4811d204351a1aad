//! `accelmon plugin`.

mod build;
mod check;
mod list;
mod logs;
mod new;
mod project;
mod scaffold;
mod test;
mod toolchain;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Plugin {
    /// Show each plugin's state, and the cause of any trouble
    List(list::List),
    /// Show what a plugin in the daemon has printed and logged, and why it has failed
    Logs(logs::Logs),
    /// Write a small working project
    New(new::New),
    /// Build a project with its language's own toolchain
    Build(build::Build),
    /// Say what a file is, what it needs, and whether this host would load it
    Check(check::Check),
    /// Run a file against simulated devices, and show its verdicts, fields or bytes
    Test(test::Test),
}

impl Plugin {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(command) => command.run().await,
            Self::Logs(command) => command.run().await,
            Self::New(command) => command.run(),
            Self::Build(command) => command.run(),
            Self::Check(command) => command.run().await,
            Self::Test(command) => command.run().await,
        }
    }
}
