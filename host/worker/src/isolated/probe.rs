//! Finds out whether a fresh process can reach a card that the running worker cannot.
//!
//! A library may never take back a device that it has seen fail. Restarting the worker on the off chance would leave
//! gaps in the healthy devices' data, so a second, short-lived worker looks first.

use super::protocol::DriverRequest;
use super::threaded_worker::{Ended, ThreadedWorker};
use crate::service::Message;
use accelmon_core::Moment;
use std::collections::BTreeSet;
use std::time::Duration;

/// Whether `fresh`, a worker that has just been spawned, opens any card whose key is not in `up`.
pub fn reaches_more<Settings: Message>(
    fresh: &ThreadedWorker<Settings>,
    settings: &Settings,
    up: &BTreeSet<String>,
    scan_timeout: Duration,
    open_timeout: Duration,
) -> Result<bool, Ended> {
    let deadline = Moment::now() + scan_timeout;
    if fresh.load(settings, deadline)?.is_err() {
        return Ok(false);
    }
    let Ok(scan) = fresh.wait_until(fresh.send(DriverRequest::Scan)?, deadline)? else { return Ok(false) };
    for card in scan.cards.into_iter().filter(|card| !up.contains(&card.key)) {
        let call = fresh.send(|reply| DriverRequest::Open(card, reply))?;
        if let Ok(Ok(_devices)) = fresh.wait_until(call, Moment::now() + open_timeout)? {
            return Ok(true);
        }
    }
    Ok(false)
}
