//! Finds and loads the library, lists its chips, and opens each as a device.

use super::api::Dcmi;
use super::chip::Chip;
use super::describe::{Description, describe};
use super::source::{ChipSource, NetworkSource, SourceSnapshot};
use super::status;
use crate::ascend::driver_folders;
use crate::ffi::locate;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Scan, Source};
use accelmon_worker::{Calls, IsolatedDriver, Reopen, SerialCalls, Timeouts};
use anyhow::Context;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));

pub struct DcmiDriver {
    dcmi: Dcmi,
    library: PathBuf,
}

impl IsolatedDriver for DcmiDriver {
    /// The library's path. Without one, it is looked for in the usual places.
    type Settings = Option<OsString>;

    const ROLE: &str = "dcmi";
    const CALLS: Calls = Calls::Serial(SerialCalls {
        fresh_role: "dcmi-apart",
        // The call for the network's health is known to block after a card drops.
        slow_role: Some("dcmi-network"),
        reopen: Reopen::InFreshWorker { eagerly_for: status::RESET_LIMIT },
    });
    const TIMEOUTS: Timeouts = Timeouts { search: RETRY, probe: RETRY, ..Timeouts::DEFAULT };

    fn locate(configured: &Option<OsString>) -> Result<Option<OsString>, Vec<Finding>> {
        let library = configured.clone().or_else(|| locate("libdcmi.so", &driver_folders()).map(OsString::from));
        let advice = "for Ascend NPUs, install their driver, mount it into the container, or set dcmi under [ascend]";
        library.map(Some).ok_or_else(|| vec![Finding::absent("there is no libdcmi.so", advice)])
    }

    fn load(library: Option<OsString>) -> Result<Self, Finding> {
        let library = PathBuf::from(library.unwrap_or_default());
        Ok(Self { dcmi: Dcmi::start(&library).map_err(status::finding)?, library })
    }

    fn explain_failure(_: &Option<OsString>, failure: String) -> Finding {
        status::finding(failure)
    }
}

impl Driver for DcmiDriver {
    fn scan(&self) -> Scan {
        let mut scan = Scan::default();
        for listed in self.dcmi.list() {
            match listed {
                Ok(chip) => scan.cards.push(chip.card()),
                Err(finding) => scan.findings.push(finding),
            }
        }
        if !scan.cards.is_empty() {
            let summary = format!("NPUs that {} lists: {}", self.library.display(), scan.cards.len());
            scan.findings.insert(0, Finding::ok(summary));
        } else if scan.findings.is_empty() {
            let advice = "a container must be given its /dev/davinci devices";
            scan.findings.push(Finding::absent("DCMI lists no NPUs", advice));
        }
        scan
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let npu = self.dcmi.npu(Chip::of_card(card).context("DCMI never listed it")?);
        let Description { info, family, fields } = describe(npu)?;
        let mut sources: Vec<Box<dyn Source>> = vec![Box::new(ChipSource::new(npu, family, fields, None))];
        if family.has_links() {
            sources.push(Box::new(NetworkSource(npu)));
        }
        Ok(vec![OpenDevice { info, sources }])
    }

    fn restore(&self, snapshot: &[u8]) -> anyhow::Result<Box<dyn Source>> {
        Ok(match accelmon_worker::decode(snapshot)? {
            SourceSnapshot::Chip { chip, family, fields, reported_codes } => {
                Box::new(ChipSource::new(self.dcmi.npu(chip), family, fields, reported_codes))
            }
            SourceSnapshot::Network(chip) => Box::new(NetworkSource(self.dcmi.npu(chip))),
        })
    }
}
