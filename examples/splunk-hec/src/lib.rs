//! Metrics for Splunk's HTTP Event Collector: a JSON object for each sample. The host adds the token.

use accelmon_sdk::sink::{Batch, Description, Layout, Sample, Value};
use accelmon_sdk::{Result, Sink, daemon, delivery, export};
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SplunkHec {
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
}

impl Sink for SplunkHec {
    fn describe(&mut self) -> Result<Description> {
        delivery::push_only();
        delivery::node_samples();
        let description = Description::new("Metrics for Splunk's HTTP Event Collector", "application/json");
        // The collector also answers 400 when its index or channel is set up wrongly, so that must not drop a batch.
        Ok(Description { final_statuses: vec![413], fields: self.fields.clone(), ..description })
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let host = daemon::hostname();
        let mut body = Vec::new();
        for sample in batch.samples(layout) {
            let Value::Number(value) = sample.value else { continue };
            let mut fields = self.dimensions(&sample);
            fields["metric_name"] = format!("accel.{}", sample.field.family).into();
            fields["_value"] = value.into();
            let time = (sample.time * 1000.0).round() / 1000.0;
            let event =
                json!({ "time": time, "event": "metric", "source": "accelmon", "host": host, "fields": fields });
            serde_json::to_writer(&mut body, &event)?;
            body.push(b'\n');
        }
        Ok(body)
    }
}

impl SplunkHec {
    fn dimensions(&self, sample: &Sample) -> serde_json::Value {
        let mut dimensions = self.labels.clone();
        dimensions.extend(sample.field.labels.iter().cloned());
        if !sample.device.is_node() {
            dimensions.insert("device".into(), sample.device.index.to_string());
            dimensions.insert("uuid".into(), sample.device.id.clone());
            dimensions.insert("model".into(), sample.device.model.clone());
        }
        json!(dimensions)
    }
}

export!(sink: SplunkHec);
