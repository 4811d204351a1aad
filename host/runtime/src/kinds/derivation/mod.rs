//! Runs a derivation at each of its ticks, and stores what it returns.

mod call;
mod fields;

use super::resident::Resident;
use crate::bindings::derivation::Description;
use crate::bindings::derivation_world::DerivationPlugin;
use crate::call_error::CallError;
use crate::flow::Flow;
use crate::interfaces::node_fields::{MAX_FIELDS, NodeFieldsHost};
use crate::sandbox::{Instance, Program, Sandbox};
use crate::settings::PluginSource;
use accelmon_core::clock::{Stage, TickMember};
use accelmon_core::driver::Readings;
use accelmon_core::field::FieldScope;
use accelmon_core::node::Watch;
use accelmon_core::store::Device;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{Absence, FieldId, FieldInfo, Kind, Moment, Node};
use anyhow::{Context, ensure};
use call::{Derive, gather};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub struct Derivation {
    resident: Resident<DerivationPlugin>,
    inputs: Vec<String>,
    /// The devices' come first, and then the node's.
    outputs: Vec<FieldInfo>,
    /// Set once its fields have been published.
    output_ids: OnceLock<Vec<FieldId>>,
    /// Sets the period and history of the outputs, where nobody asks for more.
    output_watch: Mutex<Option<(WatchSpec, Watch)>>,
    ticks: TickMember,
}

impl Derivation {
    pub fn new(
        program: Program,
        mut instance: Instance<DerivationPlugin>,
        description: Description,
    ) -> anyhow::Result<Self> {
        let Description { inputs, outputs, .. } = description;
        let NodeFieldsHost { declared, has_overflowed, .. } =
            std::mem::take(&mut instance.store.data_mut().node_fields);
        let output_count = outputs.len() + declared.len();
        ensure!(
            inputs.len().max(output_count) <= MAX_FIELDS && !has_overflowed,
            "it may declare {MAX_FIELDS} inputs and as many outputs"
        );
        ensure!(output_count > 0, "it declares no output");
        inputs.iter().try_for_each(|input| fields::check_name("input", input))?;
        let of_devices = outputs.into_iter().map(|field| (field, FieldScope::Device));
        let of_node = declared.into_iter().map(|field| (field, FieldScope::Node));
        let outputs =
            of_devices.chain(of_node).map(|(field, scope)| fields::check_output(&program.sandbox.name, field, scope));
        Ok(Self {
            inputs,
            outputs: outputs.collect::<anyhow::Result<_>>()?,
            output_ids: OnceLock::new(),
            output_watch: Mutex::default(),
            ticks: program.sandbox.environment.clock().register(Stage::Derivations { depth: 0 }),
            resident: Resident::new(program, instance),
        })
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.resident.program.sandbox
    }

    fn node(&self) -> &Arc<Node> {
        &self.sandbox().services().node
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let Flow { inputs, outputs } = self.flow();
        vec![("inputs".into(), inputs.join(", ")), ("outputs".into(), outputs.join(", "))]
    }

    pub fn flow(&self) -> Flow {
        Flow { inputs: self.inputs.clone(), outputs: self.outputs.iter().map(|field| field.name.clone()).collect() }
    }

    /// At each tick it then runs after the derivations of a lesser depth.
    pub fn set_depth(&self, depth: usize) {
        self.ticks.set_stage(Stage::Derivations { depth });
    }

    /// Puts its fields in place of its predecessor's. If that fails, nothing has changed.
    pub fn publish_fields(&self) -> anyhow::Result<()> {
        let table = self.node().fields();
        for input in &self.inputs {
            let field = table.find(input).and_then(|id| table.get(id));
            let field =
                field.with_context(|| format!("its input {input:?} is not a field; `accelmon fields` lists them"))?;
            ensure!(field.kind != Kind::Text, "its input {input} is text, and a derivation takes numbers");
        }
        let mut outputs = self.outputs.clone();
        for field in &mut outputs {
            field.rdc_id = Some(self.sandbox().services().saved.derived_id(&field.name));
        }
        let ids = self.node().define_fields(&self.sandbox().name, outputs)?;
        self.output_ids.get_or_init(|| ids);
        self.watch_outputs();
        Ok(())
    }

    pub fn withdraw_fields(&self) {
        // An empty list of fields cannot clash with anything.
        self.node().define_fields(&self.sandbox().name, Vec::new()).ok();
    }

    pub fn stop_watching_outputs(&self) {
        *self.output_watch.lock() = None;
    }

