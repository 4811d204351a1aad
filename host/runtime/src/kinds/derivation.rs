//! Runs a derivation at its period, and stores what it returns.

use super::Instance;
use super::cycles::Flow;
use super::resident::{Job, Resident};
use crate::bindings::derivation::{Column, Description, Frame};
use crate::bindings::derivation_world::DerivationPlugin;
use crate::bindings::types::{Field, FieldKind};
use crate::plugin::Plugin;
use crate::sandbox::{self, Fault, Sandbox};
use accelmon_core::clock::WallClock;
use accelmon_core::driver::Readings;
use accelmon_core::node::Watch;
use accelmon_core::store::Device;
use accelmon_core::text::clip;
use accelmon_core::watch::{Retention, WatchSpec};
use accelmon_core::{Absence, FieldId, FieldInfo, Kind, Moment, Node};
use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const MAX_FIELDS: usize = 256;
const MAX_LABELS: usize = 8;
/// Sampling ticks at the same moments, so a derivation waits a little for that tick's readings.
const MAX_LAG: Duration = Duration::from_millis(50);

pub struct Derivation {
    resident: Resident<DerivationPlugin>,
    inputs: Vec<String>,
    outputs: Vec<FieldInfo>,
    ids: OnceLock<Vec<FieldId>>,
    /// Sets the period and history of the outputs.
    own_watch: Mutex<Option<Watch>>,
}

impl Derivation {
    pub fn new(name: &str, instance: Instance<DerivationPlugin>, description: Description) -> anyhow::Result<Self> {
        let Description { inputs, outputs, .. } = description;
        ensure!(
            inputs.len().max(outputs.len()) <= MAX_FIELDS,
            "it may declare {MAX_FIELDS} inputs and as many outputs"
        );
        ensure!(!outputs.is_empty(), "it declares no output");
        inputs.iter().try_for_each(|input| check_name("input", input))?;
        let outputs = outputs.into_iter().map(|field| describe(name, field)).collect::<anyhow::Result<_>>()?;
        let (ids, own_watch) = Default::default();
        Ok(Self { resident: Resident::new(instance), inputs, outputs, ids, own_watch })
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let outputs: Vec<_> = self.outputs.iter().map(|field| field.name.as_str()).collect();
        vec![("inputs".into(), self.inputs.join(", ")), ("outputs".into(), outputs.join(", "))]
    }

    pub fn flow(&self) -> Flow {
        Flow { inputs: self.inputs.clone(), outputs: self.outputs.iter().map(|field| field.name.clone()).collect() }
    }

    /// Puts its fields in place of its predecessor's. If that fails, nothing has changed.
    pub fn publish(&self, sandbox: &Sandbox) -> anyhow::Result<()> {
        let node = &sandbox.shared.node;
        let mut outputs = self.outputs.clone();
        let table = node.fields();
        for input in &self.inputs {
            let field = table.find(input).and_then(|id| table.get(id));
            let field =
                field.with_context(|| format!("its input {input:?} is not a field; `accelmon fields` lists them"))?;
            ensure!(field.kind != Kind::Text, "its input {input} is text, and a derivation takes numbers");
        }
        for field in &mut outputs {
            field.rdc_id = Some(sandbox.shared.saved.derived_id(&field.name));
        }
        let fields = node.define_fields(&sandbox.name, outputs)?;
        *self.own_watch.lock() = Some(watch_outputs(sandbox, self.ids.get_or_init(|| fields)));
        Ok(())
    }

    pub fn end_watch(&self) {
        self.own_watch.lock().take();
    }

    pub async fn keep_deriving(&self, plugin: &Plugin) {
        let mut retired = plugin.retirement();
        let shared = &plugin.program.sandbox.shared;
        let outputs = self.ids.get().map_or(&[][..], Vec::as_slice);
        let mut watches_changed = shared.derived_watches.subscribe();
        let mut period = Duration::MAX;
        let mut due = Moment::DAWN;
        let mut _input_watch = None;
        let mut settings = shared.node.settings();
        while let Some(wanted) = shared.node.watched_period(outputs).filter(|_| !*retired.borrow()) {
            if !Arc::ptr_eq(&settings, &shared.node.settings()) {
                settings = shared.node.settings();
                self.own_watch.lock().iter_mut().for_each(|own| *own = watch_outputs(&plugin.program.sandbox, outputs));
                continue;
            }
            if wanted != period {
                // It reads only the latest values, but they must be sampled at least as often as it runs.
                let fields = self.input_ids(&shared.node).into_iter().flatten().collect();
                let spec = WatchSpec { devices: None, fields, period: wanted, retention: Retention::LATEST };
                _input_watch = Some(shared.node.watch(spec));
                due = if wanted < period { Moment::DAWN } else { due };
                period = wanted;
            }
            if Moment::now() >= due {
                self.derive_now(plugin).await.ok();
                let lag = (period / 4).min(MAX_LAG);
                due = (Moment::now() - lag).next_tick(period) + lag;
            }
            tokio::select! {
                () = tokio::time::sleep(due.since(Moment::now())) => {}
                _ = watches_changed.changed() => {}
                _ = retired.changed() => {}
            }
        }
    }

