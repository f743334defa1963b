//! Receiving one message.

use std::{
    sync::Arc,
    task::{self, Poll},
    time::Instant,
};

use rankwise_collectives::{Fault, element::Element};

use super::{Comm, Context};
use crate::{
    Cause, Operation, Result, Work,
    actor::{Matched, MessageKey, Pattern, ReceiveKey},
    buffer::{BufferMut, Receivable},
    driver::{Attempt, State, Waiter},
    request::Host,
};

/// The most that is copied while the rank is locked.
const TURN: usize = 256 << 10;

/// As a receive's source or tag: whichever comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Any;

/// Whom a receive listens to: a rank, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Source(Option<usize>);

/// Which tag a receive takes: a number, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag(Option<u32>);

macro_rules! wildcard {
    ($($name:ident($number:ty)),*) => {$(
        impl From<$number> for $name {
            fn from(number: $number) -> Self {
                Self(Some(number))
            }
        }

        impl From<Any> for $name {
            fn from(_: Any) -> Self {
                Self(None)
            }
        }
    )*};
}

wildcard!(Source(usize), Tag(u32));

/// What a receive got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: u32,
    /// The number of elements, or of bytes for an encoded value.
    pub count: usize,
}

impl Comm {
    /// Receives the oldest message that has this source and tag, whatever its length.
    ///
    /// ```
    /// # use rankwise::{Any, Serde};
    /// # rankwise::doctest(2, async |world| {
    /// world.send(1 - world.rank(), 3, Serde("hello")).await?;
    /// let (Serde(text), status) = world.recv::<Serde<String>>(Any, Any).await?;
    /// assert_eq!((&*text, status.source, status.tag), ("hello", 1 - world.rank(), 3));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Nothing is lost. The message regains its place, and goes to the next receive that matches.
    ///
    /// # Errors
    ///
    /// - [`Cause::Invalid`]: there is no such rank, or the message has another type or does not fit.
    ///   The message stays for another receive; one of [`Raw`](crate::Raw) bytes takes any.
    /// - [`Cause::Serde`]: the message does not decode. It is dropped.
    /// - [`Cause::PeerLeft`], [`Cause::PeerLost`]: the source is gone. For [`Any`]: a rank has
    ///   failed, or all others have left.
    pub fn recv<R: Receivable>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Operation<Recv<R::Buffer, R>> {
        self.receive(from.into(), tag.into(), R::blank(), true, R::decode)
    }

    /// Receives into `buffer`, and gives it back. A `Vec` takes the message's length; any other
    /// buffer may be longer than the message.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// world.send(1 - world.rank(), 0, [1u8, 2]).await?;
    /// let mut room = [0u8; 3];
    /// let (_, status) = world.recv_into(1 - world.rank(), 0, &mut room).await?;
    /// assert_eq!((room, status.count), ([1, 2, 0], 2));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for [`recv`](Self::recv). The buffer may hold any part of the message.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub fn recv_into<B: BufferMut>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: B,
    ) -> Operation<Recv<B, B>> {
        self.receive(from.into(), tag.into(), buffer, false, |buffer, _| Ok(buffer))
    }

    fn receive<B: BufferMut, T>(
        &self,
        from: Source,
        tag: Tag,
        buffer: B,
        exact: bool,
        decode: fn(B, usize) -> Result<T, Cause>,
    ) -> Operation<Recv<B, T>> {
        let context = self.context.clone();
        let from = from.0.map(|rank| context.peer("from", rank).map(|peer| peer as u32)).transpose();
        let pattern = Pattern { space: context.messages(), from: from.clone().unwrap_or(None), tag: tag.0 };
        let outcome = from.err().map(|fault| Err(fault.into()));
        Operation(Recv { context, pattern, buffer: Some(buffer), exact, decode, posted: None, outcome })
    }
}

/// The [`Work`] of a receive into a `B` that gives a `T`.
pub struct Recv<B: BufferMut, T> {
    context: Arc<Context>,
    pattern: Pattern,
    buffer: Option<B>,
    /// Whether the message must fill the buffer.
    exact: bool,
    decode: fn(B, usize) -> Result<T, Cause>,
    posted: Option<(Waiter, Posted)>,
    outcome: Option<Result<Status, Cause>>,
}

struct Posted {
    key: ReceiveKey,
    /// The message that the buffer was checked against.
    fitted: Option<MessageKey>,
}

impl<B: BufferMut, T> Unpin for Recv<B, T> {}

impl<B: BufferMut, T> Work for Recv<B, T> {
    type Output = (T, Status);
    const IS_RECEIVE: bool = true;

