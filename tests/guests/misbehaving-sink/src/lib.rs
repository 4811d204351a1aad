//! A sink that writes a line for each sample, or misbehaves as its config asks.

use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{Result, Sink, export};
use std::time::Duration;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Misbehaving {
    greeting: String,
    fields: Vec<String>,
    headers: Vec<(String, String)>,
    bytes: usize,
    sleep_ms: u64,
    #[serde(skip)]
    layouts: u32,
}

impl Sink for Misbehaving {
    fn describe(&mut self) -> Result<Description> {
        let fields = self.fields.clone();
        let headers = self.headers.clone();
        Ok(Description { fields, headers, ..Description::new("Misbehaves on request", "text/plain") })
    }

    fn layout_changed(&mut self, _: &Layout) {
        self.layouts += 1;
    }

    fn begin(&mut self) -> Result<Vec<u8>> {
        Ok(b"begin\n".into())
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        if self.sleep_ms > 0 {
            println!("falling asleep");
            std::thread::sleep(Duration::from_millis(self.sleep_ms));
        }
        if self.bytes > 0 {
            return Ok(vec![b'x'; self.bytes]);
        }
        let lines =
            batch.samples(layout).map(|row| format!("{} {} {:?}\n", row.device.index, row.field.name, row.value));
        Ok(format!("{} layouts={}\n{}", self.greeting, self.layouts, lines.collect::<String>()).into())
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        Ok(b"end\n".into())
    }
}

export!(sink: Misbehaving);
