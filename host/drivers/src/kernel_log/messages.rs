//! Recognises the kernel's lines about GPUs.
//!
//! Some lines hold a process name, which anyone can choose. So patterns match only where the kernel's own words stand,
//! and an event's text is ours.

use crate::xid;
use accelmon_core::PciAddress;
use accelmon_core::health::{EventClass, Occurrence, kind};

#[derive(Debug, PartialEq)]
pub struct Sighting {
    pub place: Place,
    pub what: Occurrence,
    /// Set for a line that older kernels repeat, with a running total, whenever the count is read.
    pub total: Option<RunningTotal>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Device(PciAddress),
    /// A device, or a bridge above some.
    Link(PciAddress),
    /// Older kernels leave out the address.
    SomeAmdGpu,
}

#[derive(Debug, PartialEq)]
pub struct RunningTotal {
    /// Such as `ecc_uncorrected_umc`.
    pub field: String,
    pub count: u64,
}

pub fn recognise(line: &str) -> Option<Sighting> {
    let plain = |place, what| Sighting { place, what, total: None };
    if let Some(text) = line.strip_prefix("NVRM: ") {
        return nvidia(text).map(|(address, code)| plain(Place::Device(address), xid::occurrence(code)));
    }
    if let Some(text) = line.strip_prefix("[drm:amdgpu_job_timedout").and_then(|rest| rest.split_once("*ERROR* ")) {
        return ring_timeout(text.1).map(|what| plain(Place::SomeAmdGpu, what));
    }
    let (device, text) = line.split_once(": ")?;
    let (driver, address) = device.split_once(' ')?;
    let address = address.parse().ok()?;
    if let Some(severity) = text.trim_start_matches("AER: ").strip_prefix("PCIe Bus Error: severity=") {
        return Some(plain(Place::Link(address), bus_error(severity)));
    }
    let text = text.trim_start_matches("amdgpu: ").trim_start_matches("[drm] ");
    let (what, total) = (driver == "amdgpu").then(|| amdgpu(text).map(|what| (what, None)).or_else(|| ras(text)))??;
    Some(Sighting { place: Place::Device(address), what, total })
}

fn nvidia(text: &str) -> Option<(PciAddress, u32)> {
    if let Some(text) = text.strip_prefix("The NVIDIA GPU ") {
        let address = text.split(['\\', ' ']).next()?.parse().ok()?;
        return text.contains("fallen off the bus").then_some((address, xid::FELL_OFF_THE_BUS));
    }
    let (place, rest) = text.strip_prefix("Xid (")?.split_once("): ")?;
    // The function is left out, and a MIG instance may follow.
    let address = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
    Some((format!("{address}.0").parse().ok()?, rest.split(',').next()?.trim().parse().ok()?))
}

fn bus_error(severity: &str) -> Occurrence {
    let (class, words) = match severity.split(',').next().unwrap_or_default() {
        corrected if corrected.starts_with("Correct") => (EventClass::Notice, "a corrected"),
        fatal if fatal.ends_with("(Fatal)") => (EventClass::Hardware, "a fatal"),
        _ => (EventClass::Suspect, "an uncorrected"),
    };
    Occurrence::new(kind::AER, class, format!("{words} PCIe error"))
}

fn ring_timeout(text: &str) -> Option<Occurrence> {
    let (ring, rest) = text.strip_prefix("ring ")?.split_once(' ').filter(|(ring, _)| is_name(ring))?;
    // Programs' own shaders run on the graphics and compute rings, and may never end.
    let class =
        if ring.starts_with("gfx") || ring.starts_with("comp") { EventClass::Application } else { EventClass::Suspect };
    rest.starts_with("timeout").then(|| Occurrence::new(kind::RING_TIMEOUT, class, format!("ring {ring} timed out")))
}

/// Whether it can be the driver's name for a ring or a block, and so stand in an event's text.
fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn amdgpu(text: &str) -> Option<Occurrence> {
    use EventClass::*;
    let after_hub = text.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or("", |(_, rest)| rest);
    let reset_result =
        text.strip_prefix("GPU reset(").and_then(|rest| rest.split_once(") ")).map_or("", |(_, rest)| rest);
    let is_page_fault = after_hub.trim_start_matches("no-").trim_start_matches("retry ").starts_with("page fault");
    let (kind, class, message) = match text {
        _ if is_page_fault || text.starts_with("GPU fault detected") => {
            (kind::PAGE_FAULT, Application, "a program touched memory that is not mapped")
        }
        _ if text.starts_with("GPU reset begin") => (kind::RESET_BEGIN, Notice, "a GPU reset has begun"),
        _ if reset_result.starts_with("succeeded") => (kind::RESET_END, Notice, "the GPU has been reset"),
        _ if reset_result.starts_with("failed") => (kind::RESET_FAILED, Hardware, "a GPU reset has failed"),
        _ if text.starts_with("WARN: GPU thermal throttling") => (kind::THERMAL, Notice, "the GPU slows down for heat"),
        _ if text.starts_with("ERROR: GPU over temperature")
            || text.starts_with("ERROR: GPU HW Critical Temperature") =>
        {
            (kind::THERMAL, Hardware, "the GPU is past its shutdown temperature")
        }
        _ => return ring_timeout(text),
    };
    Some(Occurrence::new(kind, class, message))
}

