//! A diagnostic that tries whatever its run's config asks on commands, endpoints and files. Its reason is the answer.

use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, commands, endpoints, export, files};
use serde::Deserialize;
use serde_json::{Value, json};

/// A reason is cut at 8 KiB, which must leave the JSON whole.
const SHOWN_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Reacher {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Attempt {
    /// Exactly one of these four is set.
    run: Option<String>,
    send: Option<String>,
    read: Option<String>,
    list: Option<String>,
    method: Option<String>,
    path: String,
    content_type: String,
    /// A command's input or a request's body, which is repeated `copies` times.
    body: String,
    copies: Option<usize>,
    /// How often to make the attempt before the one that is reported.
    rehearsals: u32,
}

impl Attempt {
    fn make(&self) -> Result<Value, String> {
        let body = self.body.repeat(self.copies.unwrap_or(1)).into_bytes();
        if let Some(name) = &self.run {
            let output = commands::run(name, &body)?;
            return Ok(json!({
                "code": output.exit_code, "text": shown(&output.stdout), "bytes": output.stdout.len(),
                "stderr": shown(&output.stderr), "truncated": output.truncated,
            }));
        }
        if let Some(name) = &self.send {
            let method = self.method.clone().unwrap_or("GET".into());
            let request =
                endpoints::Request { method, path: self.path.clone(), content_type: self.content_type.clone(), body };
            let reply = endpoints::send(name, &request)?;
            return Ok(json!({
                "status": reply.status, "type": reply.content_type, "text": shown(&reply.body), "bytes": reply.body.len(),
            }));
        }
        match (&self.read, &self.list) {
            (Some(path), _) => Ok(json!({ "text": shown(&files::read(path)?) })),
            (_, Some(path)) => Ok(json!({ "entries": files::entries(path)? })),
            _ => Ok(json!({ "commands": commands::names(), "endpoints": endpoints::names() })),
        }
    }
}

fn shown(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]).into()
}

impl Diagnostic for Reacher {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description { scope: Scope::Node, level: 0, ..Description::new("Reaches for whatever it is told to") })
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let attempt: Attempt = serde_json::from_str(&run.config().unwrap_or("{}".into()))?;
        for _ in 0..attempt.rehearsals {
            attempt.make().ok();
        }
        let answer = attempt.make().unwrap_or_else(|error| json!({ "error": error }));
        Ok(Outcome::pass(answer.to_string()))
    }
}

export!(diagnostic: Reacher);