    /// Looked up each time, since another plugin's field may leave and return.
    fn input_ids(&self, node: &Node) -> Vec<Option<FieldId>> {
        let table = node.fields();
        self.inputs.iter().map(|name| table.find(name)).collect()
    }

    /// If it fails, nothing is stored and its fields go stale.
    pub async fn derive_now(&self, plugin: &Plugin) -> Result<(), Fault> {
        let node = &plugin.program.sandbox.shared.node;
        let devices = node.devices();
        let now = Moment::now();
        let (frame, absences) = gather(&devices, &self.input_ids(node), now);
        let columns = self.resident.call(plugin, &Derive { frame, outputs: self.outputs.len() }).await?;
        let mut readings = Readings::default();
        for (row, (device, absence)) in devices.iter().zip(absences).enumerate() {
            readings.clear();
            for (&field, column) in self.ids.get().into_iter().flatten().zip(&columns) {
                readings.number(field, Some(column[row]).filter(|value| !value.is_nan()).ok_or(absence));
            }
            device.lock().record(now, &readings);
        }
        Ok(())
    }
}

/// The inputs, and for each device the reason to give for an output that has no value.
fn gather(devices: &[Arc<Device>], inputs: &[Option<FieldId>], now: Moment) -> (Frame, Vec<Absence>) {
    let clock = WallClock::now();
    let blank = Column { times: vec![f64::NAN; devices.len()], values: vec![f64::NAN; devices.len()] };
    let mut columns = vec![blank; inputs.len()];
    let mut absences = vec![Absence::Unsupported; devices.len()];
    for (row, device) in devices.iter().enumerate() {
        let data = device.lock();
        for (column, input) in columns.iter_mut().zip(inputs) {
            match input.map_or(Err(Absence::Stale), |field| data.latest(field, now)) {
                Ok(sample) => {
                    column.times[row] = clock.unix_seconds(sample.at);
                    column.values[row] = sample.value.number().unwrap_or(f64::NAN);
                }
                Err(Absence::Unsupported) => {}
                Err(why) => absences[row] = why,
            }
        }
    }
    let devices = devices.iter().map(|device| device.index.0).collect();
    (Frame { time: clock.unix_seconds(now), devices, inputs: columns }, absences)
}

struct Derive {
    frame: Frame,
    outputs: usize,
}

impl Job<DerivationPlugin> for Derive {
    type Output = Vec<Vec<f64>>;

    async fn run(&self, instance: &mut Instance<DerivationPlugin>) -> Result<Self::Output, Fault> {
        let rows = self.frame.devices.len();
        if rows == 0 {
            return Ok(Vec::new());
        }
        let sandbox = instance.store.data().sandbox.clone();
        let call = instance.exports.accelmon_plugin_derivation().call_derive(&mut instance.store, &self.frame);
        let outcome = sandbox.meter(Duration::ZERO, call).await;
        let columns = sandbox::settle_result(&mut instance.store, outcome)?;
        if columns.len() != self.outputs || columns.iter().any(|column| column.len() != rows) {
            let outputs = self.outputs;
            return Err(Fault::reported(&format!(
                "it must return {outputs} outputs with a value for each of {rows} devices"
            )));
        }
        Ok(columns)
    }
}

fn describe(plugin: &str, field: Field) -> anyhow::Result<FieldInfo> {
    let Field { name, family, mut labels, unit, kind, help } = field;
    check_name("field", &name)?;
    check_name("family", &family)?;
    if !unit.is_empty() {
        check_name("unit", &unit)?;
    }
    ensure!(labels.len() <= MAX_LABELS, "field {name} has more than {MAX_LABELS} labels");
    labels.sort();
    for (position, (label, value)) in labels.iter().enumerate() {
        check_name("label", label)?;
        let taken =
            matches!(label.as_str(), "device" | "uuid") || labels[..position].iter().any(|other| other.0 == *label);
        ensure!(!taken, "field {name} cannot have the label {label}, which is taken");
        ensure!((1..=128).contains(&value.len()), "field {name}: a label's value has from 1 to 128 bytes");
    }
    let kind = match kind {
        FieldKind::Gauge => Kind::Gauge,
        FieldKind::Counter => Kind::Counter,
        FieldKind::Text => bail!("field {name} is text, and a derivation returns numbers"),
    };
    let help = if help.is_empty() { format!("Derived by {plugin}.") } else { clip(&help, 300) };
    Ok(FieldInfo { name, family, labels, unit, kind, help, rdc_id: None, plugin: Some(plugin.into()) })
}

fn check_name(what: &str, name: &str) -> anyhow::Result<()> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure!(
        plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "the {what} name {:?} must be a lower-case letter, then up to 63 of those, digits or _",
        clip(name, 80)
    );
    Ok(())
}

fn watch_outputs(sandbox: &Sandbox, outputs: &[FieldId]) -> Watch {
    let node = &sandbox.shared.node;
    let settings = sandbox.shared.node.settings();
    let period = sandbox.sidecar.every.unwrap_or(settings.period);
    let retention = Retention::for_age(settings.history);
    node.watch_as_configured(WatchSpec { devices: None, fields: outputs.into(), period, retention })
}
