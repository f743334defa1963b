//! The part of a collective call that does not depend on its types.

use std::{
    ops::Range,
    sync::Arc,
    task::{self, Poll},
};

use rankwise_collectives::{Call, Collective, Contract, Fault, Forced, Map, Progress};

use super::port::{Holdings, Port, Slot};
use crate::{
    Cause, Comm, Mailbox,
    actor::{Actor, CallKey, CommId, Life},
    comm::{
        Context,
        context::{Groups, hash_id},
    },
    driver::{self, Attempt, State, Waiter},
    trace::{Mark, Subject},
};

/// A rank keeps this many workspaces for later calls.
const KEPT_WORKSPACES: usize = 8;

/// The memory that a collective needs, which the next one uses again.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    collective: Collective,
    holdings: Holdings,
    map: Arc<Map>,
}

impl Workspace {
    /// Takes up the call's map, and says whether that is known yet.
    fn find_map(&mut self, actor: &mut Actor, call: CallKey) -> bool {
        let map = actor.map_for(call);
        map.filter(|map| !Arc::ptr_eq(map, &self.map)).inspect(|&map| self.map = map.clone());
        map.is_some()
    }
}

/// A call's place among its communicator's. Dropping it before the end fails the call everywhere.
pub(crate) struct Engine {
    pub context: Arc<Context>,
    pub forced: Forced,
    open: Open,
}

/// What a call holds in its rank.
struct Open {
    slot: Slot,
    waiter: Waiter,
    /// There until the call ends.
    workspace: Option<Box<Workspace>>,
    has_map: bool,
    has_begun: bool,
    shares_link: bool,
    mark: Option<Mark>,
}

impl Engine {
    #[track_caller]
    pub(super) fn open(context: Arc<Context>, name: &'static str) -> Self {
        let mut state = context.host.lock();
        let task = state.actor.tasks.add();
        let (call, space, site) = state.actor.open_call(context.id, task, std::panic::Location::caller());
        let mut workspace = state.workspaces.pop().unwrap_or_default();
        let has_map = state.actor.check_call(call).is_ok() && workspace.find_map(&mut state.actor, call);
        drop(state);
        let mark = context.trace_call(
            name,
            std::panic::Location::caller(),
            Subject::Number(space.call.unwrap_or(0)),
        );
        let (slot, waiter) = (Slot { call, space, task, site }, Waiter::new(task));
        Self {
            forced: context.forced,
            context,
            open: Open {
                slot,
                waiter,
                workspace: Some(workspace),
                has_map,
                has_begun: false,
                shares_link: false,
                mark,
            },
        }
    }

    /// Moves the call into a new engine, and leaves this one closed.
    pub(super) fn hand_over(&mut self) -> Self {
        let (waiter, workspace) = (Waiter::new(self.open.slot.task), self.open.workspace.take());
        Self {
            context: self.context.clone(),
            forced: self.forced,
            open: Open { waiter, workspace, ..self.open },
        }
    }

    /// How many collectives came before this one.
    pub fn number(&self) -> u64 {
        self.open.slot.space.call.unwrap_or(0)
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.workspace.is_some()
    }

    pub(super) fn id(&self) -> CommId {
        self.open.slot.id(&self.context)
    }

    /// A communicator for this call's own messages.
    pub(super) fn private(&self, id: CommId, groups: Groups) -> Option<Comm> {
        let context = self.context.open(id, &self.context.name, groups, Life::Private)?;
        // It keeps no rank in the job: the call that it belongs to does.
        Some(Comm { mailbox: Mailbox { context: Arc::new(context), session: None } })
    }

    /// A communicator of all ranks for the layer that has `below` others under it.
    pub fn private_for_layer(&self, below: usize) -> Option<Comm> {
        self.private(layer_id(self.id(), below), self.context.groups.merged())
    }

    /// Gives a call that runs no algorithm its contract.
    pub(super) fn declare(&self, contract: Contract) -> Result<(), Cause> {
        let actor = &mut self.context.host.lock().actor;
        actor.declare(self.open.slot.call, &contract);
        actor.check_call(self.open.slot.call)
    }

    /// Notes that a call is being polled, where that may not reach its algorithm at once.
    pub fn trace_start(&self) {
        self.context.trace_start(self.open.mark);
    }

    pub fn watcher(&self) -> Watcher {
        Watcher { context: self.context.clone(), slot: self.open.slot }
    }

