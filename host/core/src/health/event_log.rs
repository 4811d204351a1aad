//! The recent events, and the counts of all.

use super::saved::{SavedCountKey, SavedEvent};
use super::{Event, EventClass, EventCount, EventDraft, KERNEL};
use crate::state::{Changes, SavedState, StateTable};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// This many are kept of each class, so that a program's storm of page faults cannot push out a hardware fault.
const KEPT_EVENTS: usize = 1000;
/// This many evicted events can wait for a sink that has not had them.
const MAX_HELD_EVENTS: usize = 50_000;
const MAX_COUNTS: usize = 10_000;
const MAX_MESSAGE_BYTES: usize = 300;
/// The library and the kernel log report the same fault within this time.
const ECHO_WINDOW: Duration = Duration::from_secs(10);

/// The events of one device, by class and kind.
type Groups = BTreeMap<(EventClass, String), VecDeque<Arc<Event>>>;

#[derive(Default)]
pub(super) struct EventLog {
    by_device: BTreeMap<Option<String>, Groups>,
    kept: BTreeMap<EventClass, usize>,
    counts: BTreeMap<EventCount, u64>,
    pub last_id: u64,
    /// Events with a code that the other source has not reported yet.
    unechoed: VecDeque<Arc<Event>>,
    /// Events that have been evicted, and are kept only until every sink has had them.
    held: BTreeMap<u64, Arc<Event>>,
    /// The last event that every sink has had.
    delivered: u64,
    /// How many events some sink has gone without.
    pub dropped: u64,
    pub unsaved: Changes,
}

impl EventLog {
    pub fn load(saved: &SavedState) -> anyhow::Result<Self> {
        let mut log = Self { delivered: saved.last_event_sent_to_all(), ..Self::default() };
        let mut events: Vec<Event> =
            saved.load::<SavedEvent>(StateTable::Events)?.into_iter().map(Into::into).collect();
        events.sort_by_key(|event| event.id);
        events.into_iter().for_each(|event| log.keep(Arc::new(event)));
        let counts = saved.load::<(SavedCountKey, u64)>(StateTable::EventCounts)?;
        log.counts = counts.into_iter().map(|(key, count)| (key.into(), count)).collect();
        Ok(log)
    }

    /// The oldest events after the one with this id, those that are held for sinks included.
    pub fn after(&self, id: u64, most: usize) -> Vec<Arc<Event>> {
        if id >= self.last_id {
            return Vec::new();
        }
        let held = self.held.range(id + 1..).map(|(_, event)| event).take(most);
        let mut events: Vec<_> = self.all().filter(|event| event.id > id).chain(held).cloned().collect();
        events.sort_by_key(|event| event.id);
        events.truncate(most);
        events
    }

