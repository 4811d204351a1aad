//! Performance counters, apart from any provider: a request is checked, split into passes, and summed.

mod checks;
mod messages;

pub use messages::*;

use crate::compute::ErrorKind::Failed;
use crate::compute::{Error, Opening, Result};
use accelmon_worker::{Handler, ReplyTo, Service, Started};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

pub struct CountersService;

impl Service for CountersService {
    type Start = Opening;
    type Hello = Properties;
    type Refusal = Error;
    type Request = TakeSample;
}

#[derive(Serialize, Deserialize)]
pub struct TakeSample(pub SampleRequest, pub ReplyTo<Result<Sample>>);

/// Starts the service in a worker.
pub fn start(mut backend: impl Backend + 'static) -> Started<CountersService> {
    let properties = backend.properties().clone();
    Ok((properties, Handler::serial(move |TakeSample(request, reply)| reply.with(sample(&mut backend, request)))))
}

pub trait Backend {
    fn properties(&self) -> &Properties;

    /// Runs the dispatch once. The request has been checked, its counters fit, and each names its instance.
    fn pass(&mut self, request: &SampleRequest) -> Result<Data>;
}

pub fn sample(backend: &mut dyn Backend, mut request: SampleRequest) -> Result<Sample> {
    let properties = backend.properties().clone();
    checks::check(&properties, &request)?;
    let scope = properties.scope;
    let wanted = match &mut request.kind {
        Kind::Cumulative(wanted) => std::mem::take(wanted),
        kind => {
            if let Kind::Trace { spm: Some(spm), .. } = kind {
                spm.counters = checks::into_passes(&properties, &spm.counters, true)?.concat();
            }
            return Ok(Sample { scope, passes: 1, data: backend.pass(&request)? });
        }
    };
    let passes = checks::into_passes(&properties, &wanted, false)?;
    let mut counts = HashMap::new();
    for pass in &passes {
        request.kind = Kind::Cumulative(pass.clone());
        match backend.pass(&request)? {
            Data::Counts(values) if values.len() == pass.len() => counts.extend(pass.iter().zip(values)),
            _ => return Err(Failed.because("the provider did not give a count for each counter")),
        }
    }
    let total = |id| Ok(checks::instances(&properties, id)?.map(|id| counts[&id]).fold(0, u64::saturating_add));
    let data = Data::Counts(wanted.iter().map(total).collect::<Result<_>>()?);
    Ok(Sample { scope, passes: passes.len() as u32, data })
}
