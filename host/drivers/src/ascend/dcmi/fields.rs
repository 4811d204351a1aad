//! Which call gives which field, in what unit, and which values stand for none.

use super::api::Npu;
use super::chip::Family;
use super::faults::ChipFault;
use super::status::{DcmiStatus, DownReason};
use crate::ffi::Out;
use accelmon_core::catalog::*;
use accelmon_core::driver::Readings;
use accelmon_core::reading::Process;
use accelmon_core::{Absence, FieldId};

const MIB: f64 = 1024.0 * 1024.0;
const SENTINELS: std::ops::RangeInclusive<i64> = 0x7ffd..=0x7fff;
const HCCS_PORTS: usize = 16;
/// By a port's lane mode, as npu-smi reads it.
const HCCS_LANES: [u32; 4] = [0, 1, 4, 2];
const HDLC_OK: u32 = 3;

const UTILIZATIONS: [(FieldId, i32); 6] = [
    (UTILIZATION, 2),
    (ENGINE_UTILIZATION.of("ai_cpu"), 3),
    (ENGINE_UTILIZATION.of("control_cpu"), 4),
    (ENGINE_UTILIZATION.of("vector"), 12),
    (ENGINE_UTILIZATION.of("npu"), 13),
    (ENGINE_UTILIZATION.of("cube"), 14),
];
const CLOCKS: [(FieldId, i32); 2] = [(CLOCK_CORE, 7), (CLOCK_MAX.of("core"), 9)];
/// With their offsets in the library's answer.
const ECC_COUNTS: [(FieldId, usize); 6] = [
    (ECC_ERRORS.of("corrected"), 4),
    (ECC_ERRORS.of("uncorrected"), 8),
    (ECC_LIFETIME_ERRORS.of("corrected"), 12),
    (ECC_LIFETIME_ERRORS.of("uncorrected"), 16),
    (ISOLATED_PAGES.of("corrected"), 20),
    (ISOLATED_PAGES.of("uncorrected"), 24),
];

type Reading = Result<f64, Absence>;

struct FieldReader<'a> {
    npu: Npu,
    family: Family,
    wanted: &'a [FieldId],
    readings: &'a mut Readings,
}

/// The health level, unless the chip is down. The library goes on listing such a chip, and only this tells.
pub fn health(npu: Npu) -> Result<Result<u32, Absence>, DownReason> {
    let has_failed = |status| DownReason::of(status).is_some();
    match npu.health().map(|out| out.u32(0)) {
        Ok(u32::MAX) => Err(DownReason::Gone),
        Ok(4..) => Ok(Err(Absence::Error)),
        Ok(level) => Ok(Ok(level)),
        Err(status) => match DownReason::of(status) {
            // The chip is there as long as its sensors answer.
            Some(DownReason::Silent) if !npu.temperature().is_err_and(has_failed) => Ok(Err(status.into())),
            Some(down) => Err(down),
            None => Ok(Err(status.into())),
        },
    }
}

/// Reads `wanted`, which is sorted, and returns the faults that stand if they were among it.
///
/// It fails only for a chip that is down. Any other error costs just its own fields.
pub fn read(
    npu: Npu,
    family: Family,
    wanted: &[FieldId],
    readings: &mut Readings,
) -> Result<Option<Vec<ChipFault>>, DownReason> {
    let level = health(npu)?;
    readings.number(HEALTH_LEVEL, level.map(f64::from));
    let mut reader = FieldReader { npu, family, wanted, readings };
    reader.sensors();
    reader.memory();
    reader.ecc();
    reader.hccs();
    reader.processes();
    Ok(reader.error_codes(level.unwrap_or(0)))
}

pub fn network_up(npu: Npu) -> Reading {
    match npu.network_health()?.u32(0) {
        // The probe itself is starting, being set up or broken, which says nothing of the link.
        6.. => Err(Absence::Error),
        state => Ok(f64::from(state == 0)),
    }
}

fn within(raw: impl Into<i64>, range: std::ops::RangeInclusive<i64>) -> Reading {
    Some(raw.into())
        .filter(|raw| range.contains(raw) && !SENTINELS.contains(raw))
        .map(|raw| raw as f64)
        .ok_or(Absence::Error)
}

fn celsius(raw: i32) -> Reading {
    within(raw, -273..=300)
}

