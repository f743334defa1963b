//! One collective call, from taking its number to handing over its result.

use std::{
    marker::PhantomData,
    ops::Range,
    sync::Arc,
    task::{self, Poll},
    time::Instant,
};

use rankwise_collectives::{Call, Collective, Kind, Progress, op::Operator};

use super::{
    Comm, Context,
    port::{Holdings, Port, Slot},
};
use crate::{
    Cause, Operation, Result, Work,
    buffer::{Data, Finished, Holder},
    driver::{Attempt, Waiter},
    request::Host,
};

/// A rank keeps this many workspaces for later calls.
const KEPT_WORKSPACES: usize = 8;

/// The memory that a collective needs, which the next one uses again.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    collective: Collective,
    holdings: Holdings,
}

/// A collective's operator, if it has one.
pub(super) trait MaybeOperator: Send {
    fn get(&self) -> Option<&dyn Operator>;
}

impl MaybeOperator for () {
    fn get(&self) -> Option<&dyn Operator> {
        None
    }
}

impl<O: Operator + Send> MaybeOperator for (O,) {
    fn get(&self) -> Option<&dyn Operator> {
        Some(&self.0)
    }
}

/// Decides whether this rank gets a result, given a way to make it.
pub(super) trait Delivery<T> {
    type Output;

    fn deliver(self, result: impl FnOnce() -> Result<T, Cause>) -> Result<Self::Output, Cause>;
}

pub(super) struct Always;
pub(super) struct OnlyIf(pub bool);
pub(super) struct Nothing;

impl<T> Delivery<T> for Nothing {
    type Output = ();

    fn deliver(self, _: impl FnOnce() -> Result<T, Cause>) -> Result<(), Cause> {
        Ok(())
    }
}

impl<T> Delivery<T> for Always {
    type Output = T;

    fn deliver(self, result: impl FnOnce() -> Result<T, Cause>) -> Result<T, Cause> {
        result()
    }
}

impl<T> Delivery<T> for OnlyIf {
    type Output = Option<T>;

    fn deliver(self, result: impl FnOnce() -> Result<T, Cause>) -> Result<Option<T>, Cause> {
        self.0.then(result).transpose()
    }
}

impl Comm {
    /// Gives a collective its number, now, so that calls match in the order of the program's text.
    pub(super) fn collective<F, D: Data<F>, O, R>(
        &mut self,
        kind: Kind,
        root: Option<usize>,
        data: D,
        operator: O,
        delivery: R,
    ) -> Operation<CollectiveCall<F, D::Holder, O, R>> {
        let name = kind.name();
        let kind = match kind {
            Kind::Gather if D::Holder::VARIES => Kind::Gatherv,
            Kind::Allgather if D::Holder::VARIES => Kind::Allgatherv,
            Kind::Alltoall if D::Holder::VARIES => Kind::Alltoallv,
            kind => kind,
        };
        let mut engine = Engine::open(self.context.clone());
        let held = data.hold().inspect_err(|cause| engine.close(Some(Err(cause))));
        let (held, outcome) =
            held.map_or_else(|cause| (None, Some(Err(cause))), |held| (Some((held, delivery)), None));
        Operation(CollectiveCall { engine, name, kind, root, held, operator, outcome, form: PhantomData })
    }
}

pub(super) struct CollectiveCall<F, H, O, R> {
    engine: Engine,
    name: &'static str,
    kind: Kind,
    root: Option<usize>,
    held: Option<(H, R)>,
    operator: O,
    outcome: Option<Result<Range<usize>, Cause>>,
    form: PhantomData<fn(F)>,
}

impl<F, H, O, R> Unpin for CollectiveCall<F, H, O, R> {}

impl<F, H: Holder<F>, O: MaybeOperator, R: Delivery<H::Output> + Send> Work for CollectiveCall<F, H, O, R> {
    type Output = R::Output;

    fn host(&self) -> Host<'_> {
        Host(&self.engine.context.host, self.name)
    }

    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        if let (None, Some((buffers, _))) = (&self.outcome, &mut self.held) {
            let mut call = Call { kind: self.kind, root: self.root, buffers, operator: self.operator.get() };
            self.outcome = Some(task::ready!(self.engine.poll(cx, &mut call)));
        }
        Poll::Ready(())
    }

    fn finish(&mut self) -> Result<R::Output> {
        let outcome = self.outcome.take().expect("an operation is not polled after its end");
        let output = outcome.and_then(|result| {
            let (held, delivery) = self.held.take().expect("a call keeps its data until it ends");
            delivery.deliver(|| held.finish(Finished { result, root: self.root.unwrap_or(0) }))
        });
        output.map_err(|cause| self.engine.context.error(self.name, cause))
    }
}

/// The part of a call that does not depend on its types. Dropping it early fails the call everywhere.
struct Engine {
    context: Arc<Context>,
    slot: Slot,
    waiter: Waiter,
    /// There until the call ends.
    workspace: Option<Box<Workspace>>,
    begun: bool,
}

impl Engine {
    fn open(context: Arc<Context>) -> Self {
        let mut state = context.host.lock();
        let task = state.actor.tasks.add();
        let (call, space) = state.actor.open_call(context.id, task);
        let workspace = Some(state.workspaces.pop().unwrap_or_default());
        drop(state);
        Self { context, slot: Slot { call, space, task }, waiter: Waiter::new(task), workspace, begun: false }
    }

    fn poll(&mut self, cx: &mut task::Context<'_>, call: &mut Call<'_>) -> Poll<Result<Range<usize>, Cause>> {
        let Workspace { collective, holdings } = &mut **self.workspace.as_mut().expect("the call is open");
        let Context { rank, group, map, forced, host, .. } = &*self.context;
        let context = rankwise_collectives::Context { rank: *rank, ranks: group.len(), map, forced };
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
    fn close(&mut self, outcome: Option<Result<(), &Cause>>) {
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
