//! Reads the hardware again for a guest that asks, but no faster than the hardware should be asked.

use accelmon_core::{Moment, Node};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

/// The least time between the starts of two readings, however many guests ask. Some reads are messages to firmware.
const MIN_GAP: Duration = Duration::from_millis(250);
/// The slowest read, `pcie_bw`, counts for a second.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct FreshReadings {
    last: Arc<Mutex<Option<LastReading>>>,
}

#[derive(Clone, Copy)]
struct LastReading {
    began: Moment,
    was_complete: bool,
}

impl FreshReadings {
    /// Waits for a reading that begins after this call. Returns whether every device answered in time.
    pub async fn take(&self, node: &Arc<Node>) -> bool {
        let clock = node.clock();
        let asked = clock.now();
        let mut last = self.last.clone().lock_owned().await;
        match *last {
            Some(reading) if reading.began > asked => return reading.was_complete,
            Some(reading) => clock.sleep_until(reading.began + MIN_GAP).await,
            None => {}
        }
        let node = node.clone();
        // The lock goes to the thread, so that a caller that gives up does not let the next reading begin early.
        let reading = move || {
            let began = node.clock().now();
            let was_complete = node.refresh(true, TIMEOUT);
            *last = Some(LastReading { began, was_complete });
            was_complete
        };
        tokio::task::spawn_blocking(reading).await.unwrap_or(false)
    }
}