    pub fn release_delivered(&mut self, delivered: u64) {
        self.delivered = delivered;
        while let Some(oldest) = self.held.first_entry().filter(|oldest| *oldest.key() <= delivered) {
            self.unsaved.remove(StateTable::Events, &oldest.remove().id);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Event>> {
        self.by_device.values().flat_map(Groups::values).flatten()
    }

    /// With `None`, the events that belong to no device.
    pub fn of_device(&self, device_id: &Option<String>) -> impl Iterator<Item = &Arc<Event>> + use<'_> {
        self.by_device.get(device_id).into_iter().flat_map(Groups::values).flatten()
    }

    pub fn counts(&self) -> Vec<(EventCount, u64)> {
        self.counts.iter().map(|(key, &count)| (key.clone(), count)).collect()
    }

    /// Whether an event after the one with this id says the same of the same device.
    pub fn has_repeat(&self, entry: &EventDraft, after: u64) -> bool {
        let message = clip(&entry.what.message);
        let says_the_same = |event: &Event| event.what.kind == entry.what.kind && event.what.message == message;
        self.of_device(&entry.device_id).any(|event| event.id > after && says_the_same(event))
    }

    /// Whether this very event is among those up to the one with this id.
    pub fn has(&self, entry: &EventDraft, up_to: u64) -> bool {
        let is_alike = |event: &Event| event.what.kind == entry.what.kind && event.what.class == entry.what.class;
        self.of_device(&entry.device_id).any(|event| event.time == entry.time && event.id <= up_to && is_alike(event))
    }

    pub fn add(&mut self, EventDraft { time, at, device_id, source, mut what }: EventDraft) {
        what.message.truncate(clip(&what.message).len());
        let event = Arc::new(Event { id: self.last_id + 1, time, at, device_id, source, what });
        if self.is_echo(&event) {
            return;
        }
        let key = event.counted_as();
        if self.counts.len() < MAX_COUNTS || self.counts.contains_key(&key) {
            let count = self.counts.entry(key.clone()).or_default();
            *count += 1;
            let saved_key = SavedCountKey::from(key);
            self.unsaved.put(StateTable::EventCounts, &saved_key, &(&saved_key, *count));
        }
        self.unsaved.insert(StateTable::Events, &event.id, &SavedEvent::from(Event::clone(&event)));
        self.keep(event);
    }

    fn keep(&mut self, event: Arc<Event>) {
        let class = event.what.class;
        self.last_id = event.id;
        let groups = self.by_device.entry(event.device_id.clone()).or_default();
        groups.entry((class, event.what.kind.clone())).or_default().push_back(event);
        *self.kept.entry(class).or_default() += 1;
        if self.kept[&class] > KEPT_EVENTS {
            self.evict(class);
        }
    }

    /// The largest group loses its oldest event, so that a storm pushes out only its own kind on its own device.
    fn evict(&mut self, class: EventClass) {
        let groups = self.by_device.values().flatten().filter(|((other, _), _)| *other == class);
        let oldest_of_each = groups.filter_map(|(_, events)| Some((events.len(), events.front()?)));
        let Some((_, oldest)) = oldest_of_each.max_by_key(|(count, oldest)| (*count, u64::MAX - oldest.id)) else {
            return;
        };
        let oldest = oldest.clone();
        let groups = self.by_device.entry(oldest.device_id.clone()).or_default();
        groups.entry((class, oldest.what.kind.clone())).or_default().pop_front();
        groups.retain(|_, events| !events.is_empty());
        *self.kept.entry(class).or_default() -= 1;
        if oldest.id <= self.delivered {
            self.unsaved.remove(StateTable::Events, &oldest.id);
        } else if self.held.len() < MAX_HELD_EVENTS {
            self.held.insert(oldest.id, oldest);
        } else {
            self.unsaved.remove(StateTable::Events, &oldest.id);
            self.dropped += 1;
            if self.dropped.is_power_of_two() {
                tracing::warn!("a sink is {MAX_HELD_EVENTS} events behind, and {} have been dropped", self.dropped);
            }
        }
    }

    /// Whether the other source has already reported this fault. Reports are paired one to one,
    /// so that a fault that really repeats is counted each time.
    fn is_echo(&mut self, new: &Arc<Event>) -> bool {
        if new.what.code.is_none() {
            return false;
        }
        let echoes = |old: &Arc<Event>| {
            old.source != new.source
                && (&old.device_id, &old.what.kind, old.what.code) == (&new.device_id, &new.what.kind, new.what.code)
                && old.at.since(new.at).max(new.at.since(old.at)) <= ECHO_WINDOW
        };
        if let Some(old) = self.unechoed.iter().position(echoes).and_then(|position| self.unechoed.remove(position)) {
            // The library gives only a number, so the kernel's words may show the fault to be worse.
            return new.source != KERNEL || new.what.class <= old.what.class;
        }
        self.unechoed.push_back(new.clone());
        if self.unechoed.len() > KEPT_EVENTS {
            self.unechoed.pop_front();
        }
        false
    }
}

fn clip(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Occurrence;

    fn entry(device: &str, source: &str, kind: &str, class: EventClass) -> EventDraft {
        EventDraft::new(crate::Moment::now(), Some(device.into()), source, Occurrence::new(kind, class, "planted"))
    }

    #[test]
    fn a_storm_pushes_out_only_its_own_events() {
        let mut log = EventLog::default();
        log.add(entry("quiet", KERNEL, "ras", EventClass::Hardware));
        log.add(entry("loud", KERNEL, "reset_failed", EventClass::Hardware));
        for _ in 0..3 * KEPT_EVENTS {
            log.add(entry("loud", KERNEL, "ras", EventClass::Hardware));
        }
        assert_eq!(log.all().count(), KEPT_EVENTS);
        assert_eq!(log.all().filter(|event| event.id <= 2).count(), 2);
        let ids = |log: &EventLog| log.after(0, usize::MAX).iter().map(|event| event.id).collect::<Vec<_>>();
        assert_eq!(ids(&log), Vec::from_iter(1..=log.last_id), "a sink that has had none gets them all");
        log.release_delivered(log.last_id);
        assert_eq!(ids(&log).len(), KEPT_EVENTS);
    }

    #[test]
    fn an_echo_counts_only_if_the_kernels_words_make_it_worse() {
        use EventClass::{Hardware, Notice, Suspect};
        for (first, second, expected) in [
            (("nvml", Suspect), (KERNEL, Suspect), 1),
            (("nvml", Suspect), (KERNEL, Hardware), 2),
            ((KERNEL, Notice), ("nvml", Suspect), 1),
            ((KERNEL, Suspect), (KERNEL, Suspect), 2),
        ] {
            let mut log = EventLog::default();
            for (source, class) in [first, second] {
                let mut xid = entry("gpu", source, "xid", class);
                xid.what.code = Some(149);
                log.add(xid);
            }
            assert_eq!(log.all().count(), expected, "{first:?}, then {second:?}");
        }
    }
}