    fn host(&self) -> Host<'_> {
        Host(&self.context.host, "recv")
    }

    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        let Self { context, pattern, buffer: Some(buffer), exact, posted, outcome: outcome @ None, .. } =
            self
        else {
            return Poll::Ready(());
        };
        if let (None, Err(fault)) = (&posted, buffer.view_mut()) {
            *outcome = Some(Err(fault.into()));
            return Poll::Ready(());
        }
        let (waiter, posted) = posted.get_or_insert_with(|| {
            let mut state = context.host.lock();
            let task = state.actor.tasks.add();
            pattern.from.inspect(|&peer| state.node.peers.connect(peer as usize));
            (Waiter::new(task), Posted { key: state.actor.post(*pattern, task), fitted: None })
        });
        let attempt = || {
            posted.attempt(context, pattern, buffer, *exact).unwrap_or_else(|cause| Attempt::Done(Err(cause)))
        };
        *outcome = Some(task::ready!(waiter.poll(&context.host, cx, attempt)));
        Poll::Ready(())
    }

    fn finish(&mut self) -> Result<(T, Status)> {
        let outcome = self.outcome.take().expect("an operation is not polled after its end");
        self.close(outcome.is_ok());
        let buffer = self.buffer.take().expect("a receive keeps its buffer until it ends");
        let decoded = outcome.and_then(|status| Ok(((self.decode)(buffer, status.source)?, status)));
        decoded.map_err(|cause| self.context.error("recv", cause))
    }
}

impl<B: BufferMut, T> Recv<B, T> {
    /// Ends the receive. Unless it is `delivered`, what was read goes back into the message.
    fn close(&mut self, delivered: bool) {
        let Some((waiter, Posted { key, .. })) = self.posted.take() else { return };
        let host = &self.context.host;
        let mut read = Vec::new();
        if !delivered {
            let len = host.lock().actor.matched(key).map_or(0, |message| message.read);
            if let (1.., Some(Ok(view))) = (len, self.buffer.as_ref().map(B::view)) {
                read.resize(len, 0);
                view.read(0, &mut read);
            }
        }
        let state = &mut *host.lock();
        waiter.release(state);
        if delivered {
            state.actor.consume(key);
        } else {
            state.actor.give_back(key, read);
            state.flush(Instant::now());
        }
    }
}

impl<B: BufferMut, T> Drop for Recv<B, T> {
    fn drop(&mut self) {
        self.close(false);
    }
}

impl Posted {
    fn attempt<B: BufferMut>(
        &mut self,
        context: &Context,
        pattern: &Pattern,
        buffer: &mut B,
        exact: bool,
    ) -> Result<Attempt<Result<Status, Cause>>, Cause> {
        loop {
            let mut state = context.host.lock();
            let Some(message) = state.actor.matched(self.key) else {
                return check_possible(&state, context, pattern).map(|()| Attempt::Stuck);
            };
            let source = context.group.rank_of(message.from).unwrap_or(message.from);
            if self.fitted != Some(message.key) {
                drop(state);
                fit(buffer, &message, source, exact)?;
                self.fitted = Some(message.key);
                continue;
            }
            // Copying a returned message piece by piece, only to copy it back, could go on for ever.
            let len =
                if message.returned && !message.is_whole() { 0 } else { message.arrival.available.min(TURN) };
            let (mut view, mut at) = (buffer.view_mut()?, message.read);
            state.actor.read(message.key, len, |bytes| {
                view.write(at, bytes);
                at += bytes.len();
            });
            if at == message.arrival.len {
                let count = at / if view.unit() == 1 { 1 } else { B::Element::PACKED };
                return Ok(Attempt::Done(Ok(Status { source, tag: message.tag, count })));
            } else if len == 0 {
                state.actor.check_connected(message.from)?;
                return Ok(Attempt::Stuck);
            } else if !message.is_whole() {
                return Ok(Attempt::Moved);
            }
        }
    }
}

/// Fails if no message that fits the pattern can come any more.
fn check_possible(state: &State, context: &Context, pattern: &Pattern) -> Result<(), Cause> {
    state.actor.check_running()?;
    match pattern.from {
        Some(peer) => state.actor.check_speaking(peer as usize),
        // A message to itself may be on its way.
        None if state.node.peers.has_news() => Ok(()),
        None => state.actor.check_any_speaking(&context.group),
    }
}

fn fit<B: BufferMut>(buffer: &mut B, message: &Matched, from: usize, exact: bool) -> Result<(), Fault> {
    let (sent, signature) = (message.arrival.len, buffer.view()?.signature());
    Fault::check_type(from, sent, message.arrival.signature, signature)?;
    buffer.resize(sent)?;
    let view = buffer.view()?;
    if sent > view.len() || (exact && sent < view.len()) || !sent.is_multiple_of(view.unit()) {
        return Err(Fault::Length { from, sent, room: view.len(), signature });
    }
    Ok(())
}
