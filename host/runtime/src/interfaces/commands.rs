//! `accelmon:plugin/commands`.

use crate::bindings::commands::{Host, Output};
use crate::reach::Reach;
use std::time::Duration;

pub struct CommandsHost<'a> {
    pub reach: &'a Reach,
    pub timeout: Duration,
}

impl Host for CommandsHost<'_> {
    fn names(&mut self) -> Vec<String> {
        self.reach.command_names()
    }

    async fn run(&mut self, name: String, input: Vec<u8>) -> Result<Output, String> {
        self.reach.run(&name, input, self.timeout).await.map_err(|error| format!("{error:#}"))
    }
}
