//! Runs one driver: finds its cards, reads them on schedule, and keeps a hung one from delaying the rest.
//!
//! The supervisor thread never touches hardware. It scans and opens cards on throwaway threads, and gives their sources
//! to lanes, the threads that read. No thread is ever joined, since any of them may be stuck in the kernel.

mod event;
mod lane;
mod status;
mod supervisor;
mod task;

pub use event::Refresh;
pub use status::SampledDevice;

use crate::FieldId;
use crate::driver::Driver;
use crate::node::NodeLink;
use event::Event;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use supervisor::Supervisor;

/// The node's end of a sampler. No method blocks. Dropping it stops the sampler.
pub struct Sampler {
    events: mpsc::Sender<Event>,
}

impl Sampler {
    pub fn start(driver: Arc<dyn Driver>, link: Arc<NodeLink>) -> io::Result<Self> {
        let (events, inbox) = mpsc::channel();
        let supervisor = Supervisor::new(driver, link, events.clone());
        std::thread::Builder::new().name("supervisor".into()).spawn(move || supervisor.run(&inbox))?;
        Ok(Self { events })
    }

    /// Replaces what is read from a device, and how often. Fields that are new or faster are read at once.
    pub fn plan(&self, device: Arc<SampledDevice>, periods: Vec<(FieldId, Duration)>) {
        self.events.send(Event::Plan { device, periods }).ok();
    }

    /// Reads every planned field now. Slow sources join in only if `slow` is set.
    pub fn refresh(&self, refresh: Refresh, slow: bool) {
        self.events.send(Event::Refresh { refresh, slow }).ok();
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.events.send(Event::Stop).ok();
    }
}
