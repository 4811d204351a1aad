//! Chooses the tests that a request asks for.

use super::messages::RunRequest;
use crate::kinds::diagnostic::Diagnostic;
use crate::registry::{NotServing, Registry};
use crate::status::{ListedPlugin, LoadState};
use accelmon_core::text::clip;
use anyhow::bail;
use std::sync::Arc;

pub struct ChosenTest {
    pub name: String,
    /// The diagnostic, or why it cannot be run.
    pub diagnostic: Result<Arc<Diagnostic>, String>,
}

impl ChosenTest {
    pub fn loads_devices(&self) -> bool {
        self.diagnostic.as_ref().is_ok_and(|diagnostic| diagnostic.sandbox().grants.can_load_devices())
    }
}

pub fn choose_tests(request: &RunRequest, registry: &Registry) -> anyhow::Result<Vec<ChosenTest>> {
    let known: Vec<_> = registry.listing.plugins.iter().filter(|plugin| plugin.profile.may_be_diagnostic()).collect();
    if let Some(test) = request.tests.iter().find(|test| !known.iter().any(|plugin| is_named(plugin, test))) {
        let diagnostics = known.iter().filter(|plugin| plugin.profile.kind().is_some());
        let names: Vec<_> = diagnostics.map(|plugin| plugin.name.as_str()).collect();
        bail!("there is no diagnostic named {:?}; there are: {}", clip(test, 80), names.join(", "));
    }
    let mut chosen = Vec::new();
    for listed in known {
        let diagnostic = match registry.find(&listed.name) {
            Ok(plugin) => plugin.as_diagnostic().cloned().ok_or_else(|| "it is not a diagnostic".into()),
            Err(NotServing::Because(why)) => Err(why),
            Err(NotServing::Unknown) => Err(format!("it needs a {}.toml", listed.name)),
        };
        let is_wanted = match &diagnostic {
            _ if !request.tests.is_empty() => request.tests.iter().any(|test| is_named(listed, test)),
            Ok(diagnostic) => (1..=request.level).contains(&diagnostic.level),
            // A test that is installed but cannot run must not look like a pass.
            Err(_) => {
                listed.profile.kind().is_some() && (listed.state.is_wanted() || listed.state == LoadState::AwaitingUse)
            }
        };
        if is_wanted {
            chosen.push(ChosenTest { name: listed.name.clone(), diagnostic });
        }
    }
    // The quick ones come first, so that a plain fault shows before minutes of load.
    chosen.sort_by_key(|test| test.diagnostic.as_ref().map_or(0, |diagnostic| diagnostic.level));
    Ok(chosen)
}

fn is_named(plugin: &ListedPlugin, name: &str) -> bool {
    plugin.name.eq_ignore_ascii_case(name.trim())
}
