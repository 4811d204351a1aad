//! `accelmon:plugin/progress`.

use crate::bindings::progress::Host;

use accelmon_core::text::clip;

/// Called with the fraction that is done, and a message.
pub type ProgressListener = Box<dyn FnMut(f64, String) + Send>;

pub struct ProgressHost<'a> {
    pub listener: &'a mut Option<ProgressListener>,
}

impl Host for ProgressHost<'_> {
    fn report(&mut self, fraction: f64, message: String) {
        if let Some(listener) = self.listener
            && !fraction.is_nan()
        {
            listener(fraction.clamp(0.0, 1.0), clip(&message, 200));
        }
    }
}
