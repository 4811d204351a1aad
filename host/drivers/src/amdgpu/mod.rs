//! The amdgpu driver.
