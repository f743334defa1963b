//! What a communicator's operations need, for as long as any of them lasts.

use std::sync::Arc;

use rankwise_collectives::{Fault, Forced, Partners};
use ring::digest;

use super::Group;
use crate::{
    Cause, Error,
    actor::{CommId, INTERNAL, Life, Space, short},
    driver::Rank,
    layer::AnyLayer,
    trace::{Mark, Origin, Subject, Traffic},
};

#[derive(Clone)]
pub(crate) struct Context {
    pub host: Arc<Rank>,
    pub(super) id: CommId,
    pub(super) life: Life,
    pub name: Arc<str>,
    pub(super) groups: Groups,
    pub rank: usize,
    pub forced: Forced,
    /// Whether its operations are the user's, and are recorded.
    pub is_traced: bool,
    /// From the innermost to the outermost.
    pub layers: Vec<Arc<dyn AnyLayer>>,
    pub(super) neighbors: Option<Arc<Partners>>,
    _registration: Arc<Registration>,
}

#[derive(Clone)]
pub(super) struct Groups {
    pub local: Group,
    /// Whom sends and receives name: the local group, unless there is another.
    pub addressed: Group,
    /// The local group, and then the other.
    pub all: Group,
}

impl Groups {
    pub fn one(group: Group) -> Self {
        Self { local: group.clone(), addressed: group.clone(), all: group }
    }

    pub fn two(local: Group, remote: Group) -> Self {
        Self { all: local.union(&remote), local, addressed: remote }
    }

    /// All ranks as one group, in an order that both sides agree on.
    pub fn merged(&self) -> Self {
        Self::one(if self.is_second() { self.addressed.union(&self.local) } else { self.all.clone() })
    }

    /// Whether both sides count the other group as the first of the two.
    pub fn is_second(&self) -> bool {
        self.addressed.peer(0) < self.local.peer(0)
    }
}

/// Keeps a communicator known to the actor.
struct Registration(Arc<Rank>, CommId);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.lock().actor.release_comm(self.1);
    }
}

impl Context {
    pub(super) fn world(host: Arc<Rank>, ranks: usize, forced: Forced) -> Self {
        let (groups, life) = (Groups::one(Group::world(host.me, ranks)), Life::Named);
        host.lock().actor.open_comm(0, "world", groups.all.clone(), life);
        Self {
            id: 0,
            life,
            name: "world".into(),
            groups,
            rank: host.me,
            forced,
            is_traced: host.tracer.is_some(),
            layers: Vec::new(),
            neighbors: None,
            _registration: Arc::new(Registration(host.clone(), 0)),
            host,
        }
    }

    /// An id that all ranks work out alike from this one and `key`, and that nothing else has.
    pub(super) fn derive_id(&self, key: &[&[u8]]) -> CommId {
        hash_id(self.id, key)
    }

    /// Opens a communicator on the same network, unless it is open already. This rank is a member.
    pub(super) fn open(&self, id: CommId, name: &str, groups: Groups, life: Life) -> Option<Self> {
        let (host, name) = (self.host.clone(), short(name));
        // What a private communicator makes is as private.
        let life = if self.life == Life::Private { Life::Private } else { life };
        let opened = host.lock().actor.open_comm(id, name, groups.all.clone(), life);
        opened.then(|| Self {
            id,
            life,
            name: name.into(),
            rank: groups.local.rank().expect("a rank opens only what it belongs to"),
            groups,
            forced: self.forced,
            is_traced: self.is_traced && life != Life::Private,
            layers: Vec::new(),
            neighbors: None,
            _registration: Arc::new(Registration(host.clone(), id)),
            host,
        })
    }

    pub fn size(&self) -> usize {
        self.groups.local.len()
    }

    /// The size of the other group, or 0 if there is none.
    pub fn remote_size(&self) -> usize {
        self.groups.all.len() - self.size()
    }

    /// The number among all ranks, as both groups count them, of one that this group counts as `rank`.
    pub fn merged_rank(&self, rank: usize) -> usize {
        (rank + if self.groups.is_second() { self.remote_size() } else { 0 }) % self.groups.all.len()
    }

    pub fn error(&self, operation: &'static str, cause: impl Into<Cause>) -> Error {
        Error::new(self.host.me, operation, cause)
    }

    #[inline]
    pub(super) fn trace_call(
        &self,
        operation: &'static str,
        origin: Origin,
        subject: Subject,
    ) -> Option<Mark> {
        self.is_traced.then_some(&self.host.tracer)?.as_ref()?.note_call(
            operation,
            (!self.host.omits_call_sites).then_some(origin),
            (self.id, &self.name),
            subject,
        )
    }

    #[inline]
    pub(super) fn trace_start(&self, call: Option<Mark>) {
        call.zip(self.host.tracer.as_ref()).inspect(|(call, tracer)| tracer.note_start(*call));
    }

    #[inline]
    pub(super) fn trace_end(
        &self,
        call: &mut Option<Mark>,
        algorithm: &str,
        traffic: Traffic,
        outcome: Option<Result<(), &Cause>>,
    ) {
        if let Some((call, tracer)) = call.take().zip(self.host.tracer.as_ref()) {
            tracer.note_end(call, algorithm, traffic, outcome);
        }
    }

    /// The peer behind argument `name` of a send or a receive.
    pub(super) fn peer(&self, name: &str, rank: usize) -> Result<usize, Fault> {
        Fault::check_rank(name, rank, self.groups.addressed.len()).map(|()| self.groups.addressed.peer(rank))
    }

    pub(super) fn messages(&self) -> Space {
        Space { comm: self.id, call: None }
    }
}

pub(super) fn hash_id(parent: CommId, key: &[&[u8]]) -> CommId {
    let mut hash = digest::Context::new(&digest::SHA256);
    hash.update(&parent.to_le_bytes());
    key.iter().for_each(|part| hash.update(part));
    CommId::from_le_bytes(*hash.finish().as_ref().first_chunk().expect("a hash has eight bytes")) & !INTERNAL
}
