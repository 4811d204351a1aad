//! `accelmon plugin logs`.

use crate::client::{Client, ClientOptions};
use crate::output;
use accelmon_runtime::LogLine;
use accelmon_server::api::plugins::LogQuery;
use std::process::ExitCode;
use std::time::Duration;

const FOLLOW_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Logs {
    /// As `accelmon plugin list` shows it
    name: String,
    /// Go on printing new lines
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    options: ClientOptions,
}

impl Logs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = Client::daemon(&self.options.common).await?;
        let mut query = LogQuery { name: self.name.trim().into(), after: 0 };
        loop {
            let path = format!("/api/v1/plugins/logs?{}", serde_urlencoded::to_string(&query)?);
            for line in client.get::<Vec<LogLine>>(&path).await? {
                query.after = line.id;
                if self.options.json {
                    output::json_line(&line)?;
                } else {
                    output::lines(&format!("{} {:<5} {}", output::time(line.time), line.level, line.text));
                }
            }
            if !self.follow {
                break;
            }
            tokio::time::sleep(FOLLOW_PERIOD).await;
        }
        if query.after == 0 {
            output::note(&format!("{} has logged nothing since the daemon started.", query.name));
        }
        Ok(ExitCode::SUCCESS)
    }
}
