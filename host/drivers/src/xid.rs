//! What NVIDIA's Xid numbers mean, for NVML and the kernel log alike.

use accelmon_core::health::{EventClass, Occurrence, kind};

pub const FELL_OFF_THE_BUS: u32 = 79;

pub fn occurrence(code: u32) -> Occurrence {
    use EventClass::*;
    let (class, meaning) = match code {
        8 => (Application, "a program kept the GPU from making progress"),
        11 | 25 => (Application, "a program sent bad commands"),
        13 | 69 => (Application, "a program raised a graphics engine exception"),
        31 => (Application, "a program touched memory that is not mapped"),
        43 => (Application, "a program's work was stopped after its fault"),
        45 => (Application, "a program's work was cleaned up after it was ended"),
        68 => (Application, "a program raised a video decoder exception"),
        137 => (Application, "a program made a forbidden access over NVLink"),
        63 => (Notice, "a faulty memory row or page was recorded for repair"),
        92 => (Notice, "corrected memory errors are frequent"),
        121 => (Notice, "an error on the link to the CPU was corrected"),
        154 => (Notice, "the driver's advice on recovery has changed"),
        32 => (Suspect, "commands arrived damaged"),
        61 | 62 => (Suspect, "an internal microcontroller stopped"),
        94 => (Suspect, "an uncorrected memory error was contained to one program"),
        109 => (Suspect, "a context switch timed out"),
        119 | 120 => (Suspect, "the GPU's system processor failed or did not answer"),
        144..=150 => (Suspect, "an NVLink error"),
        48 => (Hardware, "an uncorrected memory error"),
        64 => (Hardware, "a faulty memory row or page could not be repaired"),
        74 => (Hardware, "an NVLink has failed"),
        FELL_OFF_THE_BUS => (Hardware, "the GPU has fallen off the bus"),
        95 => (Hardware, "an uncorrected memory error was not contained"),
        140 => (Hardware, "a memory error could not be recovered from"),
        143 => (Hardware, "the GPU failed to initialize"),
        _ => (Suspect, "see NVIDIA's catalog of Xid errors"),
    };
    Occurrence { code: Some(code), ..Occurrence::new(kind::XID, class, format!("Xid {code}: {meaning}")) }
}
