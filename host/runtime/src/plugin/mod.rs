//! One loaded version of a plugin: started, checked, and ready to be swapped in.

mod record;

pub use record::RETRY;

use crate::bindings::derivation_world::DerivationPlugin;
use crate::bindings::diagnostic_world::DiagnosticPlugin;
use crate::bindings::sink_world::SinkPlugin;
use crate::kinds::cycles::Flow;
use crate::kinds::derivation::Derivation;
use crate::kinds::diagnostic::Diagnostic;
use crate::kinds::sink::Sink;
use crate::kinds::{Exports, Instance, Program};
use crate::load::built_ins::BuiltIn;
use crate::load::contract::Contract;
use crate::{BUILT_IN, Needs, PluginKind, PluginStatus};
use accelmon_core::text::clip;
use accelmon_core::toml_file::hide_values;
use anyhow::anyhow;
use record::Record;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::sync::watch;

const MAX_NEEDS: usize = 32;

pub struct Plugin {
    pub program: Program,
    pub role: Role,
    pub record: Record,
    pub profile: Profile,
    retired: watch::Sender<bool>,
}

pub enum Role {
    Diagnostic(Diagnostic),
    Derivation(Derivation),
    Sink(Box<Sink>),
}

/// As much as is known of a plugin, which may be one that failed to load.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub source: String,
    pub contract: Option<Contract>,
    version: Option<String>,
    summary: Option<String>,
    needs: Needs,
    details: Vec<(String, String)>,
    pub flow: Flow,
    /// Whether it is a health check, once that is known.
    pub is_check: Option<bool>,
}

impl Plugin {
    /// Starts the guest and checks what it declares, filling in `profile` as far as that gets.
    ///
    /// A built-in has the grants that it needs without asking, but each use of one is held against the policy.
    pub async fn start(
        program: Program,
        kind: PluginKind,
        built_in: bool,
        profile: &mut Profile,
    ) -> anyhow::Result<Self> {
        let sandbox = &program.sandbox;
        let role = match kind {
            PluginKind::Diagnostic => {
                let (instance, description) = introduce::<DiagnosticPlugin>(&program, profile).await?;
                Role::Diagnostic(Diagnostic::new(&description, instance.store.data())?)
            }
            PluginKind::Derivation => {
                let (instance, description) = introduce::<DerivationPlugin>(&program, profile).await?;
                Role::Derivation(Derivation::new(&sandbox.name, instance, description)?)
            }
            PluginKind::Sink => {
                let (instance, description) = introduce::<SinkPlugin>(&program, profile).await?;
                Role::Sink(Box::new(Sink::new(instance, description).await?))
            }
        };
        profile.details = match &role {
            Role::Diagnostic(diagnostic) => diagnostic.details(),
            Role::Derivation(derivation) => derivation.details(),
            Role::Sink(sink) => sink.details(),
        };
        profile.is_check = Some(matches!(&role, Role::Diagnostic(diagnostic) if diagnostic.is_scheduled()));
        if let Role::Derivation(derivation) = &role {
            profile.flow = derivation.flow();
        }
        if !built_in {
            sandbox.sidecar.check_needs(&sandbox.name, &profile.needs)?;
        }
        let declared = profile.needs.grants.iter().filter(|_| built_in).filter_map(|grant| grant.parse().ok());
        sandbox.grants.get_or_init(|| declared.chain(sandbox.sidecar.grants.iter().copied()).collect());
        Ok(Self { program, role, record: Record::new(), profile: profile.clone(), retired: watch::Sender::new(false) })
    }

    /// Where its guest code runs.
    pub fn threads(&self) -> &Handle {
        self.program.sandbox.shared.threads.of(self.profile.source == BUILT_IN)
    }

    /// Starts the calls that the host makes by itself.
    pub fn schedule(self: Arc<Self>) {
        self.threads().clone().spawn(async move {
            match &self.role {
                Role::Diagnostic(diagnostic) => diagnostic.keep_checking(&self).await,
                Role::Derivation(derivation) => derivation.keep_deriving(&self).await,
                Role::Sink(sink) => sink.keep_pushing(&self).await,
            }
        });
    }

    /// Lets a call in flight finish, and schedules no more.
    pub fn retire(&self) {
        self.retired.send_replace(true);
        self.derivation().inspect(|derivation| derivation.end_watch());
    }

    /// Turns true when the plugin is retired.
    pub fn retirement(&self) -> watch::Receiver<bool> {
        self.retired.subscribe()
    }

    pub fn derivation(&self) -> Option<&Derivation> {
        if let Role::Derivation(derivation) = &self.role { Some(derivation) } else { None }
    }

    pub fn describe(&self, status: &mut PluginStatus) {
        self.profile.describe(status);
        self.record.describe(status);
        status.fallback = self.program.sandbox.is_fallback;
        status.delivery = self.sink().and_then(Sink::delivery);
        status.cpu_seconds = self.program.sandbox.cpu_time().as_secs_f64();
        status.dropped_log_lines = self.program.sandbox.log.dropped();
    }
}

impl Profile {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// A built-in that has not started.
    pub fn of_preset(source: &str, built_in: &BuiltIn) -> Self {
        let contract = Some(Contract { kind: built_in.kind, api_version: crate::API_VERSION.into() });
        Self { contract, summary: Some(built_in.preset.summary.clone()), ..Self::new(source) }
    }

    pub fn describe(&self, status: &mut PluginStatus) {
        let Self { source, contract, version, summary, needs, details, .. } = self.clone();
        (status.kind, status.api_version) = contract.map(|contract| (contract.kind, contract.api_version)).unzip();
        status.source = source;
        status.version = version;
        status.summary = summary;
        status.needs = needs;
        status.details = details;
    }
}

async fn introduce<E: Exports>(
    program: &Program,
    profile: &mut Profile,
) -> anyhow::Result<(Instance<E>, E::Description)> {
    let started = program.start::<E>().await;
    let (instance, description) =
        started.map_err(|fault| anyhow!("it failed to start: {}", hide_values(&fault.message)))?;
    let about = E::about(&description);
    profile.version = Some(clip(&about.version, 64));
    profile.summary = Some(clip(&about.summary, 200));
    anyhow::ensure!(about.grants.len() + about.paths.len() <= MAX_NEEDS, "it declares more than {MAX_NEEDS} needs");
    let clipped = |needs: &[String]| needs.iter().map(|need| clip(need, 1024)).collect();
    profile.needs = Needs { grants: clipped(&about.grants), paths: clipped(&about.paths) };
    Ok((instance, description))
}