fn ratio(percent: u32) -> Reading {
    Ok(within(percent, 0..=100)? / 100.0)
}

fn hertz(megahertz: u32) -> Reading {
    Ok(within(megahertz, 0..=30_000)? * 1e6)
}

fn count(raw: u32) -> Reading {
    if raw == u32::MAX { Err(Absence::Error) } else { Ok(raw.into()) }
}

/// Total and used bytes.
fn capacity(total: u64, used: Option<u64>) -> [Reading; 2] {
    let total = Some(total).filter(|&total| total < u32::MAX.into());
    [total, used.filter(|&used| Some(used) <= total)].map(|mib| mib.map(|mib| mib as f64 * MIB).ok_or(Absence::Error))
}

fn ddr_capacity(ddr: &Out) -> [Reading; 2] {
    capacity(ddr.u64(0), ddr.u64(0).checked_sub(ddr.u64(8)))
}

/// A chip without that kind of memory may also answer with a size of zero.
pub fn installed_memory(memory: Result<Out, DcmiStatus>) -> Result<Out, Absence> {
    Some(memory?).filter(|memory| memory.u64(0) > 0).ok_or(Absence::Unsupported)
}

/// The lanes of each port that carries HCCS, which are 0 while it is down.
fn hccs_lanes(info: &Out<2048>) -> [Option<u32>; HCCS_PORTS] {
    let mut row = 0;
    // A bitmap names those ports, and their rows follow without gaps.
    std::array::from_fn(|port| {
        (info.u32(0) >> port & 1 == 1).then(|| {
            row += 1;
            let bits = info.u32(4 * row);
            let is_switched_over = bits & 1 == 1;
            if is_switched_over { HCCS_LANES[(bits >> 9 & 3) as usize] } else { 0 }
        })
    })
}

