//! What drivers over a vendor's C library share: finding it, loading it and calling it.

mod library;
mod locate;
mod out;

pub use library::Library;
pub(crate) use library::foreign;
pub use locate::{installed_under, locate};
pub use out::Out;
