//! A collective's messages, carried by the actor.

use rankwise_collectives::{Arrival, Contract, Exchange, Handle, Outgoing};

use crate::{
    Cause,
    actor::{CallKey, CommId, Envelope, Pattern, ReceiveKey, Sending, Site, Space, TaskKey},
    comm::Context,
    driver::{Access, State},
    trace::Traffic,
};

/// What a collective holds in the actor.
#[derive(Debug, Default)]
pub(super) struct Holdings {
    pub contract: Option<Contract>,
    pub traffic: Traffic,
    /// Tells the call from all others of this rank.
    serial: u64,
    receives: Vec<(ReceiveKey, usize)>,
    sends: Vec<u64>,
}

impl Holdings {
    pub fn release(&mut self, state: &mut State) {
        while let Some((receive, _)) = self.receives.pop() {
            state.actor.consume(receive);
        }
        while let Some(id) = self.sends.pop() {
            state.actor.withdraw(&mut state.node.peers, id, false);
        }
    }
}

/// A collective's identity in the actor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub call: CallKey,
    pub space: Space,
    pub task: TaskKey,
    pub site: Site,
}

impl Slot {
    /// An id that belongs to this call alone.
    pub fn id(&self, context: &Context) -> CommId {
        context.derive_id(&[b"n", &self.space.call.unwrap_or(0).to_le_bytes()])
    }
}

pub(super) struct Port<'a, 'r> {
    pub context: &'a Context,
    pub slot: &'a Slot,
    pub holdings: &'a mut Holdings,
    pub access: &'a mut Access<'r>,
    /// If so, the rank is locked only within each method.
    pub runs_user_code: bool,
}

impl Port<'_, '_> {
    #[inline]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut State, &mut Holdings) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        let state = self.access.state();
        state.actor.check_call(self.slot.call)?;
        let outcome = act(state, self.holdings);
        self.let_go();
        outcome
    }

    #[inline]
    pub fn let_go(&mut self) {
        if self.runs_user_code {
            self.access.release();
        }
    }

    #[inline]
    fn pattern(&self, from: usize, tag: u32) -> (usize, Pattern) {
        let peer = self.context.groups.all.peer(from);
        (peer, Pattern { space: self.slot.space, from: Some(peer as u32), tag: Some(tag) })
    }
}

impl Exchange for Port<'_, '_> {
    type Error = Cause;

    #[inline]
    fn lets_sinks_combine(&self) -> bool {
        !self.runs_user_code
    }

    fn declare(&mut self, contract: &Contract) -> Result<(), Cause> {
        let call = self.slot.call;
        self.with(|state, holdings| {
            (holdings.contract, holdings.serial) = (Some(*contract), state.actor.tick());
            state.actor.declare(call, contract);
            state.actor.check_call(call)
        })
    }

    #[inline]
    fn heard(&mut self) -> Result<Option<Contract>, Cause> {
        let call = self.slot.call;
        self.with(|state, _| Ok(state.actor.heard(call)))
    }

    fn peek(&mut self, from: usize, tag: u32) -> Result<Option<Arrival>, Cause> {
        let (peer, pattern) = self.pattern(from, tag);
        self.with(|state, _| match state.actor.probe(pattern) {
            Some(message) => Ok(Some(message.arrival)),
            None => state.actor.check_speaking(peer).map(|()| None),
        })
    }

    #[inline]
    fn write(
        &mut self,
        message: &mut Outgoing,
        ready: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Option<usize>, Cause> {
        let (Outgoing { to, tag, len, signature, twin, handle }, &Slot { space, task, site, .. }) =
            (*message, self.slot);
        let (to, id) = (self.context.groups.all.peer(to), handle.map(|Handle(id)| id));
        self.with(|state, holdings| {
            let envelope = Envelope { space, tag, signature, contract: holdings.contract, site };
            let twin = twin.map(|step| [holdings.serial, step.into()]);
            let mut sending =
                Sending { to, envelope, len, task, synchronous: false, private: true, twin, id };
            let written = state.actor.write(&mut state.node.peers, &mut sending, ready, fill);
            if let (None, Some(new)) = (id, sending.id) {
                holdings.sends.push(new);
            }
            if let Ok(taken) = written {
                holdings.traffic.sent += taken.unwrap_or(0);
                holdings.traffic.messages += u32::from(id.is_none());
            }
            message.handle = sending.id.map(Handle);
            written
        })
    }

    #[inline]
    fn expect(&mut self, from: usize, tag: u32) -> Handle {
        let ((peer, pattern), state) = (self.pattern(from, tag), self.access.state());
        state.node.peers.connect(peer);
        self.holdings.receives.push((state.actor.post(pattern, self.slot.task), peer));
        self.let_go();
        Handle(self.holdings.receives.len() as u64 - 1)
    }

    #[inline]
    fn arrival(&mut self, Handle(index): Handle) -> Result<Option<Arrival>, Cause> {
        let (receive, peer) = self.holdings.receives[index as usize];
        self.with(|state, _| match state.actor.matched(receive) {
            Some(message) if message.is_whole() => Ok(Some(message.arrival)),
            Some(message) => state.actor.check_connected(peer).map(|()| Some(message.arrival)),
            None => state.actor.check_speaking(peer).map(|()| None),
        })
    }

    #[inline]
    fn read(&mut self, Handle(index): Handle, len: usize, sink: impl FnMut(&[u8])) -> Result<(), Cause> {
        self.with(|state, holdings| {
            let message = state.actor.matched(holdings.receives[index as usize].0);
            state.actor.read(message.expect("a collective's message is never withdrawn").key, len, sink);
            holdings.traffic.received += len;
            Ok(())
        })
    }
}
