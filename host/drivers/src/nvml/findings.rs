//! What `doctor` says of NVML.

use accelmon_core::driver::Finding;
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

const GRANT_ACCESS: &str = "let accelmon's user, and its container or cgroup, read and write /dev/nvidia*";
const CHECK_LOG: &str = "look for NVRM and Xid lines in the kernel log; the GPU may need a reset or a reboot";

pub fn summary(nvml: &Nvml, count: u32) -> Finding {
    let driver = nvml.sys_driver_version().unwrap_or_else(|_| "of unknown version".into());
    match count {
        0 => Finding::absent(
            format!("the NVIDIA driver {driver} has no GPUs"),
            "if `lspci -d 10de:` lists one, look for NVRM lines in the kernel log; a container must be given its GPUs",
        ),
        1 => Finding::ok(format!("the NVIDIA driver {driver} has 1 GPU")),
        _ => Finding::ok(format!("the NVIDIA driver {driver} has {count} GPUs")),
    }
}

/// `configured` is whether the operator named the library, and so expects it to be there.
pub fn of_library(error: &NvmlError, configured: bool) -> Finding {
    match error {
        NvmlError::LibloadingError(cause) if configured => Finding::problem(
            format!("cannot load NVML: {cause}"),
            "correct the configured path of libnvidia-ml.so.1, or remove the setting",
        ),
        NvmlError::LibloadingError(cause) => Finding::absent(
            format!("cannot load NVML: {cause}"),
            "for NVIDIA GPUs, install the driver's libnvidia-ml; a container needs the `utility` driver capability",
        ),
        NvmlError::FailedToLoadSymbol(cause) => Finding::problem(
            format!("the library is not a usable NVML: {cause}"),
            "use the libnvidia-ml.so.1 that comes with the NVIDIA driver",
        ),
        NvmlError::DriverNotLoaded => Finding::absent(
            "NVML is installed, but the NVIDIA kernel driver is not loaded",
            "for NVIDIA GPUs, run `modprobe nvidia`; they then appear within five minutes",
        ),
        NvmlError::LibRmVersionMismatch => Finding::problem(
            "the versions of NVML and the NVIDIA kernel driver do not match",
            "this follows a driver upgrade: reboot, or unload the nvidia modules and load them again",
        ),
        NvmlError::NoPermission => Finding::problem("no permission to use the NVIDIA driver", GRANT_ACCESS),
        error => Finding::problem(format!("NVML does not work: {error}"), CHECK_LOG),
    }
}

pub fn of_gpu(index: u32, error: &NvmlError) -> Finding {
    let message = format!("NVML cannot reach its GPU {index}: {error}");
    match error {
        // A cgroup that withholds the GPU causes the operating-system error.
        NvmlError::NoPermission | NvmlError::OperatingSystem => Finding::problem(message, GRANT_ACCESS),
        _ => Finding::missing_device(message, CHECK_LOG),
    }
}

pub fn of_silent_gpu(index: u32) -> Finding {
    Finding::missing_device(format!("NVML's GPU {index} does not answer"), CHECK_LOG)
}
