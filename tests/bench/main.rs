//! Benchmarks of the release binary, through every interface and on nodes of each size.

mod commands;
mod fleet;
mod http;
mod measure;
mod node;
mod plugins;
mod rdc;
mod rdc_server;
mod report;
mod sampling;
mod service;
mod sinks;
mod soak;

use accelmon_harness::repository;
use clap::Parser;
use node::Node;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::PathBuf;
use std::time::Duration;

type Benchmark = fn(&Bench);

const SOAK: &str = "soak";
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("sampling", sampling::fast_sampling),
    ("service", service::with_defaults),
    ("ascend", service::sixteen_npus),
    ("start", service::start_up),
    ("reload", plugins::drop_in),
    ("derivations", plugins::derivations),
    ("sinks", sinks::pushes),
    ("record", sinks::record),
    ("scrape", http::scrapes),
    ("api", http::api),
    ("fleet", fleet::traffic),
    ("commands", commands::against_a_daemon),
    ("rdc-sampling", rdc::sampling),
    ("rdc-calls", rdc::calls),
    ("rdc-history", rdc::history),
    (SOAK, soak::reloads_under_load),
];

#[derive(Parser)]
struct Options {
    /// The sizes of node
    #[arg(long, value_delimiter = ',', default_value = "1,8,64,512")]
    devices: Vec<usize>,
    /// A folder with the sys/ of some AMD GPUs, in place of the synthetic one of that size; may be repeated
    #[arg(long, value_name = "DIR")]
    tree: Vec<PathBuf>,
    /// An rdcd to measure beside us on each --tree; it needs root
    #[arg(long, value_name = "PROGRAM", requires = "tree")]
    rdcd: Option<PathBuf>,
    /// An rdci to run against that rdcd
    #[arg(long, value_name = "PROGRAM", requires = "rdcd")]
    rdci: Option<PathBuf>,
    /// A Prometheus node exporter to measure beside us
    #[arg(long, value_name = "PROGRAM")]
    node_exporter: Option<PathBuf>,
    /// How long each CPU measurement runs
    #[arg(long, default_value = "6s")]
    duration: humantime::Duration,
    /// The benchmarks to run [default: all but the soak]
    #[arg(value_parser = BENCHMARKS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    names: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Bench {
    pub nodes: Vec<Node>,
    pub rdci: Option<PathBuf>,
    pub node_exporter: Option<PathBuf>,
    pub duration: Duration,
}

fn main() {
    let options = Options::parse();
    // `cargo test --all-targets` runs this too, on a debug build.
    if !options.bench {
        return;
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let rdcd = options.rdcd.map(|program| repository().join(program));
    let mut nodes: Vec<_> =
        options.tree.iter().map(|tree| Node::given(repository().join(tree), rdcd.clone())).collect();
    for devices in options.devices {
        if nodes.iter().all(|node| node.devices != devices) {
            nodes.push(Node::synthetic(scratch.path(), devices));
        }
    }
    nodes.sort_by_key(|node| node.devices);
    let rdci = options.rdci.map(|program| repository().join(program));
    let bench = Bench { nodes, rdci, node_exporter: options.node_exporter, duration: options.duration.into() };
    for &(name, run) in BENCHMARKS {
        if options.names.is_empty() && name != SOAK || options.names.iter().any(|chosen| chosen == name) {
            report::heading(name);
            run(&bench);
        }
    }
    report::growth();
}
