//! A counters worker with its device open, for plugins and for the command line.

use super::DeviceAccess;
use super::worker::ClaimedWorker;
use accelmon_core::DeviceIndex;
use accelmon_protocols::Route;
use accelmon_protocols::compute::{Opening, Result};
use accelmon_protocols::counters::{CountersService, Properties, Sample, SampleRequest, TakeSample};

pub struct Profiler {
    worker: ClaimedWorker<CountersService>,
    pub properties: Properties,
}

impl Profiler {
    pub(crate) async fn open(access: &DeviceAccess, index: DeviceIndex, force: bool) -> Result<Self> {
        let device = access.device(index.0)?;
        let Route { role, options } = access.compute.counters_route(&device)?;
        let opening = Opening::of(&access.node, &device, options);
        let (worker, properties) = ClaimedWorker::start(access, index, force, role, opening).await?;
        Ok(Self { worker, properties })
    }

    pub(crate) fn sample(&self, request: SampleRequest) -> impl Future<Output = Result<Sample>> + use<> {
        let asking = self.worker.call(|reply| TakeSample(request, reply));
        async { asking.await? }
    }
}

impl DeviceAccess {
    /// What a device can count and, if there is a request, a sample. Only a sample needs the device idle.
    pub async fn counters(
        &self,
        device: DeviceIndex,
        force: bool,
        request: Option<SampleRequest>,
    ) -> Result<(Properties, Option<Sample>)> {
        let provider = self.compute.clone();
        let _paused_work = tokio::task::spawn_blocking(move || provider.make_way(&[device])).await;
        let profiler = Profiler::open(self, device, force || request.is_none()).await?;
        let sample = match request {
            Some(request) => Some(profiler.sample(request).await?),
            None => None,
        };
        Ok((profiler.properties, sample))
    }
}
