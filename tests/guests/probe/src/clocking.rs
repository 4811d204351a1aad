//! Steps through clock modes.

use accelmon_sdk::Result;
use accelmon_sdk::clocks::{Mode, set_mode};

/// Gives the ratios after each step of `script`.
pub fn follow(device: u32, script: &str) -> Result<String> {
    let step = |name| {
        let mode = match name {
            "default" => Mode::Default,
            "profiling" => Mode::Profiling,
            "minimum-memory" => Mode::MinimumMemory,
            "minimum-engine" => Mode::MinimumEngine,
            "peak" => Mode::Peak,
            "panic" => panic!("planted panic"),
            "wait" => {
                std::thread::sleep(std::time::Duration::from_secs(100));
                Mode::Query
            }
            _ => Mode::Query,
        };
        let ratios = set_mode(device, mode)?;
        Ok(format!("{:.2}/{:.2}", ratios.engine.unwrap_or(f64::NAN), ratios.memory.unwrap_or(f64::NAN)))
    };
    Ok(script.split(' ').map(step).collect::<Result<Vec<_>>>()?.join(" "))
}
