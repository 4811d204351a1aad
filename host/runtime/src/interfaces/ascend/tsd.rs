//! TSD by hand.

use super::{Answer, Handle};
use crate::bindings::ascend::{HostTsd, ProfilerReport};
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{AscendRequest, Start, TsdCall};

macro_rules! calls {
    ($($function:ident($($argument:ident: $type:ty),*) => $call:expr;)+) => {$(
        async fn $function(&mut self, tsd: Handle $(, $argument: $type)*) -> Answer<()> {
            self.call_about(&tsd, move |_, reply| AscendRequest::Tsd($call, reply)).await
        }
    )+};
}

impl HostTsd for DeviceWorkHost<'_> {
    async fn connect(&mut self, device: u32) -> Answer<Handle> {
        self.open_ascend(device, |opening| Ok(Start::Tsd(opening))).await
    }

    calls! {
        open(rank_size: u32, mode: Option<u32>) => TsdCall::Open { rank_size, mode };
        close() => TsdCall::Close;
        start_queue_scheduler(group: Option<String>) => TsdCall::StartQueueScheduler(group);
        start_flow_gateway(group: Option<String>, policy: u64, interval: u64) =>
            TsdCall::StartFlowGateway { group, policy, interval };
        set_profiling_mode(mode: u32) => TsdCall::SetProfilingMode(mode);
        set_attribute(key: String, value: String) => TsdCall::SetAttribute(key, value);
        listen_to_profiler() => TsdCall::Listen;
    }

    async fn profiler_reports(&mut self, tsd: Handle) -> Answer<Vec<ProfilerReport>> {
        let reports = self.call_about(&tsd, |_, reply| AscendRequest::ProfilerReports(reply)).await?;
        Ok(reports.map(|reports| reports.into_iter().map(Into::into).collect()))
    }

    released_on_drop!();
}
