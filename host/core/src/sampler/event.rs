//! What wakes a sampler's supervisor.

use super::status::SampledDevice;
use crate::FieldId;
use crate::driver::{OpenDevice, Scan};
use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// The supervisor's number for a card. It is never used twice, so an event about a forgotten card matches none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CardId(pub u64);

/// Each task that has yet to read for a refresh holds a clone. The refresh is done once all are dropped.
#[derive(Clone)]
pub struct Refresh {
    pub _pending: mpsc::Sender<Infallible>,
}

pub enum Event {
    Plan {
        device: Arc<SampledDevice>,
        periods: Vec<(FieldId, Duration)>,
    },
    Refresh {
        refresh: Refresh,
        slow: bool,
    },
    /// It holds `None` if the driver panicked.
    Scanned(Option<Scan>),
    Opened {
        card: CardId,
        revision: u64,
        devices: anyhow::Result<Vec<OpenDevice>>,
    },
    /// The card keeps taking more than its share of the period.
    Lagging(CardId),
    /// A read has changed a device's state, which may bring the next scan forward.
    StateChanged,
    /// A read of this card found that the driver has stopped.
    DriverStopped(CardId),
    Stop,
}
