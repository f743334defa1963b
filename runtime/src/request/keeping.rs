//! Operations whose buffers come back even if they fail.

use std::task::{Context, Poll};

use super::{Host, Operation, Work};
use crate::{Result, buffer::Lend};

/// Lends `data`, an owned buffer or a pair of them, to the operation that `make` makes of the loan. That gives its
/// outcome together with the data, which after a failure may hold any part of the result.
///
/// ```
/// # use rankwise::op::Sum;
/// # rankwise::doctest(2, async |mut world| {
/// world.revoke();
/// let request = rankwise::keeping(vec![1u8; 1000], |data| world.allreduce(data, Sum)).start();
/// let (outcome, data) = request.await?;
/// assert!(outcome.is_err() && data.len() == 1000);
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// Only a panic in an operator or a layer of a started operation loses the data.
///
/// # Panics
///
/// If `make` keeps the loan from the operation.
pub fn keeping<D: Lend, W: Work, M: FnOnce(D::Loan) -> Operation<W>>(
    data: D,
    make: M,
) -> Operation<Keeping<D, W>> {
    let home = D::Home::default();
    Operation(Keeping::<D, W> { work: Some(make(data.lend(&home)).0), home })
}

/// The [`Work`] of [`keeping`].
pub struct Keeping<D: Lend, W> {
    work: Option<W>,
    home: D::Home,
}

impl<D: Lend, W> Unpin for Keeping<D, W> {}

const IS_THERE: &str = "an operation is not used after its end";

impl<D: Lend, W: Work> Work for Keeping<D, W> {
    type Output = (Result<()>, D);
    const IS_RECEIVE: bool = W::IS_RECEIVE;

    fn host(&self) -> Host<'_> {
        self.work.as_ref().expect(IS_THERE).host()
    }

    fn runs_user_code(&self) -> bool {
        self.work.as_ref().is_some_and(W::runs_user_code)
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.work.as_mut().expect(IS_THERE).advance(cx)
    }

    fn finish(&mut self) -> Result<Self::Output> {
        let outcome = self.work.take().expect(IS_THERE).finish().map(drop);
        Ok((outcome, D::recall(&self.home).expect("the operation had the loan")))
    }
}
