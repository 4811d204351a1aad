//! The worker's side of a feed: runs the sampler and writes what it reports to the channel.

use super::{Order, Update};
use crate::channel::Sender;
use crate::parent::{Parent, next_request};
use accelmon_core::Moment;
use accelmon_core::driver::{Card, Driver, OpenDevice, Readings, Scan};
use accelmon_core::feed::{Control, Handle, Notice, Report};
use accelmon_core::sampler::Sampler;
use anyhow::Context;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::sync::Arc;

/// Samples a driver until the daemon is done. The driver should load its library in `scan`, which has a deadline.
pub fn serve<Settings: DeserializeOwned, D: Driver>(driver: impl FnOnce(Settings) -> D) -> anyhow::Result<()> {
    let mut parent = Parent::connect()?;
    let settings = parent.receive()?.context("the daemon sent no settings")?;
    let Parent { sender, mut receiver } = parent;
    let uplink = Arc::new(Uplink(Mutex::new(sender)));
    let sampler = Sampler::start(Arc::new(Timed { driver: driver(settings), uplink: uplink.clone() }), uplink.clone());
    while let Some(order) = next_request(&mut receiver)? {
        match order {
            Order::Command(command) => sampler.command(command),
            Order::Ping => uplink.send(&Update::Pong),
        }
    }
    Ok(())
}

/// Errors are dropped: they mean that the daemon is gone, and the main thread ends the process for that.
struct Uplink(Mutex<Sender>);

impl Uplink {
    fn send(&self, update: &Update) {
        self.0.lock().send(update, Moment::NEVER).ok();
    }
}

impl Report for Uplink {
    fn notice(&self, notice: Notice) {
        self.send(&Update::Notice(notice));
    }

    fn readings(&self, device: Handle, at: Moment, readings: &Readings) {
        self.0.lock().queue(&Update::Readings(device, at, Cow::Borrowed(readings))).ok();
    }

    fn tick_done(&self) {
        self.send(&Update::TickDone);
    }
}

/// Lets the daemon time each scan.
struct Timed<D> {
    driver: D,
    uplink: Arc<Uplink>,
}

impl<D: Driver> Driver for Timed<D> {
    fn scan(&self) -> Scan {
        self.uplink.send(&Update::Scanning);
        self.driver.scan()
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        self.driver.open(card)
    }
}
