//! The life of a compute worker, whatever its runtime: open one device, then serve one session.

use crate::Parent;
use accelmon_protocols::compute::{Memory, Opening, Result, Session};
use anyhow::Context;

/// `open` runs while this process still has one thread.
pub fn serve(open: impl FnOnce(Opening) -> Result<Box<dyn Memory>>) -> anyhow::Result<()> {
    let mut parent = Parent::connect()?;
    // If the node runs short, the kernel should end a test before anything else.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    let opened = open(parent.receive()?.context("the daemon named no device")?).and_then(Session::new);
    parent.send(&opened.as_ref().map(Session::capabilities))?;
    let Ok(mut session) = opened else { return Ok(()) };
    while let Some(request) = parent.receive()? {
        parent.send(&session.handle(request))?;
    }
    Ok(())
}
