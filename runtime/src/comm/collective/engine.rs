//! The part of a collective call that does not depend on its types.

use std::{
    ops::Range,
    sync::Arc,
    task::{self, Poll},
    time::Instant,
};

use rankwise_collectives::{Call, Collective, Contract, Forced, Progress};

use super::port::{Holdings, Port, Slot};
use crate::{
    Cause, Comm, Mailbox,
    actor::{CommId, Life},
    comm::{
        Context,
        context::{Groups, hash_id},
    },
    driver::{Attempt, Rank, Waiter},
};

/// A rank keeps this many workspaces for later calls.
const KEPT_WORKSPACES: usize = 8;

/// The memory that a collective needs, which the next one uses again.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    collective: Collective,
    holdings: Holdings,
}

/// A call's place among its communicator's. Dropping it before the end fails the call everywhere.
pub(crate) struct Engine {
    pub context: Arc<Context>,
    pub forced: Forced,
    slot: Slot,
    waiter: Waiter,
    /// There until the call ends.
    workspace: Option<Box<Workspace>>,
    begun: bool,
}

impl Engine {
    pub(super) fn open(context: Arc<Context>) -> Self {
        let mut state = context.host.lock();
        let task = state.actor.tasks.add();
        let (call, space) = state.actor.open_call(context.id, task);
        let workspace = Some(state.workspaces.pop().unwrap_or_default());
        drop(state);
        let (slot, waiter) = (Slot { call, space, task }, Waiter::new(task));
        Self { forced: context.forced, context, slot, waiter, workspace, begun: false }
    }

    /// Moves the call into a new engine, and leaves this one closed.
    pub(super) fn hand_over(&mut self) -> Self {
        let (context, waiter) = (self.context.clone(), Waiter::new(self.slot.task));
        Self { context, waiter, workspace: self.workspace.take(), ..*self }
    }

    /// How many collectives came before this one.
    pub fn number(&self) -> u64 {
        self.slot.space.call.unwrap_or(0)
    }

    pub fn is_open(&self) -> bool {
        self.workspace.is_some()
    }

    /// An id that belongs to this call alone.
    pub(super) fn id(&self) -> CommId {
        self.context.derive_id(&[b"n", &self.number().to_le_bytes()])
    }

    /// A communicator for this call's own messages.
    pub(super) fn private(&self, id: CommId, groups: Groups) -> Option<Comm> {
        let context = self.context.open(id, &self.context.name, groups, Life::Private)?;
        // It keeps no rank in the job: the call that it belongs to does.
        Some(Comm { mailbox: Mailbox { context: Arc::new(context), session: None } })
    }

    /// A communicator of all ranks for the layer that has `below` others under it.
    pub fn private_for_layer(&self, below: usize) -> Option<Comm> {
        self.private(hash_id(self.id(), &[&(below as u64).to_le_bytes()]), self.context.groups.merged())
    }

    /// Gives a call that runs no algorithm its contract.
    pub(super) fn declare(&self, contract: Contract) -> Result<(), Cause> {
        let actor = &mut self.context.host.lock().actor;
        actor.declare(self.slot.call, contract);
        actor.check_call(self.slot.call)
    }

    pub fn watcher(&self) -> Watcher {
        Watcher { host: self.context.host.clone(), slot: self.slot }
    }

    /// Runs the call's algorithm, and closes the call at its end.
    pub fn poll(
        &mut self,
        cx: &mut task::Context<'_>,
        call: &mut Call<'_>,
    ) -> Poll<Result<Range<usize>, Cause>> {
        let Workspace { collective, holdings } = &mut **self.workspace.as_mut().expect("the call is open");
        let Context { rank, groups, map, neighbors, host, .. } = &*self.context;
        let context = rankwise_collectives::Context {
            rank: *rank,
            ranks: self.context.size(),
            remote: self.context.remote_size(),
            is_second: groups.is_second(),
            neighbors: neighbors.as_ref(),
            map,
            forced: &self.forced,
        };
        let mut port = Port { context: &self.context, slot: self.slot, holdings };
        let outcome = task::ready!(self.waiter.poll(host, cx, || {
            let begun = if std::mem::replace(&mut self.begun, true) {
                Ok(())
            } else {
                collective.begin(&mut port, context, call)
            };
            match begun.and_then(|()| collective.turn(&mut port, context, call)) {
                Ok(Progress::Done) => Attempt::Done(Ok(collective.result())),
                Ok(Progress::Moved) => Attempt::Moved,
                Ok(Progress::Stuck) => Attempt::Stuck,
                Err(cause) => Attempt::Done(Err(cause)),
            }
        }));
        self.close(Some(outcome.as_ref().map(|_| ())));
        Poll::Ready(outcome)
    }

    /// Ends the call, which was cancelled if it has no outcome.
    pub fn close(&mut self, outcome: Option<Result<(), &Cause>>) {
        let Some(mut workspace) = self.workspace.take() else { return };
        let state = &mut *self.context.host.lock();
        self.waiter.release(state);
        workspace.holdings.release(state);
        state.actor.close_call(self.slot.call, outcome);
        if state.workspaces.len() < KEPT_WORKSPACES {
            state.workspaces.push(workspace);
        }
        if outcome != Some(Ok(())) {
            state.flush(Instant::now());
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.close(None);
    }
}

/// Waits for a call to fail, on behalf of code that runs in place of its algorithm.
pub(crate) struct Watcher {
    host: Arc<Rank>,
    slot: Slot,
}

impl Watcher {
    pub fn poll_failure(&self, cx: &mut task::Context<'_>) -> Poll<Cause> {
        let mut state = self.host.lock();
        let earlier = state.actor.tasks.set_waker(self.slot.task, Some(cx.waker().clone()));
        let checked = state.actor.check_call(self.slot.call);
        drop((state, earlier));
        checked.err().map_or(Poll::Pending, Poll::Ready)
    }
}
