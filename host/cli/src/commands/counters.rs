//! `accelmon counters`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::DeviceIndex;
use accelmon_protocols::counters::{
    CounterId, Data, Dispatch, Kind, Options, PipePoint, Properties, STATISTICS, Sample, SampleRequest,
};
use accelmon_server::api::counters::{CountersQuery, CountersReply};
use anyhow::Context;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Counters {
    /// Show what a device can count
    List {
        device: u32,
        #[command(flatten)]
        options: ClientOptions,
    },
    /// Run a small shader on an idle device, and count or time it
    Sample {
        device: u32,
        /// BLOCK:EVENT for the sum of all instances, or BLOCK:INSTANCE:EVENT [default: time the shader]
        #[arg(value_parser = parse_counter)]
        counters: Vec<CounterId>,
        /// Take pipeline statistics instead
        #[arg(long, conflicts_with = "counters")]
        query: bool,
        /// Groups of 64 invocations
        #[arg(long, default_value_t = 4096)]
        groups: u32,
        /// Run even if the device is busy
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        options: ClientOptions,
    },
}

impl Counters {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List { device, options } => {
                let counters_query = CountersQuery { device: DeviceIndex(device), force: false, request: None };
                ask(&counters_query, &[], &options).await
            }
            Self::Sample { device, counters, query, groups, force, options } => {
                let kind = if query {
                    Kind::Query
                } else if counters.is_empty() {
                    Kind::Timing { before: PipePoint::Bottom, after: PipePoint::Bottom }
                } else {
                    Kind::Cumulative(counters.clone())
                };
                let dispatch = Dispatch { spirv: None, groups: [groups, 1, 1], buffer_bytes: 0 };
                let request = SampleRequest { kind, options: Options::default(), dispatch };
                let counters_query = CountersQuery { device: DeviceIndex(device), force, request: Some(request) };
                ask(&counters_query, &counters, &options).await
            }
        }
    }
}

async fn ask(
    counters_query: &CountersQuery,
    counters: &[CounterId],
    options: &ClientOptions,
) -> anyhow::Result<ExitCode> {
    let mut client = Client::open(&options.common, EngineNeeds::AllReadings).await?;
    let answer: CountersReply = client.post("/api/v1/counters", counters_query).await?;
    if options.json {
        output::json(&answer)?;
        return Ok(ExitCode::SUCCESS);
    }
    output::lines(&format!("provider: {}\nscope: {}", answer.properties.provider, answer.properties.scope));
    match answer.sample {
        Some(sample) => show(sample, counters),
        None => list(&answer.properties),
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_counter(text: &str) -> anyhow::Result<CounterId> {
    let (place, event) = text.trim().rsplit_once(':').context("it is BLOCK:EVENT or BLOCK:INSTANCE:EVENT")?;
    let (block, instance) = place.split_once(':').map_or((place, None), |(block, instance)| (block, Some(instance)));
    Ok(CounterId {
        block: block.to_lowercase(),
        instance: instance.map(str::parse).transpose()?,
        event: event.parse()?,
    })
}

fn list(properties: &Properties) {
    let Properties { no_timing, no_query, no_counters, no_spm, no_thread_trace, blocks, .. } = properties;
    let features = [
        ("timing", no_timing),
        ("query", no_query),
        ("counters", no_counters),
        ("streaming counters", no_spm),
        ("thread traces", no_thread_trace),
    ];
    for (name, why_unsupported) in features {
        match why_unsupported {
            Some(why) => output::lines(&format!("{name}: unsupported: {why}")),
            None => output::lines(&format!("{name}: yes")),
        }
    }
    let rows = blocks.iter().map(|block| {
        let numbers = [block.instances, block.max_event, block.counters, block.spm_counters];
        [block.block.clone()].into_iter().chain(numbers.map(|number| number.to_string())).collect()
    });
    if !blocks.is_empty() {
        output::table(&["BLOCK", "INSTANCES", "LAST EVENT", "COUNTERS", "STREAMING"], rows);
    }
}

fn show(Sample { passes, data, .. }: Sample, counters: &[CounterId]) {
    match data {
        Data::Counts(counts) => {
            output::lines(&format!("passes: {passes}"));
            let rows = counters.iter().zip(counts).map(|(id, count)| {
                let instance = id.instance.map_or("all".into(), |instance| instance.to_string());
                vec![id.block.clone(), instance, id.event.to_string(), count.to_string()]
            });
            output::table(&["BLOCK", "INSTANCE", "EVENT", "COUNT"], rows);
        }
        Data::Timestamps { begin, end, tick_seconds } => {
            output::lines(&format!("time: {:.3} ms", (end - begin) as f64 * tick_seconds * 1e3));
        }
        Data::Statistics(counts) => {
            let rows = STATISTICS.iter().zip(counts).map(|(name, count)| vec![name.to_string(), count.to_string()]);
            output::table(&["STATISTIC", "COUNT"], rows);
        }
        Data::Trace(bytes) => output::lines(&format!("trace: {} bytes", bytes.len())),
    }
}
