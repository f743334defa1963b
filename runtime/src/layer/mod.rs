//! Code of the user's around a communicator's collectives.

mod log;

use std::{fmt, future::poll_fn, ops::Range, pin::Pin, task::Poll};

pub use log::Log;
use rankwise_collectives::{Fault, Kind, Split, element::Element};

use crate::{
    Cause, Comm, Error, Result,
    buffer::{Buffer, read_elements},
    comm::Engine,
};

/// Wraps the collectives of one communicator. Layers stack: each delegates to the one below.
///
/// A layer runs wherever its call does, on a library thread if that was started.
///
/// ```
/// use rankwise::{Call, Kind, Layer, Result, op::Sum};
///
/// /// Turns every allreduce of `f64` into a mean.
/// struct Mean;
///
/// impl Layer for Mean {
///     async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
///         call.proceed().await?;
///         if call.operation() == Kind::Allreduce {
///             let means: Vec<_> = call.output::<f64>()?.iter().map(|sum| sum / call.size() as f64).collect();
///             call.set_output(means)?;
///         }
///         Ok(())
///     }
/// }
///
/// # rankwise::doctest(2, async |mut world| {
/// world.add_layer(Mean);
/// assert_eq!(world.allreduce(world.rank() as f64, Sum).await?, 0.5);
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// An error that a layer returns is the call's. If that comes before the call has proceeded, the
/// other ranks get it too.
pub trait Layer: Send + Sync + 'static {
    /// Handles one call: usually by doing something before and after [`Call::proceed`]. A layer that
    /// does not proceed stands in for the collective, on all ranks alike.
    fn wrap(&self, call: &mut Call<'_>) -> impl Future<Output = Result<()>> + Send;
}

type Wrapped<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

pub(crate) trait AnyLayer: Send + Sync {
    fn wrap<'a>(&'a self, call: &'a mut Call<'_>) -> Wrapped<'a>;
}

impl<L: Layer> AnyLayer for L {
    fn wrap<'a>(&'a self, call: &'a mut Call<'_>) -> Wrapped<'a> {
        Box::pin(Layer::wrap(self, call))
    }
}

/// A collective call, as a [`Layer`] sees it.
///
/// ```
/// use rankwise::{Call, Kind, Layer, Parts, Result};
///
/// /// Scatters bytes with plain messages.
/// struct ByHand;
///
/// impl Layer for ByHand {
///     async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
///         let bytes = call.bytes();
///         println!("#{} on {}: {bytes} bytes, root {:?}", call.number(), call.communicator(), call.root());
///         let (Kind::Scatter, Some(root), None) = (call.operation(), call.private_root(), call.remote_size()) else {
///             call.force("direct")?;
///             return call.proceed().await;
///         };
///         let own = call.private()?;
///         if call.rank() == root {
///             let mut rest = call.input::<u8>()?;
///             for (to, len) in (0..call.size()).zip(call.parts().unwrap()) {
///                 own.send(to, 0, Vec::from_iter(rest.drain(..len))).await?;
///             }
///         }
///         call.set_output(own.recv::<Vec<u8>>(root, 0).await?.0)
///     }
/// }
///
/// # rankwise::doctest(2, async |mut world| {
/// world.add_layer(ByHand);
/// assert_eq!(world.scatter(0, Parts::new(b"abc", [1, 2])).await?, [&b"a"[..], b"bc"][world.rank()]);
/// world.barrier().await
/// # });
/// ```
pub struct Call<'a> {
    engine: Engine,
    arguments: rankwise_collectives::Call<'a>,
    /// The number of layers below the one that has the call.
    below: usize,
    result: Option<Range<usize>>,
}

/// Passes a call through its communicator's layers, and gives the bytes that hold its result.
pub(crate) async fn run(engine: Engine, arguments: rankwise_collectives::Call<'_>) -> Result<Range<usize>> {
    let mut call = Call { below: engine.context.layers.len(), engine, arguments, result: None };
    call.engine.trace_start();
    let watcher = call.engine.watcher();
    let outcome = {
        let mut layers = std::pin::pin!(call.proceed());
        // A layer that stands in for the collective must hear if another rank's fails.
        poll_fn(|cx| match layers.as_mut().poll(cx) {
            Poll::Pending => watcher.poll_failure(cx).map(Err),
            // If the call itself has failed, a layer's error is only an effect of that.
            Poll::Ready(Err(effect)) => match watcher.poll_failure(cx) {
                Poll::Ready(cause) => Poll::Ready(Err(cause)),
                Poll::Pending => Poll::Ready(Ok(Err(effect))),
            },
            ready => ready.map(Ok),
        })
        .await
        .inspect_err(|cause| watcher.fail_layers(cause))
    };
    let outcome = outcome.unwrap_or_else(|cause| Err(call.error(cause)));
    call.engine.close(Some(outcome.as_ref().copied().map_err(Error::cause)));
    outcome.map(|()| call.result.unwrap_or_default())
}

