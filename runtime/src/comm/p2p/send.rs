//! Sending one message.

use std::{
    panic::Location,
    sync::Arc,
    task::{self, Poll},
};

use rankwise_collectives::{
    element::{Element, Signature},
    layout::View,
};
use rankwise_net::Parcel;

use super::{Mailbox, Source, Status, Tag, recv::Recv};
use crate::{
    Cause, Operation, Result, Work,
    actor::{Envelope, Life, Sending},
    buffer::{Buffer, Given, Receivable, Sendable},
    comm::Context,
    driver::{self, Attempt, State, Waiter},
    request::Host,
    trace::{Mark, Subject, Traffic},
};

impl Mailbox {
    /// Sends `data` to rank `to`, and gives it back.
    ///
    /// It ends when the data has been copied out of the buffer, which may be before any receive
    /// matches it. If the receiver's [budget](crate::Settings::budget) is used up, it waits for that
    /// receive. Messages to one rank match in the order in which their sends were first polled.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// if world.rank() == 0 {
    ///     world.send(1, 7, &[1.5, 2.5]).await?;
    /// } else {
    ///     let (values, _) = world.recv::<Vec<f64>>(0, 7).await?;
    ///     assert_eq!(values, [1.5, 2.5]);
    /// }
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// A send that is dropped before it ends is not delivered, so it is safe to try again.
    ///
    /// # Errors
    ///
    /// - [`Cause::Invalid`]: there is no rank `to`.
    /// - [`Cause::PeerLeft`], [`Cause::PeerLost`]: that rank is gone.
    #[track_caller]
    pub fn send<D: Sendable>(
        &self,
        to: usize,
        tag: u32,
        data: D,
    ) -> Operation<impl Work<Output = D> + use<D>> {
        Operation(Send::new(self.context.clone(), to, tag, data, false))
    }

    /// Like [`send`](Self::send), but `data` does not come back. So a rank in the same process that
    /// receives a `Vec` gets that very buffer, without a copy.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// world.give(1 - world.rank(), 0, vec![0.5; 1 << 20]).await?;
    /// assert_eq!(world.recv::<Vec<f64>>(1 - world.rank(), 0).await?.0.len(), 1 << 20);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [`send`](Self::send).
    #[track_caller]
    pub fn give<T: Element>(
        &self,
        to: usize,
        tag: u32,
        data: Vec<T>,
    ) -> Operation<impl Work<Output = ()> + use<T>> {
        let mut send = Send::new(self.context.clone(), to, tag, data, false);
        let (peer, peers) = (send.transfer.peer, &self.context.host.lock().node.peers);
        let is_long =
            send.data.as_ref().is_some_and(|data| data.len() * T::PACKED > peers.frame_payload(peer));
        if is_long && peers.takes_parcels(peer) {
            send.wrap = Some(|data| Box::new(Given(std::mem::take(data))));
        }
        Operation(send).map(drop)
    }

    /// Like [`send`](Self::send), but it ends only once a receive has matched the message.
    ///
    /// ```
    /// # rankwise::doctest(1, async |world| {
    /// let send = world.send_synchronous(0, 0, 1u8).start();
    /// assert!(!send.test());
    /// world.recv::<u8>(0, 0).await?;
    /// send.await?;
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [`send`](Self::send).
    #[doc(alias = "ssend")]
    #[track_caller]
    pub fn send_synchronous<D: Sendable>(
        &self,
        to: usize,
        tag: u32,
        data: D,
    ) -> Operation<impl Work<Output = D> + use<D>> {
        Operation(Send::new(self.context.clone(), to, tag, data, true))
    }

    /// Sends and receives at once, so that ranks which all do this cannot wait for each other. It
    /// gives what was received. [`Operation::and`] joins any other pair.
    ///
    /// ```
    /// # rankwise::doctest(3, async |world| {
    /// let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    /// let (got, _): (usize, _) = world.send_recv(next, 0, world.rank(), previous, 0).await?;
    /// assert_eq!(got, previous);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [`Operation::and`].
    #[doc(alias = "sendrecv")]
    #[track_caller]
    pub fn send_recv<R: Receivable, D: Sendable, S: Into<Source>, T: Into<Tag>>(
        &self,
        to: usize,
        send_tag: u32,
        data: D,
        from: S,
        recv_tag: T,
    ) -> Operation<impl Work<Output = (R, Status)> + use<R, D, S, T>> {
        let receive: Operation<Recv<_, R>> = self.recv(from, recv_tag);
        self.send(to, send_tag, data).and(receive).map(|(_, received)| received)
    }
}

pub(super) struct Send<D: Sendable> {
    transfer: Transfer,
    data: Option<D>,
    encoded: Option<D::Encoded>,
    /// Makes a parcel of the data, if it is to go as one.
    wrap: Option<Wrap<D>>,
    outcome: Option<Result<(), Cause>>,
}

type Wrap<D> = fn(&mut D) -> Box<dyn Parcel>;

