//! Runs health checks at their periods, and keeps each one's last results.

use super::result::error_result;
use super::{Diagnostic, Runner, TestResult};
use crate::plugin::{Plugin, Role};
use crate::{PluginKind, Plugins};
use accelmon_core::Moment;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::time::Duration;

/// After the tick's samples and derived fields.
const LAG: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Rounds {
    /// Held for a round, so that two never overlap.
    turn: tokio::sync::Mutex<()>,
    last: Mutex<Option<Vec<TestResult>>>,
}

impl Diagnostic {
    pub async fn keep_checking(&self, plugin: &Plugin) {
        let sandbox = &plugin.program.sandbox;
        let Some(every) = self.every else {
            return sandbox.shared.health.incidents.abandon(|incident| incident.check == sandbox.name);
        };
        let mut retired = plugin.retirement();
        while sandbox.shared.settings.spool.is_some() && !*retired.borrow() {
            self.round(plugin).await;
            let due = (Moment::now() - LAG).next_tick(every) + LAG;
            tokio::time::timeout(due.since(Moment::now()), retired.changed()).await.ok();
        }
    }

    /// One instance checks every physical device in turn, which costs far less than one for each.
    async fn round(&self, plugin: &Plugin) {
        let _turn = self.rounds.turn.lock().await;
        let sandbox = &plugin.program.sandbox;
        let (node, name) = (&sandbox.shared.node, &sandbox.name);
        if plugin.record.check_ready().is_err() {
            return;
        }
        let devices = node.choose_devices(None).unwrap_or_default();
        let (mut runner, mut results) = (Runner::new(plugin, self.level.max(1), true), Vec::new());
        for target in self.targets(&devices) {
            // One that loops for ever would otherwise spend its limit again on every device.
            results.push(match runner.fault.as_ref().filter(|fault| fault.overran) {
                Some(fault) => error_result(name.clone(), target.device, fault.message.clone()),
                None => runner.run(&target, None).await,
            });
        }
        plugin.record.note_call(name, runner.fault.as_ref());
        let id_of = |result: &TestResult| Some(node.device(result.device?)?.identity().id.clone());
        let checked: HashSet<_> = results.iter().map(id_of).collect();
        sandbox
            .shared
            .health
            .incidents
            .abandon(|incident| incident.check == *name && !checked.contains(&incident.device_id));
        *self.rounds.last.lock() = Some(results);
    }
}

impl Plugins {
    /// Runs every health check now. Those that take longer than `patience` finish in the background.
    pub async fn check_now(&self, patience: Duration) {
        let mut rounds = tokio::task::JoinSet::new();
        for plugin in self.shared.slots.lock().serving_in_load_order() {
            let round = async move {
                if let Role::Diagnostic(diagnostic @ Diagnostic { every: Some(_), .. }) = &plugin.role {
                    diagnostic.round(&plugin).await;
                }
            };
            rounds.spawn_on(round, &self.runtime);
        }
        tokio::time::timeout(patience, async { while rounds.join_next().await.is_some() {} }).await.ok();
        rounds.detach_all();
    }

    /// What each health check found last. One that cannot run, or has not yet, gives an error.
    pub fn last_checks(&self) -> Vec<TestResult> {
        let diagnostics = self.list().plugins.into_iter().filter(|plugin| plugin.kind == Some(PluginKind::Diagnostic));
        let results = diagnostics.flat_map(|status| match self.shared.serving(&status.name).as_deref() {
            Ok(Plugin { role: Role::Diagnostic(Diagnostic { every: Some(_), rounds, .. }), .. }) => {
                let last = rounds.last.lock().clone();
                last.unwrap_or_else(|| vec![error_result(status.name, None, "it has not run yet".into())])
            }
            Err(Some(why)) if status.details.iter().any(|(detail, _)| detail == "every") => {
                vec![error_result(status.name, None, why.clone())]
            }
            _ => Vec::new(),
        });
        results.collect()
    }
}
