//! `accelmon:plugin/progress`.

use crate::bindings::progress::Host;
use crate::sandbox::Guest;
use accelmon_core::text::clip;

impl Host for Guest {
    fn report(&mut self, fraction: f64, message: String) {
        if let (Some(progress), false) = (&mut self.progress, fraction.is_nan()) {
            progress(fraction.clamp(0.0, 1.0), clip(&message, 200));
        }
    }
}
