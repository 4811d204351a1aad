//! The simulator driver.
