//! A derivation that returns a constant, after doing whatever wrong its config asks for.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, Result, export, log, state};
use std::hint::black_box;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Misbehaving {
    field: Option<String>,
    input: Option<String>,
    value: f64,
    act: String,
    /// What `act` is aimed at.
    target: String,
    #[serde(skip)]
    hoard: Vec<Vec<u8>>,
}

impl Derivation for Misbehaving {
    fn describe(&mut self) -> Result<Description> {
        assert!(self.act != "trap-at-start", "cannot even start");
        let output = Field::gauge(self.field.as_deref().unwrap_or("constant"), "", "A constant.");
        Ok(Description::new("Misbehaves on request", &[self.input.as_deref().unwrap_or("power")], vec![output]))
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        match self.act.as_str() {
            "loop" => loop {
                black_box(());
            },
            "sleep" => std::thread::sleep(std::time::Duration::from_secs(1_000_000)),
            "memory" => loop {
                self.hoard.push(black_box(vec![1; 1 << 20]));
            },
            "creep" if row.device() == 0 => self.hoard.push(black_box(vec![1; self.target.parse()?])),
            "stack" => _ = recurse(0),
            "trap" => panic!("planted \x1b[31mpanic"),
            "handles" => hoard_handles(),
            "logs" => (0..500).for_each(|line| {
                println!("printed {line}");
                log::write(log::Level::Warn, &"logged ".repeat(1000));
            }),
            "file" => _ = std::fs::read(&self.target)?,
            "socket" => _ = std::net::TcpStream::connect(&self.target)?,
            "environment" => _ = std::env::vars().next().ok_or("the environment is empty")?,
            "state" => (0..).try_for_each(|key: u64| state::set(&key.to_string(), &"x".repeat(100_000)))?,
            "shape" => return Ok(vec![None, None]),
            "infinity" => return Ok(vec![Some(f64::INFINITY)]),
            _ => {}
        }
        Ok(vec![row.value(0).map(|_| self.value)])
    }
}

#[allow(unconditional_recursion)]
fn recurse(depth: u64) -> u64 {
    black_box(recurse(black_box(depth + 1))) + 1
}

fn hoard_handles() {
    #[cfg(target_family = "wasm")]
    loop {
        std::mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(1));
    }
}

export!(derivation: Misbehaving);
