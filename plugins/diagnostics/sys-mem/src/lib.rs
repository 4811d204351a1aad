//! Large host allocations are written and read correctly by the CPU and by the device.

use accelmon_sdk::compute::{self, Comparison, Pattern, PatternKind, Place, Session, Span};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};

/// By level. The device's share of the node's cap may be less.
const BYTES: [u64; 3] = [128 << 20, 4 << 30, 64 << 30];
const PIECE_BYTES: u64 = 256 << 20;
const STEPS: usize = 5;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct SysMem {}

impl Diagnostic for SysMem {
    fn describe(&mut self) -> Result<Description> {
        Ok(compute::describe(1, 300.0, "Host memory is read and written correctly from both sides"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(compute::test(run, |session| exchange(session, run)))
    }
}

fn exchange(session: &Session, run: &Run) -> compute::Result<Outcome> {
    let limits = session.describe();
    let piece = PIECE_BYTES.min(limits.host_memory.min(limits.device_memory) / 4);
    let room = limits.host_memory - if limits.integrated { piece } else { 0 };
    run.progress(0.0, "pinning host memory");
    let pieces = compute::allocate_pieces(session, Place::Host, room.min(run.by_level(BYTES)), piece)?;
    // The device's end of every exchange.
    let window = Span::allocate(session, Place::Device, pieces[0].1.length)?;
    let addresses = Pattern::new(PatternKind::Address, 0);
    let random = Pattern::random();

    type Step<'a> = &'a dyn Fn(u64, Span, Span) -> compute::Result<Comparison>;
    let steps: [(&str, Step); STEPS] = [
        ("writing with the CPU", &|origin, host, _| {
            session.write_pattern(host, addresses.at(origin)).map(|_| Comparison::none())
        }),
        ("the CPU reading its own writes", &|origin, host, _| session.check_pattern(host, addresses.at(origin), true)),
        ("the device reading the CPU's writes", &|origin, host, device| {
            session.copy(host, device.buffer, 0)?;
            session.check_pattern(device, addresses.inverse().at(origin), false)
        }),
        ("writing with the device", &|origin, host, device| {
            session.write_pattern(device, random.at(origin))?;
            session.copy(device, host.buffer, 0).map(|_| Comparison::none())
        }),
        ("the CPU reading the device's writes", &|origin, host, _| {
            session.check_pattern(host, random.at(origin), false)
        }),
    ];
    let bytes = pieces.iter().map(|(_, host)| host.length).sum();
    for (position, (what, step)) in steps.into_iter().enumerate() {
        let mut all = Comparison::none();
        for &(origin, host) in &pieces {
            run.progress((position as f64 + origin as f64 / bytes as f64) / STEPS as f64, what);
            all.add(step(origin, host, Span { length: host.length, ..window })?);
        }
        if let Some(damage) = all.damage() {
            let action = "drain the node; if vram passes, suspect the host's memory or the link";
            return Ok(compute::hardware_fault(format!("{what} found {damage}"), action));
        }
    }
    // Unpinning takes a while, and left to the worker's end it would hold up the next test.
    for (_, host) in &pieces {
        session.release(host.buffer)?;
    }
    let reason = format!("{} of host memory verify from both sides", compute::size_text(bytes));
    Ok(Outcome::pass(reason).measured("tested", bytes as f64, "bytes"))
}

export!(diagnostic: SysMem);
