//! Operations that are made of others.

use std::task::{Context, Poll, ready};

use super::{Host, Operation, Work};
use crate::Result;

impl<W: Work> Operation<W> {
    /// Runs this operation and another at once, as one that can be started.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// let (peer, mut row) = (1 - world.rank(), [world.rank(), 9]);
    /// let (edge, halo) = row.split_at_mut(1);
    /// world.send(peer, 0, edge).and(world.recv_into(peer, 0, halo)).await?;
    /// assert_eq!(row, [world.rank(), peer]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping it drops whichever has not ended, and this one's output if it has. So put a receive
    /// second: nothing is lost from that. Once started, it runs to its end.
    ///
    /// # Errors
    ///
    /// The first of either, which drops the other.
    pub fn and<V: Work>(self, other: Operation<V>) -> Operation<impl Work<Output = (W::Output, V::Output)>>
    where
        W::Output: Send,
    {
        Operation(Both { first: self.0, outcome: None, second: other.0 })
    }

    /// Passes the output through `change`, when it is handed over.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let ranks = world.allgather(0u8).map(|all| all.len()).start();
    /// assert_eq!(ranks.await?, 2);
    /// # Ok(()) });
    /// ```
    pub fn map<T, F: FnOnce(W::Output) -> T + Send>(self, change: F) -> Operation<impl Work<Output = T>> {
        Operation(Map(self.0, Some(change)))
    }
}

struct Both<A: Work, B> {
    first: A,
    outcome: Option<Result<A::Output>>,
    second: B,
}

impl<A: Work, B> Unpin for Both<A, B> {}

impl<A: Work<Output: Send>, B: Work> Work for Both<A, B> {
    type Output = (A::Output, B::Output);

    fn host(&self) -> Host<'_> {
        self.first.host()
    }

    fn runs_user_code(&self) -> bool {
        self.first.runs_user_code() || self.second.runs_user_code()
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // A receive goes first, so that a mistake in it shows before anything is sent.
        let mut second = if B::IS_RECEIVE { self.second.advance(cx) } else { Poll::Pending };
        if !self.second.has_failed() && self.outcome.is_none() && self.first.advance(cx).is_ready() {
            self.outcome = Some(self.first.finish());
        }
        if matches!(self.outcome, Some(Err(_))) {
            return Poll::Ready(());
        } else if !B::IS_RECEIVE {
            second = self.second.advance(cx);
        }
        ready!(second);
        if self.outcome.is_some() || self.second.has_failed() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Err(_))) || self.second.has_failed()
    }

    fn finish(&mut self) -> Result<Self::Output> {
        let first = self.outcome.take().transpose()?;
        let second = self.second.finish()?;
        Ok((first.expect("only a failure ends it before the first half"), second))
    }
}

struct Map<W, F>(W, Option<F>);

impl<W, F> Unpin for Map<W, F> {}

impl<W: Work, T, F: FnOnce(W::Output) -> T + Send> Work for Map<W, F> {
    type Output = T;
    const IS_RECEIVE: bool = W::IS_RECEIVE;

    fn host(&self) -> Host<'_> {
        self.0.host()
    }

    fn runs_user_code(&self) -> bool {
        self.0.runs_user_code()
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.advance(cx)
    }

    fn has_failed(&self) -> bool {
        self.0.has_failed()
    }

    fn withdraw(&mut self) -> bool {
        self.0.withdraw()
    }

    fn finish(&mut self) -> Result<T> {
        self.0.finish().map(self.1.take().expect("an operation is not polled after its end"))
    }
}
