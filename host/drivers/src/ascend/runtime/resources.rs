//! What a session holds, what uses what, and the order in which it is all destroyed.

use super::api::{Api, Handle, Region};
use super::tasks;
use accelmon_protocols::ascend::{Id, ResourceKind, Result};
use accelmon_protocols::compute::ErrorKind::{Invalid, OutOfMemory};
use accelmon_protocols::compute::{ALIGNMENT, BufferId, Capabilities, Ledger, Place, Span};
use std::collections::{BTreeMap, BTreeSet};

const MAX_RESOURCES: usize = 4096;

#[derive(Clone, Copy)]
enum Resource {
    Object(ResourceKind, Handle),
    Buffer(BufferId, Region),
}

pub struct ResourceEntry {
    body: Resource,
    is_released: bool,
    /// What a model has recorded, or what an ordinary stream has been given since it was last synchronized.
    pub uses: BTreeSet<Id>,
    /// The model that a stream is bound to.
    pub model: Option<Id>,
    pub was_bound: bool,
    /// How far a model has been built.
    pub is_ended: bool,
    pub is_loaded: bool,
}

pub struct Resources {
    api: Api,
    limits: Capabilities,
    ledger: Ledger,
    entries: BTreeMap<Id, ResourceEntry>,
    last_id: Id,
}

impl Resources {
    pub fn new(api: Api, limits: Capabilities) -> Self {
        Self { api, limits, ledger: Ledger::default(), entries: BTreeMap::new(), last_id: 0 }
    }

    pub fn create(&mut self, kind: ResourceKind) -> Result<Id> {
        self.add(|resources| Ok(Resource::Object(kind, resources.api.create(kind)?)))
    }

    pub fn allocate(&mut self, place: Place, bytes: u64) -> Result<Id> {
        self.add(|resources| {
            let buffer = resources.ledger.add(place, bytes, &resources.limits)?;
            Ok(Resource::Buffer(
                buffer,
                resources.api.allocate(place, bytes).inspect_err(|_| resources.ledger.remove(buffer))?,
            ))
        })
    }

    fn add(&mut self, make: impl FnOnce(&mut Self) -> Result<Resource>) -> Result<Id> {
        let has_room = self.entries.len() < MAX_RESOURCES && self.last_id < Id::MAX;
        OutOfMemory.unless(has_room, || format!("a runtime holds at most {MAX_RESOURCES} things"))?;
        let entry = ResourceEntry {
            body: make(self)?,
            is_released: false,
            uses: BTreeSet::new(),
            model: None,
            was_bound: false,
            is_ended: false,
            is_loaded: false,
        };
        self.last_id += 1;
        self.entries.insert(self.last_id, entry);
        Ok(self.last_id)
    }

    pub fn entry(&mut self, id: Id) -> Result<&mut ResourceEntry> {
        Ok(self.entries.get_mut(&id).ok_or_else(|| Invalid.because("the resource is gone"))?)
    }

    /// Its handle, if it is that kind of resource.
    pub fn handle(&mut self, id: Id, wanted: ResourceKind) -> Result<Handle> {
        match (self.entry(id)?.body, wanted) {
            (Resource::Object(kind, handle), _) if kind == wanted => Ok(handle),
            (_, ResourceKind::Stream) => Err(Invalid.because("this needs a stream that is not persistent").into()),
            (_, ResourceKind::PersistentStream) => Err(Invalid.because("this needs a persistent stream").into()),
            _ => Err(Invalid.because(format!("this needs a resource of the kind {wanted:?}")).into()),
        }
    }

    pub fn region(&mut self, span: Span) -> Result<Region> {
        let Resource::Buffer(buffer, whole) = self.entry(span.buffer.0)?.body else {
            return Err(Invalid.because("this needs a buffer").into());
        };
        self.ledger.check(Span { buffer, ..span }, ALIGNMENT)?;
        Ok(whole.part(span.offset, span.length))
    }

    /// The ordinary streams that may have work in hand.
    pub fn busy_streams(&self) -> Vec<Id> {
        let is_busy = |entry: &ResourceEntry| {
            matches!(entry.body, Resource::Object(ResourceKind::Stream, _)) && !entry.uses.is_empty()
        };
        self.entries.iter().filter(|(_, entry)| is_busy(entry)).map(|(&id, _)| id).collect()
    }

    pub fn is_used(&self, id: Id) -> bool {
        self.entries.values().any(|entry| entry.uses.contains(&id))
    }

    pub fn release(&mut self, id: Id) -> Result<()> {
        self.entry(id)?.is_released = true;
        self.destroy_released()
    }

    pub fn release_all(&mut self) -> Result<()> {
        self.entries.values_mut().for_each(|entry| entry.is_released = true);
        self.destroy_released()
    }

    /// Destroys what has been released and is no longer used: models first, and buffers last.
    pub fn destroy_released(&mut self) -> Result<()> {
        let rank = |entry: &ResourceEntry| if let Resource::Object(kind, _) = entry.body { Ok(kind) } else { Err(()) };
        let mut released: Vec<_> =
            self.entries.iter().filter(|(_, it)| it.is_released).map(|(&id, it)| (rank(it), id)).collect();
        released.sort();
        let in_use = |resources: &Self| {
            resources.entries.values().flat_map(|entry| &entry.uses).copied().collect::<BTreeSet<_>>()
        };
        let mut used = in_use(self);
        for (kind, id) in released {
            if !used.contains(&id) {
                self.destroy(id)?;
                if kind == Ok(ResourceKind::Model) {
                    used = in_use(self);
                }
            }
        }
        Ok(())
    }

    fn destroy(&mut self, id: Id) -> Result<()> {
        match self.entry(id)?.body {
            Resource::Buffer(buffer, whole) => self.api.free(whole).map(|()| self.ledger.remove(buffer))?,
            Resource::Object(kind, handle) => {
                for bound in self.entries.values_mut().filter(|entry| entry.model == Some(id)) {
                    if let Resource::Object(_, stream) = bound.body {
                        self.api.unbind(handle, stream)?;
                    }
                    bound.model = None;
                }
                self.api.destroy(kind, handle)?;
                tasks::forget(handle);
            }
        }
        self.entries.remove(&id);
        Ok(())
    }
}