impl<D: Sendable> Send<D> {
    #[track_caller]
    pub fn new(context: Arc<Context>, to: usize, tag: u32, data: D, synchronous: bool) -> Self {
        let (peer, encoded, outcome) =
            match context.peer("to", to).and_then(|peer| Ok((peer, data.encode()?))) {
                Ok((peer, encoded)) => (peer, encoded, None),
                Err(fault) => (0, None, Some(Err(fault.into()))),
            };
        context.host.unpolled.add();
        let mark =
            context.trace_call("send", Location::caller(), Subject::Message(Some(peer as u32), Some(tag)));
        Self {
            transfer: Transfer {
                context,
                peer,
                tag,
                synchronous,
                waiting: None,
                written: 0,
                is_polled: false,
                mark,
            },
            data: Some(data),
            encoded,
            wrap: None,
            outcome,
        }
    }
}

impl<D: Sendable> Unpin for Send<D> {}

impl<D: Sendable> Work for Send<D> {
    type Output = D;

    fn host(&self) -> Host<'_> {
        Host(&self.transfer.context.host, "send")
    }

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Err(_)))
    }

    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.transfer.context.host.unpolled.remove_once(&mut self.transfer.is_polled);
        if let (None, Some(data)) = (&self.outcome, &mut self.data) {
            let view = self.encoded.as_ref().map_or_else(|| data.own_view(), Buffer::view);
            self.outcome = Some(match (&view, self.wrap) {
                (Ok(view), None) => task::ready!(self.transfer.write(cx, view)),
                (Ok(found), Some(wrap)) => {
                    let shape = (found.len(), found.signature());
                    drop(view);
                    task::ready!(self.transfer.pass(cx, shape, || wrap(data)))
                }
                (Err(fault), _) => Err(fault.clone().into()),
            });
        }
        Poll::Ready(())
    }

    fn withdraw(&mut self) -> bool {
        self.outcome.is_none()
    }

    fn finish(&mut self) -> Result<D> {
        let outcome = self.outcome.take().expect("an operation is not polled after its end");
        let data = self.data.take().expect("a send keeps its data until it ends");
        match outcome {
            Ok(()) => Ok(data),
            Err(cause) => Err(self.transfer.context.error("send", cause).carrying([data.give_back()])),
        }
    }
}

/// The part of a send that does not depend on the type of its data.
struct Transfer {
    context: Arc<Context>,
    peer: usize,
    tag: u32,
    synchronous: bool,
    /// From the first poll to the end.
    waiting: Option<(Waiter, Sending)>,
    written: usize,
    is_polled: bool,
    mark: Option<Mark>,
}

impl Transfer {
    fn write(&mut self, cx: &mut task::Context<'_>, view: &View<'_>) -> Poll<Result<(), Cause>> {
        self.poll(cx, (view.len(), view.signature()), |state, message, written| {
            let ready = view.len() - *written;
            let taken =
                state.actor.write(&mut state.node.peers, message, ready, |into| view.read(*written, into))?;
            *written += taken.unwrap_or(0);
            Ok(taken
                .map_or(Attempt::Stuck, |len| if len == ready { Attempt::Done(()) } else { Attempt::Moved }))
        })
    }

    fn pass(
        &mut self,
        cx: &mut task::Context<'_>,
        shape: (usize, Signature),
        mut parcel: impl FnMut() -> Box<dyn Parcel>,
    ) -> Poll<Result<(), Cause>> {
        self.poll(cx, shape, |state, message, _| {
            let passed = state.actor.pass(&mut state.node.peers, message, &mut parcel)?;
            Ok(if passed { Attempt::Done(()) } else { Attempt::Stuck })
        })
    }

    fn poll(
        &mut self,
        cx: &mut task::Context<'_>,
        (len, signature): (usize, Signature),
        mut attempt: impl FnMut(&mut State, &mut Sending, &mut usize) -> Result<Attempt<()>, Cause>,
    ) -> Poll<Result<(), Cause>> {
        let access = &mut self.context.host.access();
        let (waiter, message) = self.waiting.get_or_insert_with(|| {
            self.context.trace_start(self.mark);
            let envelope = Envelope {
                space: self.context.messages(),
                tag: self.tag,
                signature,
                contract: None,
                site: 0,
            };
            let (task, synchronous, private) =
                (access.state().actor.tasks.add(), self.synchronous, self.context.life == Life::Private);
            (
                Waiter::new(task),
                Sending { to: self.peer, envelope, len, task, synchronous, private, twin: None, id: None },
            )
        });
        let outcome = task::ready!(waiter.poll_fallible(access, cx, |access| attempt(
            access.state(),
            message,
            &mut self.written
        )));
        end(access.state(), waiter, message);
        self.waiting = None;
        let traffic = Traffic { sent: len, received: 0, messages: 1 };
        self.context.trace_end(&mut self.mark, "", traffic, Some(outcome.as_ref().copied()));
        Poll::Ready(outcome)
    }
}

#[inline]
fn end(state: &mut State, waiter: &Waiter, message: &Sending) {
    waiter.release(state);
    if let Some(id) = message.id {
        state.actor.withdraw(&mut state.node.peers, id, true);
        state.flush(driver::now());
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        self.context.host.unpolled.remove_once(&mut self.is_polled);
        self.context.trace_end(&mut self.mark, "", Traffic::default(), None);
        if let Some((waiter, message)) = &self.waiting {
            end(&mut self.context.host.lock(), waiter, message);
        }
    }
}
