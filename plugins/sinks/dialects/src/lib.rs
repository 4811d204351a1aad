//! Metrics under other exporters' names, labels and units, so that their dashboards keep working.

mod ownership;
mod rows;
mod table;
mod tables;

use accelmon_exposition::{Label, label, static_labels, text};
use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{Result, Sink, daemon, events, export, incidents, smi};
use rows::Row;
use std::collections::{BTreeMap, BTreeSet};
use table::{Place, Source};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Dialects {
    dialect: tables::Name,
    /// Before every metric's name.
    prefix: String,
    /// Exporters have changed its spelling between versions.
    host_label: Option<String>,
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
    #[serde(skip)]
    statics: Vec<Label>,
    #[serde(skip)]
    rows: Vec<Row>,
    /// Each device's labels, unless it is left out.
    #[serde(skip)]
    devices: Vec<Option<String>>,
}

impl Sink for Dialects {
    fn describe(&mut self) -> Result<Description> {
        let dialect = self.dialect.dialect();
        if let Some(name) = self.host_label.as_deref().or(dialect.host_label) {
            self.labels.entry(name.into()).or_insert_with(daemon::hostname);
        }
        if !self.prefix.is_empty() && !accelmon_exposition::is_name(&self.prefix) {
            return Err("[config] prefix: it may have letters, digits and _, and starts with a letter".into());
        }
        let own = dialect.metrics.iter().flat_map(|metric| metric.labels).map(|(name, _)| *name);
        self.statics = static_labels(&self.labels, &own.chain(["err_code", "err_msg"]).collect::<Vec<_>>())?;
        let fields =
            if self.fields.is_empty() { rows::wanted_fields(dialect, &smi::fields()) } else { self.fields.clone() };
        Ok(Description { fields, ..Description::new(dialect.summary, text::CONTENT_TYPE) })
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let dialect = self.dialect.dialect();
        self.rows = rows::fit(dialect, &layout.fields, &self.prefix);
        let cards: Vec<_> =
            layout.devices.iter().filter(|device| device.parent.is_none()).map(|device| device.index).collect();
        let parents: BTreeSet<_> = layout.devices.iter().filter_map(|device| device.parent).collect();
        let labels = layout.devices.iter().map(|device| {
            let card = layout.device(device.parent).unwrap_or(device);
            let card_number = cards.binary_search(&card.index).ok()?;
            let is_partitioned = parents.contains(&card.index);
            let mut labels = (dialect.labels)(&Place { device, card, card_number, is_partitioned })?;
            labels.retain(|(name, value)| !value.is_empty() && !self.labels.contains_key(name));
            Some(text::labels(&[labels, self.statics.clone()].concat()).trim_start_matches(',').into())
        });
        self.devices = labels.collect();
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let count = layout.devices.len();
        let mut values = vec![f64::NAN; layout.fields.len() * count];
        for ((&device, &field), &value) in batch.devices.iter().zip(&batch.fields).zip(&batch.values) {
            values[field as usize * count + device as usize] = value;
        }
        let owned = ownership::labels(self.dialect.dialect(), layout, &self.labels);
        let shown = self.shown_devices(batch).into_iter();
        let shown: Vec<_> = shown.map(|(device, labels)| (device, [labels, &owned[device]].concat())).collect();
        let mut page = String::with_capacity(batch.values.len() * 256);
        let mut last_name = "";
        let mut column = vec![None; count];
        for row in &self.rows {
            let input = |nth: usize, device: usize| {
                Some(values[(*row.inputs.get(nth)?)? * count + device]).filter(|value| !value.is_nan())
            };
            let mut push = |labels: [&str; 2], value| {
                if row.name != last_name {
                    last_name = &row.name;
                    page.push_str(&row.header);
                }
                page.extend([&row.name, "{", labels[0], labels[1], "} "]);
                text::push_value(&mut page, row.metric.convert(value));
            };
            match row.metric.source {
                Source::Cards => {
                    let cards = layout.devices.iter().filter(|device| device.parent.is_none()).count();
                    push([text::labels(&self.statics).trim_start_matches(','), ""], cards as f64);
                }
                Source::LastXid => {
                    let xids = last_xids();
                    let cards = shown.iter().filter(|(device, _)| {
                        layout.devices[*device].vendor == "nvidia" && layout.devices[*device].parent.is_none()
                    });
                    for &(device, ref labels) in cards {
                        let (code, message) = xids.get(&(device as u32)).cloned().unwrap_or((0, "No Error".into()));
                        push(
                            [labels, &text::labels(&[label("err_code", code.to_string()), label("err_msg", message)])],
                            code.into(),
                        );
                    }
                }
                source => {
                    let statuses = matches!(source, Source::Healthy).then(incidents::health);
                    column.fill(None);
                    // Partitions come after their card.
                    for &(device, _) in &shown {
                        let card = layout.devices[device].parent.map(|parent| parent as usize);
                        let status = statuses.as_ref().map_or(0, |statuses| statuses.of(device as u32));
                        column[device] = evaluate(source, |nth| input(nth, device), status)
                            .filter(|_| (row.metric.applies_to)(&layout.devices[device]));
                        // These exporters report a partitioned card through its partitions, and sums must not count both.
                        if let Some(card) = card.filter(|_| column[device].is_some() && statuses.is_none()) {
                            column[card] = None;
                        }
                    }
                    for (device, labels) in &shown {
                        if let Some(value) = column[*device] {
                            push([labels, &row.labels], value);
                        }
                    }
                }
            }
        }
        Ok(page.into_bytes())
    }
}

impl Dialects {
    /// Two devices can have the same labels, as when a partition is made again. Then the one that has readings is shown.
    fn shown_devices(&self, batch: &Batch) -> Vec<(usize, &str)> {
        let mut readings = vec![0; self.devices.len()];
        for &device in &batch.devices {
            readings[device as usize] += 1;
        }
        let mut by_labels = BTreeMap::<&str, usize>::new();
        for (device, labels) in
            self.devices.iter().enumerate().filter_map(|(device, labels)| Some((device, labels.as_deref()?)))
        {
            let chosen = by_labels.entry(labels).or_insert(device);
            if readings[device] > readings[*chosen] {
                *chosen = device;
            }
        }
        let mut shown: Vec<_> = by_labels.into_iter().map(|(labels, device)| (device, labels)).collect();
        shown.sort_unstable_by_key(|&(device, _)| device);
        shown
    }
}

fn evaluate(source: Source, input: impl Fn(usize) -> Option<f64>, status: u8) -> Option<f64> {
    match source {
        Source::Sum(_) => Some(input(0)? + input(1)?),
        Source::Remainder(_) => Some((input(0)? - input(1)? - input(2).unwrap_or(0.0)).max(0.0)),
        Source::Share(_) => Some(input(0)? / input(1).filter(|&whole| whole > 0.0)?),
        Source::Healthy => match status {
            2 => Some(0.0),
            // These exporters have no value for "could not be checked".
            3 => input(0).filter(|&up| up == 0.0),
            _ => input(0),
        },
        _ => input(0).or_else(|| input(1)),
    }
}

fn last_xids() -> BTreeMap<u32, (u32, String)> {
    let mut last = BTreeMap::new();
    for event in events::since(None, f64::MIN).into_iter().filter(|event| event.kind == "xid") {
        if let (Some(device), Some(code)) = (event.device, event.code) {
            last.insert(device, (code, event.message));
        }
    }
    last
}

export!(sink: Dialects);
