//! The programs and URLs that a sidecar names. A guest picks among them by name, and reaches nothing else.

use crate::bindings::{commands, endpoints};
use crate::settings::RuntimeSettings;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::time::Duration;

/// `[commands]`: each name's program and arguments.
pub type CommandTable = BTreeMap<String, Vec<String>>;
/// `[endpoints]`.
pub type EndpointTable = BTreeMap<String, EndpointKeys>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct EndpointKeys {}

/// One version of a plugin's commands and endpoints, checked against the policy.
pub struct Reach {}

impl Reach {
    pub fn new(_: &CommandTable, _: &EndpointTable, _: &RuntimeSettings) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    pub fn command_names(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn endpoint_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Dropping the future ends the program and its children.
    pub async fn run(&self, name: &str, _input: Vec<u8>, _timeout: Duration) -> anyhow::Result<commands::Output> {
        anyhow::bail!("there is no command named {name:?}")
    }

    pub async fn send(&self, name: &str, _: endpoints::Request, _: Duration) -> anyhow::Result<endpoints::Response> {
        anyhow::bail!("there is no endpoint named {name:?}")
    }
}
