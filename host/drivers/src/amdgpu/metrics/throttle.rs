//! Tells why clocks are held down, from a table's status bits or from its counts of throttled cycles.

use super::Layout;
use super::role::Role;
use super::span::Span;
use accelmon_core::catalog::{TEMPERATURE_JUNCTION, THROTTLE_TIME, THROTTLED};
use accelmon_core::device::{Limit, LimitKind};
use accelmon_core::{Absence, FieldId};

const fn bits(first: u32, last: u32) -> u64 {
    (u64::MAX >> (63 - last)) & (u64::MAX << first)
}

/// Each reason's flag, the counter of its time, and its status bits. Those of an APU's CPU cores are left out.
const REASONS: [(FieldId, Option<FieldId>, u64); 4] = [
    (THROTTLED.of("power"), Some(THROTTLE_TIME.of("power")), bits(0, 7) | bits(56, 56)),
    (THROTTLED.of("thermal"), Some(THROTTLE_TIME.of("thermal")), bits(32, 32) | bits(34, 43)),
    (THROTTLED.of("current"), None, bits(16, 20) | bits(22, 23)),
    (THROTTLED.of("hardware"), Some(THROTTLE_TIME.of("hardware")), bits(44, 45) | bits(47, 47)),
];

/// RDNA 3 and 4 set this bit even when cold, so it counts only near the junction's critical temperature.
const HOTSPOT_BIT: u64 = bits(36, 36);
const HOTSPOT_MARGIN: f64 = 10.0;
const USUAL_JUNCTION_CRITICAL: f64 = 100.0;

pub struct Throttle {
    status: Option<Span>,
    junction: Option<Span>,
    hot_from: f64,
    timestamp: Option<Span>,
    cycles: Option<Span>,
    residencies: Vec<Residency>,
    /// The timestamp and the cycle count when the residencies were last taken.
    last: Option<(u64, u64)>,
    reasons: [ReasonState; REASONS.len()],
}

struct Residency {
    reason: usize,
    span: Span,
    last: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct ReasonState {
    /// `None` until two tables have been compared.
    is_throttled: Option<bool>,
    seconds: f64,
}

impl Throttle {
    pub fn new(layout: &Layout, table: &[u8], limits: &[Limit]) -> Self {
        let critical =
            limits.iter().find(|limit| (limit.field, limit.kind) == (TEMPERATURE_JUNCTION, LimitKind::Critical));
        let find =
            |wanted: fn(&Role) -> bool| layout.present(table).find(|(role, _)| wanted(role)).map(|(_, span)| span);
        let residencies = layout.present(table).filter_map(|(role, span)| {
            let Role::Residency(flag) = role else { return None };
            Some(Residency { reason: REASONS.iter().position(|reason| reason.0 == flag)?, span, last: None })
        });
        let mut throttle = Self {
            status: find(|role| matches!(role, Role::ThrottleBits)),
            junction: find(|role| matches!(role, Role::Reading(TEMPERATURE_JUNCTION, _))),
            hot_from: critical.map_or(USUAL_JUNCTION_CRITICAL, |limit| limit.value) - HOTSPOT_MARGIN,
            timestamp: find(|role| matches!(role, Role::Timestamp)),
            cycles: find(|role| matches!(role, Role::Cycles)),
            residencies: residencies.collect(),
            last: None,
            reasons: Default::default(),
        };
        throttle.advance(table);
        throttle
    }

    pub fn every_field() -> impl Iterator<Item = FieldId> {
        REASONS.iter().flat_map(|&(flag, time, _)| [Some(flag), time]).flatten()
    }

    pub fn fields(&self) -> Vec<FieldId> {
        let fields = REASONS.iter().enumerate().flat_map(|(reason, &(flag, time, _))| {
            let is_counted =
                self.timestamp.is_some() && self.residencies.iter().any(|counter| counter.reason == reason);
            [
                (is_counted || self.status.is_some()).then_some(flag),
                time.filter(|_| is_counted && self.cycles.is_some()),
            ]
        });
        fields.flatten().collect()
    }

    /// Compares the residencies with their last values. A cycle has no stated length, so time goes by their share.
    pub fn advance(&mut self, table: &[u8]) {
        let Some(timestamp) = self.timestamp.and_then(|span| span.value(table)) else { return };
        let Some(cycles) = self.cycles.map_or(Some(timestamp), |span| span.value(table)) else { return };
        if self.last.is_some_and(|(_, before)| before == cycles) {
            return;
        }
        let mut throttled = [None; REASONS.len()];
        for counter in &mut self.residencies {
            let before = std::mem::replace(&mut counter.last, counter.span.value(table));
            let rise = counter.last.zip(before).and_then(|(now, before)| now.checked_sub(before));
            // Sensors that are hot together throttle the same cycles, so the largest count is taken and not the sum.
            throttled[counter.reason] = throttled[counter.reason].max(rise);
        }
        // A count that fell has wrapped or been reset, and only starts the next comparison.
        let Some((then, before)) = self.last.replace((timestamp, cycles)).filter(|&(_, before)| before < cycles) else {
            return;
        };
        let seconds = timestamp.saturating_sub(then) as f64 / 1e9;
        for (progress, rise) in self.reasons.iter_mut().zip(throttled) {
            progress.is_throttled = rise.map(|rise| rise > 0);
            progress.seconds += seconds * (rise.unwrap_or(0) as f64 / (cycles - before) as f64).min(1.0);
        }
    }

    pub fn get(&self, field: FieldId, table: &[u8]) -> Result<f64, Absence> {
        let reason = REASONS.iter().position(|&(flag, time, _)| flag == field || time == Some(field));
        let reason = reason.ok_or(Absence::Unsupported)?;
        let (flag, _, mask) = REASONS[reason];
        if field != flag {
            return Ok(self.reasons[reason].seconds);
        }
        let Some(status) = self.status else {
            return self.reasons[reason].is_throttled.map(f64::from).ok_or(Absence::Stale);
        };
        let is_cool =
            self.junction.and_then(|span| span.value(table)).is_some_and(|heat| (heat as f64) < self.hot_from);
        let believed = if is_cool { mask & !HOTSPOT_BIT } else { mask };
        Ok((status.value(table).ok_or(Absence::Error)? & believed != 0).into())
    }
}