impl Call<'_> {
    /// Runs the layers below this one, and then the collective.
    ///
    /// # Cancel safety
    ///
    /// That of [every collective](Comm#collectives).
    ///
    /// # Errors
    ///
    /// Theirs, or [`Cause::Invalid`] if the collective has run already.
    pub async fn proceed(&mut self) -> Result<()> {
        if let Some(below) = self.below.checked_sub(1) {
            let layer = self.engine.context.layers[below].clone();
            self.below = below;
            let outcome = layer.wrap(self).await;
            self.below = below + 1;
            return outcome;
        } else if !self.engine.is_open() {
            return Err(self.error(Fault::argument("self", "has proceeded already")));
        }
        let outcome = poll_fn(|cx| self.engine.poll(cx, &mut self.arguments, true)).await;
        self.result = Some(outcome.map_err(|cause| self.error(cause))?);
        Ok(())
    }

    /// The operation.
    pub fn operation(&self) -> Kind {
        self.arguments.kind
    }

    /// Its root, if it has one. On an intercommunicator, the other group's ranks count from
    /// [`size`](Self::size) on.
    pub fn root(&self) -> Option<usize> {
        self.arguments.root
    }

    /// The root's rank on the [`private`](Self::private) communicator.
    pub fn private_root(&self) -> Option<usize> {
        self.root().map(|root| self.engine.context.merged_rank(root))
    }

    /// The packed length in bytes of each part of the input, or else of the output, if the caller gave any.
    pub fn parts(&self) -> Option<Vec<usize>> {
        let (input, output) = self.arguments.buffers.splits();
        input.or(output).map(|split| split.lens().collect())
    }

    /// The communicator's name.
    pub fn communicator(&self) -> &str {
        &self.engine.context.name
    }

    /// How many collectives came before this one on the communicator.
    pub fn number(&self) -> u64 {
        self.engine.number()
    }

    /// The calling rank.
    pub fn rank(&self) -> usize {
        self.engine.context.rank
    }

    /// The number of ranks in the caller's group.
    pub fn size(&self) -> usize {
        self.engine.context.size()
    }

    /// The number of ranks in the other group, on an intercommunicator.
    pub fn remote_size(&self) -> Option<usize> {
        Some(self.engine.context.remote_size()).filter(|&size| size > 0)
    }

    /// The packed length of this rank's input, or of its one buffer if the call is in place.
    pub fn bytes(&mut self) -> usize {
        self.arguments
            .buffers
            .views()
            .map_or(0, |(input, output)| input.map_or(output.len(), |input| input.len()))
    }

    /// Uses the algorithm called `name` for this call, as [`Comm::force`] would.
    ///
    /// # Errors
    ///
    /// As for [`Comm::force`].
    pub fn force(&mut self, name: &str) -> Result<()> {
        self.engine.forced.set(self.arguments.kind, name).map_err(|fault| self.error(fault))
    }

    /// A copy of the input, or of the one buffer if the call is in place.
    ///
    /// # Errors
    ///
    /// [`Cause::Invalid`] if its elements are not of type `T`.
    pub fn input<T: Element>(&mut self) -> Result<Vec<T>> {
        let views = self.arguments.buffers.views();
        let copy = views.and_then(|(input, output)| read_elements(input.as_ref().unwrap_or(&output)));
        copy.map_err(|fault| self.error(fault))
    }

    /// A copy of the output.
    ///
    /// # Errors
    ///
    /// [`Cause::Invalid`] if its elements are not of type `T`.
    pub fn output<T: Element>(&mut self) -> Result<Vec<T>> {
        let copy = self.arguments.buffers.views().and_then(|(_, output)| read_elements(&output));
        copy.map_err(|fault| self.error(fault))
    }

    /// Replaces the output. Before a call in place proceeds, that is its input too. For a result that
    /// has a part for each rank, pass [`Parts`](crate::Parts).
    ///
    /// # Errors
    ///
    /// [`Cause::Invalid`] if the output has another type, or another length that it cannot change.
    pub fn set_output(&mut self, data: impl Buffer) -> Result<()> {
        let buffers = &mut *self.arguments.buffers;
        let mut copy = || {
            let (split, data) = (data.split(), data.view()?);
            if buffers.is_growable() && (split.is_some() || buffers.views()?.1.len() != data.len()) {
                let split = split.cloned().unwrap_or(Split::equal(data.len(), 1));
                split.check(split.parts(), data.len(), data.signature())?;
                buffers.resize(&split)?;
            }
            let mut output = buffers.views()?.1;
            if output.len() != data.len()
                || !(data.is_empty() || data.signature().matches(output.signature()))
            {
                let (given, room) =
                    (data.signature().amount(data.len()), output.signature().amount(output.len()));
                return Err(Fault::argument("data", format!("holds {given}, but the output {room}")));
            }
            output.write(0, &read_elements::<u8>(&data.signed(u8::SIGNATURE))?);
            Ok(output.len())
        };
        let len = copy().map_err(|fault| self.error(fault))?;
        self.result.get_or_insert(0..len);
        Ok(())
    }

    /// A communicator with the same ranks and no layers, whose messages belong to this call alone.
    /// On an intercommunicator it has the ranks of both groups.
    ///
    /// # Errors
    ///
    /// [`Cause::Invalid`] if this layer has it already.
    pub fn private(&self) -> Result<Comm> {
        self.engine
            .private_for_layer(self.below)
            .ok_or_else(|| self.error(Fault::argument("self", "is in use already")))
    }

    fn error(&self, cause: impl Into<Cause>) -> Error {
        self.engine.context.error(self.arguments.kind.name(), cause)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{} on {:?}", self.operation(), self.number(), self.communicator())
    }
}