    /// Runs the call's algorithm, and closes the call at its end.
    pub fn poll(
        &mut self,
        cx: &mut task::Context<'_>,
        call: &mut Call<'_>,
        runs_user_code: bool,
    ) -> Poll<Result<Range<usize>, Cause>> {
        let Open { slot, waiter, workspace, has_map, has_begun, shares_link, mark } = &mut self.open;
        let workspace = workspace.as_mut().expect("the call is open");
        let (ours @ Context { rank, groups, neighbors, .. }, forced) = (&*self.context, &self.forced);
        let (ranks, remote) = (ours.size(), ours.remote_size());
        let (is_second, neighbors, access) =
            (remote > 0 && groups.is_second(), neighbors.as_ref(), &mut ours.host.access());
        let mut outcome = task::ready!(waiter.poll_fallible(access, cx, |access| {
            if !*has_map {
                let actor = &mut access.state().actor;
                actor.check_call(slot.call)?;
                *has_map = workspace.find_map(actor, slot.call);
                return Ok(if *has_map { Attempt::Moved } else { Attempt::Stuck });
            }
            let Workspace { collective, holdings, map } = &mut **workspace;
            let context = rankwise_collectives::Context {
                rank: *rank,
                ranks,
                remote,
                is_second,
                neighbors,
                map,
                forced,
                receive_limit: ours.host.receive_limit,
            };
            let port = &mut Port { context: ours, slot, holdings, access, runs_user_code };
            port.let_go();
            if !std::mem::replace(has_begun, true) {
                ours.trace_start(*mark);
                // Checking layouts and making room for a result may take long.
                port.access.release();
                collective.begin(port, context, call)?;
                if let Some(senders) = collective.link_sharers(*rank) {
                    *shares_link = true;
                    port.access.state().node.peers.network.share_uplink(senders, driver::now());
                    port.let_go();
                }
            }
            collective.turn(port, context, call).map(|progress| match progress {
                Progress::Done => Attempt::Done(collective.result()),
                Progress::Moved => Attempt::Moved,
                Progress::Stuck => Attempt::Stuck,
            })
        }));
        if let Err(Cause::Invalid(Fault::Length { from, calls, .. } | Fault::Type { from, calls, .. })) =
            &mut outcome
        {
            *calls = access.state().actor.show_both(slot.space, ours.peer("from", *from).ok());
        }
        self.open.close(ours, access.state(), Some(outcome.as_ref().map(|_| ())));
        Poll::Ready(outcome)
    }

    /// Ends the call, which was cancelled if it has no outcome.
    #[inline]
    pub fn close(&mut self, outcome: Option<Result<(), &Cause>>) {
        if self.is_open() {
            self.open.close(&self.context, &mut self.context.host.lock(), outcome);
        }
    }
}

impl Open {
    fn close(&mut self, context: &Context, state: &mut State, outcome: Option<Result<(), &Cause>>) {
        let Some(mut workspace) = self.workspace.take() else { return };
        self.waiter.release(state);
        if self.shares_link {
            state.node.peers.network.share_uplink(1, driver::now());
        }
        let Holdings { contract, traffic, .. } = &mut workspace.holdings;
        if self.mark.is_some() {
            let algorithm = contract.take().and_then(|contract| contract.algorithm());
            context.trace_end(&mut self.mark, algorithm.unwrap_or_default(), *traffic, outcome);
        }
        *traffic = Default::default();
        workspace.holdings.release(state);
        state.actor.close_call(self.slot.call, outcome);
        if state.workspaces.len() < KEPT_WORKSPACES {
            state.workspaces.push(workspace);
        }
        if !matches!(outcome, Some(Ok(()))) {
            state.flush(driver::now());
        }
    }
}

impl Drop for Engine {
    #[inline]
    fn drop(&mut self) {
        self.close(None);
    }
}

/// Waits for a call to fail, on behalf of code that runs in place of its algorithm.
pub(crate) struct Watcher {
    context: Arc<Context>,
    slot: Slot,
}

fn layer_id(call: CommId, below: usize) -> CommId {
    hash_id(call, &[&(below as u64).to_le_bytes()])
}

impl Watcher {
    /// Ends the layers' private calls here, so that dropping them is no news to the other ranks.
    pub fn fail_layers(&self, cause: &Cause) {
        for below in 0..self.context.layers.len() {
            let id = layer_id(self.slot.id(&self.context), below);
            self.context.host.lock().actor.fail_private_calls(id, cause);
        }
    }

    pub fn poll_failure(&self, cx: &mut task::Context<'_>) -> Poll<Cause> {
        let mut state = self.context.host.lock();
        let earlier = state.actor.tasks.set_waker(self.slot.task, Some(cx.waker().clone()));
        let checked = state.actor.check_call(self.slot.call);
        drop((state, earlier));
        checked.err().map_or(Poll::Pending, Poll::Ready)
    }
}
