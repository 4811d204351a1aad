//! `accelmon:plugin/log`.

use crate::bindings::log::{Host, Level};
use crate::sandbox::Guest;

impl Host for Guest {
    fn write(&mut self, level: Level, message: String) {
        self.sandbox.log.write(level, &message);
    }
}
