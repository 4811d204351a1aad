//! The life of a counters worker, whatever its provider: open one device, then take samples.

use crate::Parent;
use accelmon_protocols::compute::{Opening, Result};
use accelmon_protocols::counters::{self, Backend};
use anyhow::Context;

/// `open` runs while this process still has one thread.
pub fn serve(open: impl FnOnce(Opening) -> Result<Box<dyn Backend>>) -> anyhow::Result<()> {
    let mut parent = Parent::connect()?;
    let opened = open(parent.receive()?.context("the daemon named no device")?);
    parent.send(&opened.as_ref().map(|backend| backend.properties()))?;
    let Ok(mut backend) = opened else { return Ok(()) };
    while let Some(request) = parent.receive()? {
        parent.send(&counters::sample(&mut *backend, request))?;
    }
    Ok(())
}
