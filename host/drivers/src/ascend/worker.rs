//! The life of a worker behind the `ascend` interface: open the runtime or TSD, then serve requests.

use super::runtime::Session;
use super::tsd::Tsd;
use accelmon_protocols::ascend::{Reply, Request, Result, Start};
use accelmon_worker::Parent;
use anyhow::Context;

type Handler = Box<dyn FnMut(Request) -> Result<Reply>>;

pub fn run_worker() -> anyhow::Result<()> {
    let mut parent = Parent::connect()?;
    let (reply, mut handle) = match start(parent.receive()?.context("the daemon named no device")?) {
        Ok(started) => started,
        Err(fault) => return parent.send(&Result::<Reply>::Err(fault)),
    };
    parent.send(&Result::<Reply>::Ok(reply))?;
    while let Some(request) = parent.receive()? {
        parent.send(&handle(request))?;
    }
    Ok(())
}

fn start(start: Start) -> Result<(Reply, Handler)> {
    Ok(match start {
        Start::Runtime { opening, host_memory } => {
            let mut session = Session::open(&opening, host_memory)?;
            (Reply::Api(session.api_name().into()), Box::new(move |request| session.handle(request)))
        }
        Start::Tsd(opening) => {
            let mut tsd = Tsd::load(&opening)?;
            (Reply::Api("tsd".into()), Box::new(move |request| tsd.handle(request)))
        }
    })
}
