//! A collective call with its typed arguments, from taking its number to handing over its result.

use std::{
    marker::PhantomData,
    ops::Range,
    pin::Pin,
    task::{self, Poll, ready},
};

use rankwise_collectives::{Call, Kind};

use super::Engine;
use crate::{
    Cause, Comm, Operation, Result, Work,
    buffer::{Finished, Holder},
    foreign::Collective,
    layer,
    request::Host,
};

/// Decides whether this rank gets a result, given a way to make it.
pub(in crate::comm) trait Delivery<T> {
    type Output;

    fn deliver(self, result: impl FnOnce() -> Result<T, Cause>) -> Result<Self::Output, Cause>;
}

pub(in crate::comm) struct Always;
pub(in crate::comm) struct OnlyIf(pub bool);
pub(in crate::comm) struct Nothing;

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
    /// Makes a collective call that is chosen at run time. [`foreign`](crate::foreign) has an example.
    ///
    /// Its errors and cancel safety are those of the method that its kind names.
    #[inline]
    #[track_caller]
    pub fn call(
        &mut self,
        root: Option<usize>,
        call: Collective,
    ) -> Operation<impl Work<Output = ()> + use<>> {
        self.collective(call.kind, root, call.hold(root.is_some()), Nothing)
    }

    /// Takes a collective's number, and no part in it.
    #[track_caller]
    pub(in crate::comm) fn skip(&mut self) {
        Engine::open(self.context.clone(), "stand_by").close(Some(Ok(())));
    }

    /// Gives a collective its number, now, so that calls match in the order of the program's text.
    #[inline]
    #[track_caller]
    pub(in crate::comm) fn collective<F, H: Holder<F>, R: Delivery<H::Output> + Send>(
        &mut self,
        kind: Kind,
        root: Option<usize>,
        held: Result<H, Cause>,
        delivery: R,
    ) -> Operation<impl Work<Output = R::Output> + use<F, H, R>> {
        let mut engine = Engine::open(self.context.clone(), kind.name());
        let (held, stage) = match held {
            Ok(held) if self.context.layers.is_empty() => (Some(held), Stage::Plain),
            Ok(held) => (None, Stage::Layered(Box::pin(layered(engine.hand_over(), kind, root, held)))),
            Err(cause) => {
                engine.close(Some(Err(&cause)));
                (None, Stage::Ended(Err(self.context.error(kind.name(), cause))))
            }
        };
        Operation(CollectiveCall {
            engine,
            kind,
            root,
            held,
            stage,
            delivery: Some(delivery),
            form: PhantomData,
        })
    }
}

async fn layered<F, H: Holder<F>>(engine: Engine, kind: Kind, root: Option<usize>, mut held: H) -> Ending<H> {
    let (buffers, operator) = held.parts();
    match layer::run(engine, Call { kind, root, buffers, operator }).await {
        Ok(result) => Ok((held, result)),
        Err(error) => Err(error.carrying(held.give_back())),
    }
}

/// The buffers, and the packed bytes of the output that hold the result.
type Ending<H> = Result<(H, Range<usize>)>;

enum Stage<L> {
    Plain,
    Layered(Pin<Box<L>>),
    Ended(Result<Range<usize>>),
    Finished,
}

struct CollectiveCall<F, H, L, R> {
    engine: Engine,
    kind: Kind,
    root: Option<usize>,
    /// The buffers, unless layers have them.
    held: Option<H>,
    stage: Stage<L>,
    delivery: Option<R>,
    form: PhantomData<fn(F)>,
}

impl<F, H, L, R> Unpin for CollectiveCall<F, H, L, R> {}

impl<F, H, L, R> Work for CollectiveCall<F, H, L, R>
where
    H: Holder<F>,
    L: Future<Output = Ending<H>> + Send,
    R: Delivery<H::Output> + Send,
{
    type Output = R::Output;

    fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Ended(Err(_)))
    }

    fn host(&self) -> Host<'_> {
        Host(&self.engine.context.host, self.kind.name())
    }

    fn runs_user_code(&self) -> bool {
        self.held.as_ref().is_some_and(H::runs_user_code) || matches!(self.stage, Stage::Layered(_))
    }

    #[inline]
    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let ending = match (&mut self.stage, &mut self.held) {
            (Stage::Plain, Some(held)) => {
                let runs_user_code = held.runs_user_code();
                let (buffers, operator) = held.parts();
                let call = &mut Call { kind: self.kind, root: self.root, buffers, operator };
                ready!(self.engine.poll(cx, call, runs_user_code))
                    .map_err(|cause| self.engine.context.error(self.kind.name(), cause))
            }
            (Stage::Layered(layers), held) => ready!(layers.as_mut().poll(cx)).map(|(back, result)| {
                *held = Some(back);
                result
            }),
            _ => return Poll::Ready(()),
        };
        self.stage = Stage::Ended(ending);
        Poll::Ready(())
    }

    #[inline]
    fn finish(&mut self) -> Result<R::Output> {
        let stage = std::mem::replace(&mut self.stage, Stage::Finished);
        let (Stage::Ended(ending), Some(delivery)) = (stage, self.delivery.take()) else {
            panic!("an operation is not polled after its end");
        };
        let result =
            ending.map_err(|error| error.carrying(self.held.take().into_iter().flat_map(H::give_back)))?;
        let context = &self.engine.context;
        let held = self.held.take().expect("a call that succeeds has its buffers");
        let root = self.root.map_or(0, |root| root.checked_sub(context.size()).unwrap_or(root));
        let senders = context
            .neighbors
            .as_ref()
            .filter(|_| self.kind.is_among_neighbors())
            .map(|edges| edges.senders());
        let output = delivery.deliver(|| held.finish(Finished { result, root, kind: self.kind, senders }));
        output.map_err(|cause| context.error(self.kind.name(), cause))
    }
}
