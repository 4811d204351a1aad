//! The nvml driver.
