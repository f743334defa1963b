//! A collective's messages, carried by the actor.

use rankwise_collectives::{Arrival, Contract, Exchange, Handle, Outgoing};

use crate::{
    Cause,
    actor::{CallKey, CommId, Envelope, Pattern, ReceiveKey, Sending, Space, TaskKey},
    comm::Context,
    driver::{Guard, State},
};

/// What a collective holds in the actor.
#[derive(Debug, Default)]
pub(super) struct Holdings {
    contract: Option<Contract>,
    receives: Vec<(ReceiveKey, usize)>,
    sends: Vec<u64>,
}

impl Holdings {
    pub fn release(&mut self, state: &mut State) {
        self.receives.drain(..).for_each(|(receive, _)| state.actor.consume(receive));
        self.sends.drain(..).for_each(|id| state.actor.withdraw(&mut state.node.peers, id, false));
    }
}

/// A collective's identity in the actor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub call: CallKey,
    pub space: Space,
    pub task: TaskKey,
}

impl Slot {
    /// An id that belongs to this call alone.
    pub fn id(&self, context: &Context) -> CommId {
        context.derive_id(&[b"n", &self.space.call.unwrap_or(0).to_le_bytes()])
    }
}

/// Locks the rank for each access, so that no operator runs under the lock.
pub(super) struct Port<'a> {
    pub context: &'a Context,
    pub slot: Slot,
    pub holdings: &'a mut Holdings,
}

impl<'a> Port<'a> {
    fn lock(&self) -> Result<Guard<'a>, Cause> {
        let state = self.context.host.lock();
        state.actor.check_call(self.slot.call)?;
        Ok(state)
    }

    fn pattern(&self, peer: usize, tag: u32) -> Pattern {
        Pattern { space: self.slot.space, from: Some(peer as u32), tag: Some(tag) }
    }
}

impl Exchange for Port<'_> {
    type Error = Cause;

    fn declare(&mut self, contract: Contract) -> Result<(), Cause> {
        self.holdings.contract = Some(contract);
        let mut state = self.lock()?;
        state.actor.declare(self.slot.call, contract);
        state.actor.check_call(self.slot.call)
    }

    fn heard(&mut self) -> Result<Option<Contract>, Cause> {
        Ok(self.lock()?.actor.heard(self.slot.call))
    }

    fn peek(&mut self, from: usize, tag: u32) -> Result<Option<Arrival>, Cause> {
        let (mut state, peer) = (self.lock()?, self.context.groups.all.peer(from));
        match state.actor.probe(self.pattern(peer, tag)) {
            Some(message) => Ok(Some(message.arrival)),
            None => state.actor.check_speaking(peer).map(|()| None),
        }
    }

    fn write(
        &mut self,
        message: &mut Outgoing,
        ready: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Option<usize>, Cause> {
        let Outgoing { to, tag, len, signature, handle } = *message;
        let envelope = Envelope { space: self.slot.space, tag, signature, contract: self.holdings.contract };
        let (to, id) = (self.context.groups.all.peer(to), handle.map(|Handle(id)| id));
        let mut sending =
            Sending { to, envelope, len, task: self.slot.task, synchronous: false, private: true, id };
        let state = &mut *self.lock()?;
        let written = state.actor.write(&mut state.node.peers, &mut sending, ready, fill);
        self.holdings.sends.extend(sending.id.filter(|_| id.is_none()));
        message.handle = sending.id.map(Handle);
        written
    }

    fn expect(&mut self, from: usize, tag: u32) -> Handle {
        let (mut state, peer) = (self.context.host.lock(), self.context.groups.all.peer(from));
        state.node.peers.connect(peer);
        self.holdings.receives.push((state.actor.post(self.pattern(peer, tag), self.slot.task), peer));
        Handle(self.holdings.receives.len() as u64 - 1)
    }

    fn arrival(&mut self, Handle(index): Handle) -> Result<Option<Arrival>, Cause> {
        let (state, (receive, peer)) = (self.lock()?, self.holdings.receives[index as usize]);
        match state.actor.matched(receive) {
            Some(message) if message.is_whole() => Ok(Some(message.arrival)),
            Some(message) => state.actor.check_connected(peer).map(|()| Some(message.arrival)),
            None => state.actor.check_speaking(peer).map(|()| None),
        }
    }

    fn read(&mut self, Handle(index): Handle, len: usize, sink: impl FnMut(&[u8])) -> Result<(), Cause> {
        let mut state = self.lock()?;
        let message = state.actor.matched(self.holdings.receives[index as usize].0);
        state.actor.read(message.expect("a collective's message is never withdrawn").key, len, sink);
        Ok(())
    }
}
