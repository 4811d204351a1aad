//! `accelmon:plugin/commands`.

use crate::bindings::commands::{Host, Output};
use crate::reach::Reach;
use std::pin::Pin;
use std::time::Duration;

/// The name of the one command that a plain WASI program stands for.
const OWN_PROGRAM: &str = "main";

pub type ProgramRun<'a> = Pin<Box<dyn Future<Output = Result<Output, String>> + Send + 'a>>;

/// The plugin's own file, where that is a plain WASI program.
pub trait OwnProgram: Sync {
    fn run(&self, input: Vec<u8>) -> ProgramRun<'_>;
}

pub struct CommandsHost<'a> {
    pub reach: &'a Reach,
    pub own_program: Option<&'a dyn OwnProgram>,
    pub timeout: Duration,
}

impl Host for CommandsHost<'_> {
    fn names(&mut self) -> Vec<String> {
        if self.own_program.is_some() { vec![OWN_PROGRAM.into()] } else { self.reach.command_names() }
    }

    async fn run(&mut self, name: String, input: Vec<u8>) -> Result<Output, String> {
        match self.own_program {
            Some(program) if name == OWN_PROGRAM => program.run(input).await,
            _ => self.reach.run(&name, input, self.timeout).await.map_err(|error| format!("{error:#}")),
        }
    }
}
