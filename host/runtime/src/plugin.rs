//! One loaded version of a plugin, of whichever kind.

use crate::bindings::derivation_world::DerivationPlugin;
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::bindings::sink_world::SinkPlugin;
use crate::kinds::derivation::Derivation;
use crate::kinds::diagnostic::Diagnostic;
use crate::kinds::sink::Sink;
use crate::load::contract::PluginKind;
use crate::load::sidecar::Needs;
use crate::policy::Grant;
use crate::sandbox::{Exports, Instance, Program, Sandbox};
use crate::status::{Origin, Profile};
use accelmon_core::text::clip;
use accelmon_core::toml_file::hide_values;
use anyhow::{anyhow, ensure};
use std::sync::Arc;

const MAX_NEEDS: usize = 32;

#[derive(Clone)]
pub enum Plugin {
    Diagnostic(Arc<Diagnostic>),
    Derivation(Arc<Derivation>),
    Sink(Arc<Sink>),
}

impl Plugin {
    /// Starts the guest and checks what it declares, filling in `profile` as far as that gets.
    pub async fn start(program: Program, kind: PluginKind, profile: &mut Profile) -> anyhow::Result<Self> {
        let plugin = match kind {
            PluginKind::Diagnostic => {
                let (instance, description) = start_guest::<DiagnosticPlugin>(&program, profile).await?;
                let diagnostic = Diagnostic::new(program, &description, &instance.store.data().declared)?;
                profile.details = diagnostic.details(profile.drains);
                profile.is_check = Some(diagnostic.is_scheduled());
                Self::Diagnostic(Arc::new(diagnostic))
            }
            PluginKind::Derivation => {
                let (instance, description) = start_guest::<DerivationPlugin>(&program, profile).await?;
                let derivation = Derivation::new(program, instance, description)?;
                profile.details = derivation.details();
                profile.flow = derivation.flow();
                Self::Derivation(Arc::new(derivation))
            }
            PluginKind::Sink => {
                let (instance, description) = start_guest::<SinkPlugin>(&program, profile).await?;
                let sink = Sink::new(program, instance, description).await?;
                profile.details = sink.details();
                Self::Sink(Arc::new(sink))
            }
        };
        set_grants(plugin.sandbox(), profile)?;
        Ok(plugin)
    }

    pub fn sandbox(&self) -> &Sandbox {
        match self {
            Self::Diagnostic(diagnostic) => diagnostic.sandbox(),
            Self::Derivation(derivation) => derivation.sandbox(),
            Self::Sink(sink) => sink.sandbox(),
        }
    }

    /// Starts the calls that the host makes by itself.
    pub fn schedule(&self) {
        let threads = &self.sandbox().threads;
        match self.clone() {
            Self::Diagnostic(diagnostic) => threads.spawn(diagnostic.keep_checking()),
            Self::Derivation(derivation) => threads.spawn(derivation.keep_deriving()),
            Self::Sink(sink) => threads.spawn(sink.keep_pushing()),
        };
    }

    /// Lets a call in flight finish, and schedules no more.
    pub fn retire(&self) {
        self.sandbox().retire();
        if let Some(derivation) = self.as_derivation() {
            derivation.stop_watching_outputs();
        }
    }

    pub fn as_diagnostic(&self) -> Option<&Arc<Diagnostic>> {
        if let Self::Diagnostic(diagnostic) = self { Some(diagnostic) } else { None }
    }

    pub fn as_derivation(&self) -> Option<&Arc<Derivation>> {
        if let Self::Derivation(derivation) = self { Some(derivation) } else { None }
    }

    pub fn as_sink(&self) -> Option<&Arc<Sink>> {
        if let Self::Sink(sink) = self { Some(sink) } else { None }
    }
}

async fn start_guest<E: Exports>(
    program: &Program,
    profile: &mut Profile,
) -> anyhow::Result<(Instance<E>, E::Description)> {
    let started = program.start::<E>().await;
    let (instance, description) =
        started.map_err(|error| anyhow!("it failed to start: {}", hide_values(&error.message)))?;
    let about = E::about(&description);
    match profile.wasi_version {
        // A plain program says nothing of itself, and what `script` says is not about it.
        Some(version) => profile.summary = Some(format!("A program for WASI {version}")),
        None => {
            profile.version = Some(clip(&about.version, 64));
            profile.summary = Some(clip(&about.summary, 200));
        }
    }
    ensure!(about.grants.len() + about.paths.len() <= MAX_NEEDS, "it declares more than {MAX_NEEDS} needs");
    let clipped = |needs: &[String]| needs.iter().map(|need| clip(need, 1024)).collect();
    profile.needs = Needs { grants: clipped(&about.grants), paths: clipped(&about.paths) };
    Ok((instance, description))
}

/// A built-in has the grants that it needs without asking, although each use of one is checked against the policy.
fn set_grants(sandbox: &Sandbox, profile: &Profile) -> anyhow::Result<()> {
    let mut grants = sandbox.sidecar.grants.clone();
    match profile.origin {
        Origin::BuiltIn => grants.extend(profile.needs.grants.iter().filter_map(|grant| grant.parse::<Grant>().ok())),
        Origin::File(_) => sandbox.sidecar.check_needs(&sandbox.name, &profile.needs)?,
    }
    sandbox.grants.set(grants);
    Ok(())
}
