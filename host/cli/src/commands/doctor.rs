//! `accelmon doctor`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::driver::FindingLevel;
use accelmon_server::api::doctor::DoctorReport;
use std::process::ExitCode;

const PATH: &str = "/api/v1/doctor";

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    options: ClientOptions,
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let report: DoctorReport =
            Client::open(&self.options.common, EngineNeeds::AllReadings).await?.get(PATH).await?;
        let findings = || report.sections.iter().flat_map(|part| part.findings.iter().map(move |found| (part, found)));
        if self.options.json {
            output::json(&report)?;
        } else {
            let rows = findings().flat_map(|(section, finding)| {
                let found = vec![section.name.clone(), finding.level.to_string(), finding.message.clone()];
                let advice =
                    finding.advice.iter().map(|advice| vec![String::new(), String::new(), format!("-> {advice}")]);
                std::iter::once(found).chain(advice)
            });
            output::table(&["PART", "STATE", "FINDING"], rows);
        }
        Ok(u8::from(findings().any(|(_, finding)| finding.level == FindingLevel::Problem)).into())
    }
}

/// Says on stderr what each driver found instead.
pub async fn explain_no_devices(client: &mut Client) -> anyhow::Result<()> {
    let report: DoctorReport = client.get(PATH).await?;
    output::note("No devices were found. `accelmon doctor` says what to do, and --demo gives simulated ones.");
    for section in report.sections.iter().take_while(|section| section.name != "devices") {
        section.findings.iter().for_each(|finding| output::note(&format!("  {}: {}", section.name, finding.message)));
    }
    Ok(())
}
