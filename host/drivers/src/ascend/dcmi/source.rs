//! A chip's two sources: its readings with its fault codes, and its network link.

use super::api::Npu;
use super::chip::{Chip, Family};
use super::faults::{self, ChipFault};
use super::fields;
use super::status::DownReason;
use accelmon_core::catalog::NETWORK_UP;
use accelmon_core::driver::{Outage, Readings, Source};
use accelmon_core::{Absence, FieldId};
use accelmon_worker::encode;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const NETWORK_PERIOD: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum SourceSnapshot {
    Chip { chip: Chip, family: Family, fields: Vec<FieldId>, reported_codes: Option<Vec<u32>> },
    Network(Chip),
}

pub struct ChipSource {
    npu: Npu,
    family: Family,
    fields: Vec<FieldId>,
    /// The standing error codes that have had their line, so that a new worker does not report them again. It is `None`
    /// until the codes have been read.
    reported_codes: Option<Vec<u32>>,
    down: Option<DownReason>,
}

impl ChipSource {
    pub fn new(npu: Npu, family: Family, fields: Vec<FieldId>, reported_codes: Option<Vec<u32>>) -> Self {
        Self { npu, family, fields, reported_codes, down: None }
    }
}

impl Source for ChipSource {
    fn fields(&self) -> Vec<FieldId> {
        self.fields.clone()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let outcome = fields::read(self.npu, self.family, wanted, readings);
        self.down = outcome.as_ref().err().copied();
        let standing = outcome.unwrap_or_default();
        readings.lines = fault_lines(&faults::take(self.npu), standing.as_deref(), &mut self.reported_codes);
        match self.down {
            None => Ok(()),
            Some(DownReason::Gone) => Err(Absence::Lost),
            Some(_) => Err(Absence::Error),
        }
    }

    fn outage(&self) -> Option<Outage> {
        self.down.map(DownReason::outage)
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        Some(encode(&SourceSnapshot::Chip {
            chip: self.npu.chip,
            family: self.family,
            fields: self.fields.clone(),
            reported_codes: self.reported_codes.clone(),
        }))
    }
}

/// Gives a line for each event since the last read, and for each standing fault that has had none.
fn fault_lines(events: &[ChipFault], standing: Option<&[ChipFault]>, reported: &mut Option<Vec<u32>>) -> Vec<String> {
    let event_line = |fault: &ChipFault| line(fault, if fault.is_cleared { "cleared" } else { "raised" });
    let mut lines: Vec<_> = events.iter().map(event_line).collect();
    if let Some(reported) = reported {
        for event in events {
            reported.retain(|&code| code != event.code);
            if !event.is_cleared {
                reported.push(event.code);
            }
        }
    }
    if let Some(standing) = standing {
        // A fault may have been raised before we listened, or where events are refused.
        let change = if reported.is_some() { "raised" } else { "present" };
        let has_line = |code| {
            reported.iter().flatten().any(|&known| known == code) || events.iter().any(|event| event.code == code)
        };
        lines.extend(standing.iter().filter(|fault| !has_line(fault.code)).map(|fault| line(fault, change)));
        *reported = Some(standing.iter().map(|fault| fault.code).collect());
    }
    lines
}

fn line(fault: &ChipFault, change: &str) -> String {
    let text = fault.text.as_deref().unwrap_or("no description").replace(char::is_control, " ");
    format!("dcmi: fault {:#010X} {change}, severity {}: {text}", fault.code, fault.severity)
}

pub struct NetworkSource(pub Npu);

impl Source for NetworkSource {
    fn fields(&self) -> Vec<FieldId> {
        vec![NETWORK_UP]
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(NETWORK_PERIOD)
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        readings.number(NETWORK_UP, fields::network_up(self.0));
        Ok(())
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        Some(encode(&SourceSnapshot::Network(self.0.chip)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(code: u32, is_cleared: bool) -> ChipFault {
        ChipFault { code, severity: 1, is_cleared, text: Some("some\ntext".into()) }
    }

    #[test]
    fn each_change_of_a_code_is_one_line() {
        let mut known = None;
        let mut read = |faults: Vec<ChipFault>, standing: &[u32]| {
            let standing: Vec<_> = standing.iter().map(|&code| fault(code, false)).collect();
            fault_lines(&faults, Some(&standing), &mut known)
        };
        assert_eq!(read(vec![], &[0x80818c00]), ["dcmi: fault 0x80818C00 present, severity 1: some text"]);
        assert!(read(vec![], &[0x80818c00]).is_empty());
        let cleared = read(vec![fault(0x80818c00, true)], &[]);
        assert_eq!(cleared, ["dcmi: fault 0x80818C00 cleared, severity 1: some text"]);
        let with_event = read(vec![fault(0xab, false)], &[0xab]);
        assert_eq!(with_event, ["dcmi: fault 0x000000AB raised, severity 1: some text"]);
        let without_event = read(vec![], &[0xab, 0xcd]);
        assert_eq!(without_event, ["dcmi: fault 0x000000CD raised, severity 1: some text"]);
    }
}