fn ras(text: &str) -> Option<(Occurrence, Option<RunningTotal>)> {
    let text = text.strip_prefix('{').and_then(|rest| rest.split_once('}')).map_or(text, |(_, rest)| rest.trim_start());
    if text.starts_with("uncorrectable hardware error(") {
        return Some((Occurrence::new(kind::RAS, EventClass::Hardware, "a fatal hardware error"), None));
    }
    let (counted, place) = text.split_once(" hardware errors detected in ")?;
    let mut words = counted.rsplit(' ').peekable();
    let (severity, is_new) = (words.next()?, words.next_if_eq(&"new").is_some());
    let count: u64 = words.next()?.parse().ok().filter(|&count| count > 0)?;
    let only_position =
        words.all(|word| matches!(word, "socket:" | "die:") || word.trim_end_matches(',').parse::<u32>().is_ok());
    let block = place.split_once(" block").filter(|(block, _)| is_name(block))?.0.to_lowercase();
    let (class, severity) = match severity {
        _ if !only_position => return None,
        "correctable" => (EventClass::Notice, "corrected"),
        "deferred" => (EventClass::Suspect, "deferred"),
        "uncorrectable" => (EventClass::Hardware, "uncorrected"),
        _ => return None,
    };
    let total = (!is_new).then(|| RunningTotal { field: format!("ecc_{severity}_{block}"), count });
    Some((Occurrence::new(kind::RAS, class, format!("{severity} errors in the {block} block: {count}")), total))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn summary(line: &str) -> Option<String> {
        let Sighting { place, what, total } = recognise(line)?;
        let (Place::Device(address) | Place::Link(address)) = place else {
            return Some(format!("- {} {}", what.kind, what.class));
        };
        let code = what.code.map(|code| format!(" {code}")).or(total.map(|total| format!(" {}", total.field)));
        Some(format!("{:02x} {} {}{}", address.bus, what.kind, what.class, code.unwrap_or_default()))
    }

    #[test]
    fn each_form_gets_its_device_and_class() {
        for (line, expected) in [
            ("NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, gone", "3b xid hardware 79"),
            ("NVRM: Xid (PCI:0001:3b:00 GPU-I:05 GPU-CI:00): 31, pid=7, name=train, Ch 8", "3b xid application 31"),
            ("NVRM: Xid (0000:3b:00): 999", "3b xid suspect 999"),
            ("NVRM: The NVIDIA GPU 0000:b1:00.0\\x0aNVRM: has\\x0aNVRM: fallen off the bus", "b1 xid hardware 79"),
            ("amdgpu 0000:0c:00.0: amdgpu: ring gfx_0.0.0 timeout, signaled seq=1", "0c ring_timeout application"),
            ("amdgpu 0000:0c:00.0: ring sdma1 timeout, signaled seq=1", "0c ring_timeout suspect"),
            ("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring comp_1.0.0 timeout, but", "- ring_timeout application"),
            ("amdgpu 0000:0c:00.0: amdgpu: [gfxhub0] no-retry page fault (src_id:0", "0c page_fault application"),
            ("amdgpu 0000:0c:00.0: GPU reset begin!. Source:  1", "0c reset_begin notice"),
            ("amdgpu 0000:0c:00.0: amdgpu: GPU reset(2) succeeded!", "0c reset_end notice"),
            ("amdgpu 0000:0c:00.0: amdgpu: GPU reset(2) failed", "0c reset_failed hardware"),
            (
                "amdgpu 0000:0c:00.0: {3}socket: 0, die: 1, 2 new uncorrectable hardware errors detected in gfx block",
                "0c ras hardware",
            ),
            (
                "amdgpu 0000:0c:00.0: amdgpu: 5 correctable hardware errors detected in umc block, no",
                "0c ras notice ecc_corrected_umc",
            ),
            (
                "amdgpu 0000:0c:00.0: {1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
                "0c ras hardware",
            ),
            ("pcieport 0000:00:03.1: PCIe Bus Error: severity=Correctable, type=Data Link Layer", "00 aer notice"),
            ("nvidia 0000:07:00.0: AER: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=", "07 aer suspect"),
            ("nvidia 0000:07:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=", "07 aer hardware"),
        ] {
            assert_eq!(summary(line).as_deref(), Some(expected), "{line}");
        }
    }

    #[test]
    fn everyday_lines_and_chosen_process_names_are_not_events() {
        for line in [
            "amdgpu 0000:0c:00.0: amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0",
            "amdgpu 0000:0c:00.0: amdgpu: GPU reset succeeded, trying to resume",
            "amdgpu 0000:0c:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
            "amdgpu 0000:0c:00.0: socket: 0, die: 1, 2 uncorrectable hardware errors detected in total in gfx block",
            "amdgpu 0000:0c:00.0: amdgpu:  Process GPU reset(1) failed pid 7",
            "amdgpu 0000:0c:00.0: amdgpu:  Process 1 uncorrectable hardware errors detected in x block",
            "python[7]: NVRM: Xid (PCI:0000:3b:00): 79",
        ] {
            assert_eq!(summary(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_page_fault_never_repeats_what_follows_it(rest in "\\PC{0,80}") {
            let sighting = recognise(&format!("amdgpu 0000:0c:00.0: [gfxhub] page fault (for process {rest}")).unwrap();
            prop_assert_eq!(sighting.what.class, EventClass::Application);
            prop_assert_eq!(sighting.what.message, "a program touched memory that is not mapped");
        }
    }
}