    /// Starts the watch, or renews it if the node's settings have changed.
    fn watch_outputs(&self) {
        let settings = self.node().settings();
        let spec = WatchSpec {
            devices: None,
            fields: self.output_ids().into(),
            period: self.sandbox().sidecar.every.unwrap_or(settings.period),
            retention: Retention::for_age(settings.history),
        };
        let mut output_watch = self.output_watch.lock();
        let is_current =
            |(held, _): &(WatchSpec, Watch)| held.period == spec.period && held.retention == spec.retention;
        if !output_watch.as_ref().is_some_and(is_current) && !self.sandbox().is_retired() {
            *output_watch = Some((spec.clone(), self.node().watch_as_configured(spec)));
        }
    }

    /// Runs at the shortest period at which any of its fields is watched, until it is retired.
    pub async fn keep_deriving(self: Arc<Self>) {
        // Whoever tests a single file decides when each step is taken.
        if matches!(self.sandbox().environment.settings.source, PluginSource::File(_)) {
            self.ticks.finished_until(Moment::NEVER);
            return;
        }
        let mut period = Duration::MAX;
        let mut _input_watch = None;
        while !self.sandbox().is_retired() {
            self.watch_outputs();
            let Some(wanted) = self.wanted_period() else { break };
            if wanted != period {
                // It reads only the latest values, but they must be sampled at least as often as it runs.
                let fields = self.input_ids().into_iter().flatten().collect();
                let spec = WatchSpec { devices: None, fields, period: wanted, retention: Retention::LATEST };
                _input_watch = Some(self.node().watch(spec));
            }
            // Whoever has asked for a shorter period gets a first value at once.
            if wanted < period {
                self.derive_now().await.ok();
            }
            period = wanted;
            tokio::select! {
                () = self.ticks.next_tick(period) => drop(self.derive_now().await),
                () = self.wait_for_other_period(period) => {}
                () = self.sandbox().wait_for_retirement() => {}
            }
        }
        self.ticks.finished_until(Moment::NEVER);
    }

    fn wanted_period(&self) -> Option<Duration> {
        self.node().watched_period(self.output_ids())
    }

    async fn wait_for_other_period(&self, period: Duration) {
        let mut watch_changes = self.sandbox().environment.derived_watches.subscribe();
        while self.wanted_period() == Some(period) {
            watch_changes.changed().await.ok();
        }
    }

    /// If it fails, nothing is stored and its fields go stale.
    pub async fn derive_now(&self) -> Result<(), CallError> {
        let devices = self.node().devices();
        let now = self.node().clock().now();
        let (frame, absences) = gather(self.node(), &devices, &self.input_ids(), now);
        let device_outputs = self.outputs.partition_point(|field| !field.is_of_node());
        let node_outputs = self.outputs.len() - device_outputs;
        let derived = self.resident.call(&Derive { frame, device_outputs, node_outputs }).await?;
        let mut readings = Readings::default();
        let mut record = |holder: &Device, fields: &[FieldId], value_of: &dyn Fn(usize) -> f64, absence| {
            readings.clear();
            for (output, &field) in fields.iter().enumerate() {
                let value = value_of(output);
                readings.number(field, if value.is_nan() { Err(absence) } else { Ok(value) });
            }
            holder.lock().record(now, &readings);
        };
        let (device_fields, node_fields) = self.output_ids().split_at_checked(device_outputs).unwrap_or_default();
        let of_any_device = absences.iter().copied().find(|&why| why != Absence::Unsupported);
        // A device's share of a total is not unsupported merely because another device is missing from that total.
        let lacks_total = of_any_device.is_some() && derived.of_node.iter().any(|value| value.is_nan());
        for (row, (device, &absence)) in devices.iter().zip(&absences).enumerate() {
            let absence = if lacks_total && absence == Absence::Unsupported { Absence::Error } else { absence };
            record(device, device_fields, &|output| derived.columns[output][row], absence);
        }
        let absence = of_any_device.unwrap_or(Absence::Unsupported);
        record(self.node().own(), node_fields, &|output| derived.of_node[output], absence);
        Ok(())
    }

    /// They are looked up each time, since another plugin's field may leave and return.
    fn input_ids(&self) -> Vec<Option<FieldId>> {
        let table = self.node().fields();
        self.inputs.iter().map(|name| table.find(name)).collect()
    }

    fn output_ids(&self) -> &[FieldId] {
        self.output_ids.get().map_or(&[], Vec::as_slice)
    }
}
