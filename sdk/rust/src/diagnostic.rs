//! Checks that give a verdict.

use crate::bindings::diagnostic::exports::accelmon::plugin::diagnostic::Guest;
pub use crate::bindings::diagnostic::exports::accelmon::plugin::diagnostic::{
    Description, Measurement, Outcome, Scope, Verdict,
};
use crate::bindings::{Glue, start, with_plugin};
use crate::{About, Result};

/// A simulated device does not warm up, so a load on it runs this many times shorter.
const SIMULATED_SPEED_UP: f64 = 40.0;

pub trait Diagnostic {
    /// Runs first in every instance. An error keeps the plugin from loading.
    fn describe(&mut self) -> Result<Description>;

    /// An error counts as the verdict `error`.
    fn run(&mut self, run: &Run) -> Result<Outcome>;
}

/// What one run is asked to check.
#[derive(Clone, Debug)]
pub struct Run {
    pub devices: Vec<u32>,
    pub level: u8,
}

impl Run {
    /// A level 1 run on one device, for tests.
    pub fn on(device: u32) -> Self {
        Self { devices: vec![device], level: 1 }
    }

    /// The one device of a run with device scope.
    pub fn device(&self) -> u32 {
        self.devices[0]
    }

    /// The choice for this run's level, of those for levels 1, 2 and 3.
    pub fn by_level<T: Copy>(&self, choices: [T; 3]) -> T {
        choices[usize::from(self.level.clamp(1, 3)) - 1]
    }

    /// How many seconds to keep up a load at this level. On a simulated device it is a fortieth of that.
    pub fn duration(&self, level_1: f64, level_2: f64, level_3: f64) -> f64 {
        let is_simulated = crate::smi::describe_device(self.device()).is_some_and(|device| device.simulated);
        let seconds = self.by_level([level_1, level_2, level_3]);
        if is_simulated { seconds / SIMULATED_SPEED_UP } else { seconds }
    }

    /// Text that came with the request for this run.
    pub fn config(&self) -> Option<String> {
        crate::host::config::for_this_run()
    }

    /// `fraction` runs from 0 to 1.
    pub fn progress(&self, fraction: f64, message: &str) {
        crate::host::progress::report(fraction, message);
    }
}

impl Description {
    /// A quick level 1 check of each device.
    pub fn new(summary: &str) -> Self {
        Self { about: About::new(summary), scope: Scope::Device, level: 1, expected_seconds: 0.0 }
    }
}

impl Outcome {
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: reason.into(), action: None, measurements: Vec::new() }
    }

    pub fn pass(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Pass, reason)
    }

    pub fn warn(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Warn, reason)
    }

    pub fn fail(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Fail, reason)
    }

    pub fn skip(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Skip, reason)
    }

    pub fn action(self, action: impl Into<String>) -> Self {
        Self { action: Some(action.into()), ..self }
    }

    pub fn measured(mut self, name: &str, value: f64, unit: &str) -> Self {
        self.measurements.push(Measurement { name: name.into(), value, unit: unit.into() });
        self
    }
}

#[doc(hidden)]
pub struct Exported<G>(G);

impl<G: Glue<Plugin: Diagnostic>> Guest for Exported<G> {
    fn start(config: String) -> Result<Description, String> {
        start::<G, _>(&config, Diagnostic::describe, |description| &mut description.about)
    }

    fn run(devices: Vec<u32>, level: u8) -> Result<Outcome, String> {
        with_plugin::<G, _>(|plugin| plugin.run(&Run { devices, level })).map_err(|error| error.to_string())
    }
}
