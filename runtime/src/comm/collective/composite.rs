//! Collectives that are made of other calls: users' own, and those that make communicators.

use std::{
    pin::Pin,
    task::{self, Poll},
};

use rankwise_collectives::{Contract, Fault, Kind};

use super::Engine;
use crate::{
    Cause, Comm, Mailbox, Operation, Result, Work, actor::CommId, comm::context::Groups, request::Host,
};

impl Comm {
    /// Runs a collective of your own. `body` gets a communicator with the same ranks, whose messages
    /// and collectives belong to this call alone.
    ///
    /// Like any collective it takes its place in the order now, can be started, and fails on every
    /// rank if it fails or is dropped on one. A started one runs on a library thread, with tokio's
    /// timers at hand. No [`Layer`](crate::Layer) sees it.
    ///
    /// ```
    /// use rankwise::{Comm, Result};
    ///
    /// /// Gives each rank the value of the rank before it.
    /// async fn rotate(ring: Comm, value: u32) -> Result<u32> {
    ///     let (me, ranks) = (ring.rank(), ring.size());
    ///     ring.send((me + 1) % ranks, 0, value).await?;
    ///     Ok(ring.recv((me + ranks - 1) % ranks, 0).await?.0)
    /// }
    ///
    /// # rankwise::doctest(3, async |mut world| {
    /// let value = world.rank() as u32;
    /// let request = world.custom("rotate", move |ring| rotate(ring, value)).start();
    /// assert_eq!(request.await?, (value + 2) % 3);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of `body` and of [every collective](Comm#collectives).
    #[track_caller]
    pub fn custom<T, B, F>(
        &mut self,
        name: &'static str,
        body: B,
    ) -> Operation<impl Work<Output = T> + use<T, B, F>>
    where
        T: Send,
        B: FnOnce(Self) -> F,
        F: Future<Output = Result<T>> + Send,
    {
        self.composite(Contract::named(Kind::Custom, name), name, self.context.groups.clone(), body)
    }

    /// Counts a call that makes a communicator without a message, and gives it an id.
    #[track_caller]
    pub(in crate::comm) fn construct(
        &mut self,
        name: &'static str,
        checked: Result<(), Fault>,
    ) -> Result<CommId> {
        let mut engine = Engine::open(self.context.clone(), name);
        engine.trace_start();
        let outcome = checked
            .map_err(Cause::from)
            .and_then(|()| engine.declare(Contract::named(Kind::Construct, name)));
        engine.close(Some(outcome.as_ref().copied()));
        outcome.map(|()| engine.id()).map_err(|cause| self.context.error(name, cause))
    }

    /// A call that needs messages to make a communicator. `body` gets one for those, of all ranks of
    /// either group, and the parent for what it makes.
    #[track_caller]
    pub(in crate::comm) fn construct_with<T, B, F>(
        &mut self,
        name: &'static str,
        body: B,
    ) -> Operation<impl Work<Output = T> + use<T, B, F>>
    where
        T: Send,
        B: FnOnce(Self, Mailbox) -> F,
        F: Future<Output = Result<T>> + Send,
    {
        let (parent, all) = (self.mailbox.clone(), self.context.groups.merged());
        self.composite(Contract::named(Kind::Construct, name), name, all, |private| body(private, parent))
    }

    #[track_caller]
    fn composite<T, F>(
        &mut self,
        contract: Contract,
        name: &'static str,
        groups: Groups,
        body: impl FnOnce(Self) -> F,
    ) -> Operation<Composite<T, F>> {
        let engine = Engine::open(self.context.clone(), name);
        // If the contract does not hold, the first poll finds that out.
        engine.declare(contract).ok();
        let private = engine.private(engine.id(), groups).expect("the call is new");
        Operation(Composite {
            engine,
            name,
            body: Some(Box::pin(body(private))),
            outcome: None,
            is_polled: false,
        })
    }
}

struct Composite<T, F> {
    engine: Engine,
    name: &'static str,
    body: Option<Pin<Box<F>>>,
    outcome: Option<Result<T>>,
    is_polled: bool,
}

impl<T, F> Unpin for Composite<T, F> {}

impl<T: Send, F: Future<Output = Result<T>> + Send> Work for Composite<T, F> {
    type Output = T;

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Err(_)))
    }

    fn host(&self) -> Host<'_> {
        Host(&self.engine.context.host, self.name)
    }

    fn runs_user_code(&self) -> bool {
        true
    }

    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let Some(body) = &mut self.body else { return Poll::Ready(()) };
        if !std::mem::replace(&mut self.is_polled, true) {
            self.engine.trace_start();
        }
        let watcher = self.engine.watcher();
        let failure =
            |cx: &mut _| watcher.poll_failure(cx).map(|cause| self.engine.context.error(self.name, cause));
        let outcome = match failure(cx) {
            // If the call itself has failed meanwhile, the body's error is only an effect of that.
            Poll::Pending => task::ready!(body.as_mut().poll(cx)).map_err(|effect| match failure(cx) {
                Poll::Ready(error) => error,
                Poll::Pending => effect,
            }),
            Poll::Ready(error) => Err(error),
        };
        self.engine.close(Some(outcome.as_ref().map(|_| ()).map_err(crate::Error::cause)));
        if let Err(error) = &outcome {
            // The calls that are dropped with the body are no news to the other ranks.
            self.engine.context.host.lock().actor.fail_private_calls(self.engine.id(), error.cause());
        }
        (self.body, self.outcome) = (None, Some(outcome));
        Poll::Ready(())
    }

    fn finish(&mut self) -> Result<T> {
        self.outcome.take().expect("an operation is not polled after its end")
    }
}
