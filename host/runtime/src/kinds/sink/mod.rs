//! Sinks: what they declare. They are scraped, they push, or they write a recording.

mod batches;
mod encode;
mod news;
mod preview;
mod push;
mod push_state;
mod recording;
mod scrape;

pub use preview::Preview;
pub use push_state::PushStates;
pub use recording::Recording;
pub use scrape::{Scrape, SinkError};

use super::resident::Resident;
use crate::bindings::sink::Description;
use crate::bindings::sink_world::SinkPlugin;
use crate::call_error::CallError;
use crate::interfaces::delivery::is_plain_path;
use crate::sandbox::{Instance, Program, Sandbox};
use crate::settings::PluginSource;
use accelmon_delivery::output::{header_map, header_value};
use anyhow::{Context, anyhow, ensure};
use batches::Selection;
use encode::{Encode, Encoded, FileFrame, Rows};
use http::header::{CONTENT_TYPE, HeaderMap};
use parking_lot::Mutex;
use push::Push;
use scrape::ScrapeQueue;

pub struct Sink {
    resident: Resident<SinkPlugin>,
    scrapes: ScrapeQueue,
    headers: HeaderMap,
    final_statuses: Vec<u16>,
    main_path: String,
    push_only: bool,
    node_samples: bool,
    /// `None` for all fields.
    wanted: Option<Vec<String>>,
    /// The devices and fields that the instance was last told of.
    selection: Mutex<Selection>,
    push: Option<Push>,
}

impl Sink {
    pub async fn new(
        program: Program,
        mut instance: Instance<SinkPlugin>,
        description: Description,
    ) -> anyhow::Result<Self> {
        let sandbox = &program.sandbox;
        let declared = std::mem::take(&mut instance.store.data_mut().delivery);
        let mut headers =
            header_map(description.headers.iter().map(|(name, value)| (name, value))).context("in what it declares")?;
        headers.insert(CONTENT_TYPE, header_value(&description.content_type).context("in what it declares")?);
        ensure!(
            declared.main_path.is_empty() || is_plain_path(&declared.main_path),
            "its main path is not a plain one"
        );
        ensure!(description.final_statuses.len() <= 500, "it declares more final statuses than there are");
        ensure!(description.fields.len() <= 4096, "it asks for more than 4096 fields");
        let table = sandbox.services().node.fields();
        // A name that ends in a question mark is optional.
        for required in description.fields.iter().filter(|name| !name.ends_with('?')) {
            table.select(required)?;
        }
        let is_single_file = matches!(sandbox.environment.settings.source, PluginSource::File(_));
        let has_output = sandbox.sidecar.output.is_some();
        ensure!(has_output || is_single_file || !declared.push_only, "it needs an [output] in {}.toml", sandbox.name);
        let frame = if has_output {
            FileFrame::of(&mut instance).await.map_err(|error| anyhow!(error.message))?
        } else {
            FileFrame::default()
        };
        let wanted = if declared.no_samples {
            Some(Vec::new())
        } else {
            Some(description.fields).filter(|fields| !fields.is_empty())
        };
        Ok(Self {
            push: Push::new(sandbox, frame)?,
            resident: Resident::new(program, instance),
            scrapes: ScrapeQueue::default(),
            headers,
            final_statuses: description.final_statuses,
            main_path: declared.main_path,
            push_only: declared.push_only,
            node_samples: declared.node_samples,
            wanted,
            selection: Mutex::default(),
        })
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.resident.program.sandbox
    }

    pub fn details(&self) -> Vec<(String, String)> {
        let content_type = String::from_utf8_lossy(self.headers[CONTENT_TYPE].as_bytes()).into();
        let fields = self.wanted.as_ref().map_or("all".into(), |wanted| wanted.join(", "));
        let output = self.push.as_ref().map(|push| ("output".into(), push.destination.shown()));
        [("content type".into(), content_type), ("fields".into(), fields)].into_iter().chain(output).collect()
    }

    pub fn can_write_files(&self) -> bool {
        !self.push_only
    }

    async fn encode(&self, rows: Rows<'_>) -> Result<Encoded, CallError> {
        self.resident
            .call(&Encode {
                wanted: self.wanted.as_deref(),
                with_node: self.node_samples,
                selection: &self.selection,
                rows,
            })
            .await
    }
}
