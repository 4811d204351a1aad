//! The programs and URLs that a sidecar names. A guest picks among them by name, and reaches nothing else.

mod throttle;

use crate::bindings::{commands, endpoints};
use crate::load::name::check_plugin_name;
use crate::settings::RuntimeSettings;
use accelmon_core::text::clip;
use accelmon_delivery::DestinationKeys;
use accelmon_delivery::endpoint::{Endpoint, GuestRequest, GuestResponse};
use accelmon_worker::command::{CommandLine, CommandOutput, CommandRun};
use anyhow::{Context, anyhow};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use throttle::Throttle;

/// `[commands]`: each name's program and arguments.
pub type CommandTable = BTreeMap<String, Vec<String>>;
/// `[endpoints]`.
pub type EndpointTable = BTreeMap<String, DestinationKeys>;

/// One version of a plugin's commands and endpoints, checked against the policy.
pub struct Reach {
    commands: BTreeMap<String, CommandLine>,
    endpoints: BTreeMap<String, Arc<Endpoint>>,
    throttle: Throttle,
}

impl Reach {
    pub fn new(commands: &CommandTable, endpoints: &EndpointTable, settings: &RuntimeSettings) -> anyhow::Result<Self> {
        let mut reach = Self { commands: BTreeMap::new(), endpoints: BTreeMap::new(), throttle: Throttle::new() };
        for (name, words) in commands {
            let place = place("commands", name)?;
            let command = CommandLine::new(words, &settings.program_policy()).context(place)?;
            reach.commands.insert(name.clone(), command);
        }
        for (name, keys) in endpoints {
            let endpoint = Endpoint::new(keys, &place("endpoints", name)?, &settings.credentials)?;
            reach.endpoints.insert(name.clone(), endpoint.into());
        }
        Ok(reach)
    }

    pub fn command_names(&self) -> Vec<String> {
        self.commands.keys().cloned().collect()
    }

    pub fn endpoint_names(&self) -> Vec<String> {
        self.endpoints.keys().cloned().collect()
    }

    /// Dropping the future ends the program and its children.
    pub async fn run(&self, name: &str, input: Vec<u8>, timeout: Duration) -> anyhow::Result<commands::Output> {
        let command = find(&self.commands, "command", name)?;
        let running = async {
            let run = CommandRun::new(command)?;
            let _hang_up = run.hang_up_on_drop()?;
            self.throttle.call(timeout, move || run.run(&input, timeout)).await
        };
        let CommandOutput { exit_code, stdout, stderr, truncated } =
            running.await.with_context(|| format!("command {name}"))?;
        Ok(commands::Output { exit_code: Some(exit_code), stdout, stderr, truncated })
    }

    pub async fn send(
        &self,
        name: &str,
        request: endpoints::Request,
        timeout: Duration,
    ) -> anyhow::Result<endpoints::Response> {
        let endpoint = find(&self.endpoints, "endpoint", name)?.clone();
        let endpoints::Request { method, path, content_type, body } = request;
        let request = GuestRequest { method, path, content_type, body };
        let sent = self.throttle.call(timeout, move || endpoint.send(&request, timeout)).await;
        let GuestResponse { status, content_type, body } = sent.with_context(|| format!("endpoint {name}"))?;
        Ok(endpoints::Response { status, content_type, body })
    }
}

/// How errors name an entry. They are shown to every user, so its name must not be a URL or a command line.
fn place(table: &str, name: &str) -> anyhow::Result<String> {
    check_plugin_name(name).map_err(|rule| anyhow!("[{table}] names its entries as plugins are named: {rule}"))?;
    Ok(format!("{table}.{name}"))
}

fn find<'a, T>(entries: &'a BTreeMap<String, T>, kind: &str, name: &str) -> anyhow::Result<&'a T> {
    entries
        .get(name)
        .with_context(|| format!("there is no {kind} named {:?}; add it to [{kind}s] in the sidecar", clip(name, 64)))
}
