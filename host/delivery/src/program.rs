//! Hands a batch to a program.

use crate::sender::{DeliveryError, MAX_REPLY_BYTES};
use crate::spool::DropCause;
use accelmon_worker::command::{CommandLine, CommandRun};
use anyhow::Context;
use std::time::Duration;

/// `EX_DATAERR` of sysexits.h, by which a program says that this batch will never be taken.
const BAD_DATA: u8 = 65;

#[derive(Clone)]
pub struct Program {
    pub(crate) command: CommandLine,
    pub(crate) timeout: Duration,
}

impl Program {
    pub(crate) fn feed(&self, body: &[u8]) -> Result<(), DeliveryError> {
        let output = CommandRun::new(&self.command).and_then(|run| run.run(body, self.timeout));
        let output = output.context("the command failed")?;
        if output.exit_code == 0 {
            return Ok(());
        }
        Err(DeliveryError {
            message: format!("the command exited with code {}", output.exit_code),
            drop_cause: (output.exit_code == BAD_DATA).then_some(DropCause::Refused),
            retry_after: None,
            reply: output.stderr.into_iter().chain(output.stdout).take(MAX_REPLY_BYTES).collect(),
        })
    }
}
