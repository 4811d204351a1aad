//! Runs of diagnostics that somebody asks for, and their history.

mod choice;
mod history;
mod messages;
mod run;
mod saved;

pub use history::RunHistory;
pub use messages::{FinishedRun, MAX_CONFIG_BYTES, RunEvent, RunHeading, RunRequest};
pub(crate) use run::Run;