impl FieldReader<'_> {
    fn wants(&self, fields: &[FieldId]) -> bool {
        fields.iter().any(|field| self.wanted.binary_search(field).is_ok())
    }

    /// Makes a call only if one of its fields is wanted.
    fn several<const N: usize>(
        &mut self,
        fields: [FieldId; N],
        call: impl FnOnce(Npu) -> Result<[Reading; N], Absence>,
    ) {
        if self.wants(&fields) {
            let values = call(self.npu).unwrap_or_else(|why| [Err(why); N]);
            fields.into_iter().zip(values).for_each(|(field, value)| self.readings.number(field, value));
        }
    }

    fn one(&mut self, field: FieldId, call: impl FnOnce(Npu) -> Reading) {
        self.several([field], |npu| Ok([call(npu)]));
    }

    fn sensors(&mut self) {
        let family = self.family;
        self.one(TEMPERATURE_JUNCTION, |npu| celsius(npu.temperature()?.i32(0)));
        self.one(VOLTAGE.of("core"), |npu| Ok(within(npu.voltage()?.u32(0), 1..=10_000)? / 100.0));
        self.one(POWER, |npu| {
            let deciwatts = match (family, npu.chip.slot) {
                // A 310P has a figure only for the whole card, which its first chip carries. A 310's is its rating.
                (Family::A310P, Some((_, 0))) => npu.card_power()?,
                (Family::A310P | Family::A310, _) => return Err(Absence::Unsupported),
                _ => npu.power()?,
            };
            Ok(within(deciwatts.i32(0), 1..=60_000)? / 10.0)
        });
        for (field, kind) in UTILIZATIONS {
            self.one(field, |npu| ratio(npu.utilization(kind)?.u32(0)));
        }
        for (field, kind) in CLOCKS {
            self.one(field, |npu| hertz(npu.frequency(kind)?.u32(0)));
        }
    }

    fn memory(&mut self) {
        self.several([MEMORY_TOTAL, MEMORY_USED, CLOCK_MEMORY, MEMORY_ACTIVITY, TEMPERATURE_MEMORY], |npu| {
            match installed_memory(npu.hbm()) {
                Ok(hbm) => {
                    let [total, used] = capacity(hbm.u64(0), Some(hbm.u64(16)));
                    Ok([total, used, hertz(hbm.u32(8)), ratio(hbm.u32(28)), celsius(hbm.i32(24))])
                }
                Err(Absence::Unsupported) => {
                    let ddr = installed_memory(npu.ddr())?;
                    let [total, used] = ddr_capacity(&ddr);
                    let activity = npu.utilization(5).map_err(Into::into).and_then(|out| ratio(out.u32(0)));
                    Ok([total, used, hertz(ddr.u32(16)), activity, Err(Absence::Unsupported)])
                }
                Err(why) => Err(why),
            }
        });
        if self.family == Family::A910 {
            self.several([DDR_TOTAL, DDR_USED], |npu| Ok(ddr_capacity(&installed_memory(npu.ddr())?)));
        }
    }

    fn ecc(&mut self) {
        let kind = if matches!(self.family, Family::A310 | Family::A310P) { 0 } else { 2 };
        let mut fields = [ECC_ENABLED; ECC_COUNTS.len() + 2];
        fields[..ECC_COUNTS.len()].copy_from_slice(&ECC_COUNTS.map(|(field, _)| field));
        fields[ECC_COUNTS.len()] = BAD_PAGES.of("retired");
        self.several(fields, |npu| {
            let ecc = npu.ecc(kind)?;
            let is_enabled = ecc.i32(0) != 0;
            // With ECC off, a count of zero would claim what nobody has checked.
            let counted = |(_, offset)| if is_enabled { count(ecc.u32(offset)) } else { Err(Absence::Unsupported) };
            let counts = ECC_COUNTS.map(counted);
            let [.., isolated_corrected, isolated_uncorrected] = counts;
            let mut values = [Ok(is_enabled.into()); ECC_COUNTS.len() + 2];
            values[..ECC_COUNTS.len()].copy_from_slice(&counts);
            values[ECC_COUNTS.len()] = isolated_corrected.and_then(|corrected| Ok(corrected + isolated_uncorrected?));
            Ok(values)
        });
    }

    fn hccs(&mut self) {
        if !self.family.has_links() {
            return;
        }
        let mut fields = [FABRIC_WIDTH; HCCS_PORTS + 1];
        fields.iter_mut().zip(FABRIC_UP.members().take(HCCS_PORTS)).for_each(|(field, (_, up))| *field = up);
        self.several(fields, |npu| {
            let ports = hccs_lanes(&npu.hccs(1, 132)?);
            let narrowest = ports.into_iter().flatten().filter(|&lanes| lanes > 0).min();
            let has_ports = ports.iter().any(Option::is_some);
            let readings = std::array::from_fn(|position| match ports.get(position) {
                Some(port) => port.map(|lanes| f64::from(lanes > 0)),
                None => has_ports.then(|| narrowest.unwrap_or(0).into()),
            });
            Ok(readings.map(|reading| reading.ok_or(Absence::Unsupported)))
        });
        self.one(FABRIC_HEALTHY, |npu| {
            let status = npu.hccs(0, 12)?;
            Ok(f64::from(status.u32(0) == 0 && status.u32(4) == HDLC_OK))
        });
        self.several([FABRIC_ERRORS.of("crc"), FABRIC_ERRORS.of("retry")], |npu| {
            let statistics = npu.hccs(3, 512)?;
            Ok([128, 192].map(|first| (0..HCCS_PORTS).map(|port| count(statistics.u32(first + 4 * port))).sum()))
        });
    }

    fn processes(&mut self) {
        if self.wants(&[PROCESSES]) {
            let process =
                |(pid, bytes): (i32, u64)| Process { pid: pid as u32, memory: (bytes != u64::MAX).then_some(bytes) };
            let listed = self.npu.processes().map(|listed| listed.into_iter().map(process).collect());
            self.readings.processes(listed.map_err(Into::into));
        }
    }

    fn error_codes(&mut self, severity: u32) -> Option<Vec<ChipFault>> {
        let codes = self.wants(&[ACTIVE_FAULTS, FAULT_CODES]).then(|| self.npu.error_codes().map_err(Absence::from))?;
        let listed = codes.clone().map(|codes| match codes.as_slice() {
            [] => "none".into(),
            codes => codes.iter().map(|code| format!("{code:#010x}")).collect::<Vec<_>>().join(","),
        });
        self.readings.text(FAULT_CODES, listed.as_deref().map_err(|&why| why));
        self.readings.number(ACTIVE_FAULTS, codes.clone().map(|codes| codes.len() as f64));
        let fault = |code| ChipFault { code, severity, is_cleared: false, text: self.npu.error_text(code) };
        Some(codes.ok()?.into_iter().map(fault).collect())
    }
}
