//! Benchmarks of the release binary. Each prints our figure beside its target, and the floor or peer from the same run.

mod ascend;
mod measure;
mod plugins;
mod rdc;
mod rdc_server;
mod sampling;
mod scrape;
mod sinks;

use accelmon_harness::AmdTree;
use clap::Parser;
use std::path::PathBuf;
use std::time::Duration;

type Benchmark = fn(&Bench);

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("sampling", sampling::fast_sampling),
    ("service", sampling::default_service),
    ("ascend", ascend::sixteen_chips),
    ("reload", plugins::drop_in),
    ("start", plugins::start_up),
    ("remote-write", sinks::remote_write),
    ("record", sinks::record),
    ("scrape", scrape::beside_node_exporter),
    ("rdc-sampling", rdc::sampling),
    ("rdc-calls", rdc::calls),
    ("rdc-history", rdc::history),
];

#[derive(Parser)]
struct Options {
    /// A folder with the sys/ of 8 AMD GPUs [default: a synthetic one]
    #[arg(long, value_name = "DIR")]
    tree: Option<PathBuf>,
    /// An rdcd to measure beside us; it needs root, and a --tree that it accepts
    #[arg(long, value_name = "PROGRAM", requires = "tree")]
    rdcd: Option<PathBuf>,
    /// A Prometheus node exporter to measure beside us
    #[arg(long, value_name = "PROGRAM")]
    node_exporter: Option<PathBuf>,
    /// How long each CPU measurement runs
    #[arg(long, default_value = "15s")]
    duration: humantime::Duration,
    /// The benchmarks to run [default: all]
    #[arg(value_parser = BENCHMARKS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    names: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Bench {
    pub tree: PathBuf,
    pub rdcd: Option<PathBuf>,
    pub node_exporter: Option<PathBuf>,
    pub duration: Duration,
}

fn main() {
    let options = Options::parse();
    // `cargo test --all-targets` runs this too, on a debug build.
    if !options.bench {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let tree = options.tree.map(|tree| accelmon_harness::repository().join(tree)).unwrap_or_else(|| {
        AmdTree::create(scratch.path(), 8);
        scratch.path().into()
    });
    let rdcd = options.rdcd.map(|program| accelmon_harness::repository().join(program));
    let bench = Bench { tree, rdcd, node_exporter: options.node_exporter, duration: options.duration.into() };
    for (name, run) in BENCHMARKS {
        if options.names.is_empty() || options.names.iter().any(|chosen| chosen == name) {
            println!("{name}");
            run(&bench);
        }
    }
}
