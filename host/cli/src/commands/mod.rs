//! One file per subcommand.

mod counters;
mod demo;
mod devices;
mod diag;
mod doctor;
mod events;
mod fields;
mod health;
mod job;
mod manual;
mod plugin;
mod record;
mod release;
mod serve;
mod slurm;
mod top;
mod watch;
mod worker;

use std::process::ExitCode;

/// The exit code of a command that gives verdicts, when it could not check something.
pub const UNCHECKED: u8 = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the daemon
    Serve(serve::Serve),
    /// List the devices
    Devices(devices::Devices),
    /// Show every field's value, or why it has none
    Fields(fields::Fields),
    /// Print readings as they change
    Watch(watch::Watch),
    /// Show a live view of every device
    Top(top::Top),
    /// Run diagnostics
    Diag(diag::Diag),
    /// Show the health checks' results and the open incidents, or acknowledge one
    Health(health::Health),
    /// List faults and other events from the drivers and the kernel log
    Events(events::Events),
    /// Collect statistics over a stretch of time
    #[command(subcommand)]
    Job(job::Job),
    /// Record a timeline to a file, around a command or for a time, with no daemon
    Record(record::Record),
    /// List and sample a device's performance counters
    #[command(subcommand)]
    Counters(counters::Counters),
    /// Explain which drivers and devices were found, and what to do about those that were not
    Doctor(doctor::Doctor),
    /// Let go of every device and find them again, so that a driver can be reloaded or a GPU repartitioned
    Release(release::Release),
    /// List, create, build, check and test plugins
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Steer the simulated devices of `serve --demo`
    #[command(subcommand)]
    Demo(demo::Demo),
    /// Act as a Slurm prolog, epilog or health check
    Slurm(slurm::Slurm),
    /// Print the man page, or completions for a shell
    Manual(manual::Manual),
    #[command(hide = true)]
    Worker(worker::Worker),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(command) => block_on(command.run()),
            Self::Devices(command) => block_on(command.run()),
            Self::Fields(command) => block_on(command.run()),
            Self::Watch(command) => block_on(command.run()),
            Self::Top(command) => block_on(command.run()),
            Self::Diag(command) => block_on(command.run()),
            Self::Health(command) => block_on(command.run()),
            Self::Events(command) => block_on(command.run()),
            Self::Job(command) => block_on(command.run()),
            Self::Record(command) => block_on(command.run()),
            Self::Counters(command) => block_on(command.run()),
            Self::Doctor(command) => block_on(command.run()),
            Self::Release(command) => block_on(command.run()),
            Self::Plugin(command) => block_on(command.run()),
            Self::Demo(command) => block_on(command.run()),
            Self::Slurm(command) => block_on(command.run()),
            Self::Manual(command) => command.run(),
            Self::Worker(command) => command.run(),
        }
    }
}

/// Requests only read the store or wait for plugins, so one thread answers them all.
fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
