//! Finds the library, keeps the list of its chips, and opens each as a device.

use super::chip::Chip;
use super::describe::{Description, Failure};
use super::source::{ChipSource, NetworkSource};
use super::{NETWORK_ROLES, Question, READING_ROLES, status};
use crate::ascend::driver_folders;
use crate::vendor::{Switchboard, locate};
use accelmon_core::Moment;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, FindingLevel, OpenDevice, Scan, Source};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use std::collections::{HashMap, hash_map::Entry};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Starting the library asks every card who it is.
const START_DEADLINE: Duration = Duration::from_secs(60);
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));

pub struct DcmiDriver {
    configured: Option<PathBuf>,
    /// For readings, and for the network's health.
    switchboards: OnceLock<[Arc<Switchboard>; 2]>,
    listing: Mutex<Listing>,
    /// For each chip that has been tried before.
    reopening: Mutex<HashMap<String, Reopening>>,
}

struct Reopening {
    /// Until then every scan may try, so that a chip is not taken for lost just after its reset has ended.
    eager_until: Moment,
    due: Moment,
    backoff: Backoff,
}

impl Reopening {
    fn starting(now: Moment) -> Self {
        Self { eager_until: now + status::RESET_LIMIT, due: now, backoff: RETRY }
    }

    fn take_turn(&mut self, now: Moment) -> bool {
        let is_due = now >= self.due;
        if is_due && now >= self.eager_until {
            self.due = now + self.backoff.next_delay();
        }
        is_due
    }
}

/// The library fills its table of cards once, so only a fresh worker can tell of a change.
struct Listing {
    chips: Vec<Chip>,
    findings: Vec<Finding>,
    is_doubted: bool,
    due: Moment,
    backoff: Backoff,
}

impl DcmiDriver {
    pub fn new(configured: Option<PathBuf>) -> Self {
        let listing =
            Listing { chips: Vec::new(), findings: Vec::new(), is_doubted: true, due: Moment::DAWN, backoff: RETRY };
        Self { configured, switchboards: OnceLock::new(), listing: Mutex::new(listing), reopening: Mutex::default() }
    }

    fn list(&self, listing: &mut Listing) -> Vec<Finding> {
        let Some(library) = self.configured.clone().or_else(|| locate("libdcmi.so", &driver_folders())) else {
            let advice =
                "for Ascend NPUs, install their driver, mount it into the container, or set dcmi under [ascend]";
            return vec![Finding::absent("there is no libdcmi.so", advice)];
        };
        let connect = || [READING_ROLES, NETWORK_ROLES].map(|roles| Switchboard::new(roles, &library, START_DEADLINE));
        let switchboards = self.switchboards.get_or_init(connect);
        let listed: Vec<Result<Chip, Finding>> = match switchboards[0].ask_apart(&Question::List) {
            Ok(listed) => listed,
            Err(error) => return vec![status::finding(format!("{error:#}"))],
        };
        let chips: Vec<_> = listed.iter().flatten().copied().collect();
        let mut findings: Vec<_> = listed.into_iter().filter_map(Result::err).collect();
        if !chips.is_empty() {
            findings.insert(0, Finding::ok(format!("NPUs that {} lists: {}", library.display(), chips.len())));
        } else if findings.is_empty() {
            findings.push(Finding::absent("DCMI lists no NPUs", "a container must be given its /dev/davinci devices"));
        }
        if chips != listing.chips {
            switchboards.iter().for_each(|switchboard| switchboard.hang_up());
            listing.chips = chips;
        }
        findings
    }

    /// A chip that was lost is looked for by a fresh worker, since the running one may never take it back.
    fn describe(&self, chip: Chip, switchboards: &[Arc<Switchboard>; 2]) -> anyhow::Result<Description> {
        let question = Question::Describe(chip);
        let now = Moment::now();
        let is_first = match self.reopening.lock().entry(chip.key()) {
            Entry::Vacant(entry) => {
                entry.insert(Reopening::starting(now));
                true
            }
            Entry::Occupied(entry) => {
                ensure!(entry.into_mut().take_turn(now), "it was tried a moment ago");
                false
            }
        };
        let described: Result<Description, Failure> = if is_first {
            switchboards[0].insist(&chip.key(), &question).ok().context("the driver has stopped")?
        } else {
            switchboards[0].ask_apart(&question)?
        };
        let description = described?;
        if !is_first {
            switchboards.iter().for_each(|switchboard| switchboard.hang_up());
            self.reopening.lock().insert(chip.key(), Reopening::starting(now));
        }
        Ok(description)
    }
}

impl Driver for DcmiDriver {
    fn scan(&self) -> Scan {
        let mut listing = self.listing.lock();
        if listing.is_doubted && Moment::now() >= listing.due {
            listing.findings = self.list(&mut listing);
            listing.is_doubted = listing.findings.iter().any(|finding| finding.level != FindingLevel::Ok);
            listing.due = Moment::now() + listing.backoff.next_delay();
        } else if !listing.is_doubted {
            listing.backoff.reset();
        }
        let card = |chip: &Chip| Card { key: chip.key(), revision: chip.logic as u64, outline: chip.outline() };
        Scan { cards: listing.chips.iter().map(card).collect(), findings: listing.findings.clone() }
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let listed = self.listing.lock().chips.iter().copied().find(|chip| chip.key() == card.key);
        let (chip, switchboards) = listed.zip(self.switchboards.get()).context("DCMI no longer lists it")?;
        let Description { info, family, fields } =
            self.describe(chip, switchboards).inspect_err(|_| self.listing.lock().is_doubted = true)?;
        let [switchboard, network] = switchboards.clone();
        let mut sources: Vec<Box<dyn Source>> = vec![Box::new(ChipSource::new(switchboard, chip, family, fields))];
        if family.has_links() {
            sources.push(Box::new(NetworkSource { switchboard: network, chip }));
        }
        Ok(vec![OpenDevice { info, sources }])
    }

    fn close(&self) {
        self.switchboards.get().into_iter().flatten().for_each(|switchboard| switchboard.close());
    }
}
