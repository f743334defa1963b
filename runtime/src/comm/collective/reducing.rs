//! The collectives that combine data with an operator.

use rankwise_collectives::{
    Kind,
    op::{Closure, Reduce},
};

use super::{Always, OnlyIf};
use crate::{
    Comm, Operation, Work,
    buffer::{
        Operands,
        form::{Piece, Whole},
    },
};

impl Comm {
    /// Combines every rank's `data`, element by element, and gives the root the result.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.reduce(0, [1, 2], Sum).await?, (world.rank() == 0).then_some([3, 6]));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn reduce<D, O>(
        &mut self,
        root: usize,
        data: D,
        op: O,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        self.collective(Kind::Reduce, Some(root), data.hold(op), OnlyIf(self.rank() == root))
    }

    /// [`reduce`](Self::reduce) with a closure, which must be associative.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let last = world.reduce_with(0, world.rank(), |_, right| right).await?;
    /// assert_eq!(last, (world.rank() == 0).then_some(2));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn reduce_with<D, F>(
        &mut self,
        root: usize,
        data: D,
        op: F,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, F>>
    where
        D: Operands<Whole>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.reduce(root, data, Closure(op))
    }

    /// Combines every rank's `data`, element by element, and gives every rank the result.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// let mut sums = [1.0, 2.0];
    /// world.allreduce(&mut sums, Sum).await?;
    /// assert_eq!(sums, [3.0, 6.0]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn allreduce<D, O>(&mut self, data: D, op: O) -> Operation<impl Work<Output = D::Output> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        self.collective(Kind::Allreduce, None, data.hold(op), Always)
    }

    /// [`allreduce`](Self::allreduce) with a closure, which must be associative.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.allreduce_with(world.rank(), |left, _| left).await?, 0);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn allreduce_with<D, F>(
        &mut self,
        data: D,
        op: F,
    ) -> Operation<impl Work<Output = D::Output> + use<D, F>>
    where
        D: Operands<Whole>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.allreduce(data, Closure(op))
    }

    /// Combines every rank's `data`, and gives each rank its part of the result.
    ///
    /// The parts are as even as they go, with the longer ones first, unless all ranks pass the same
    /// [`Parts`](crate::Parts).
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.reduce_scatter(&[0, 1, 2], Sum).await?, [3 * world.rank()]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn reduce_scatter<D, O>(
        &mut self,
        data: D,
        op: O,
    ) -> Operation<impl Work<Output = D::Output> + use<D, O>>
    where
        D: Operands<Piece>,
        O: Reduce<D::Item>,
    {
        self.collective(Kind::ReduceScatter, None, data.hold(op), Always)
    }

    /// [`reduce_scatter`](Self::reduce_scatter) with a closure, which must be associative.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.reduce_scatter_with(&[2u32; 3], |a, b| a * b).await?, [8]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn reduce_scatter_with<D, F>(
        &mut self,
        data: D,
        op: F,
    ) -> Operation<impl Work<Output = D::Output> + use<D, F>>
    where
        D: Operands<Piece>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.reduce_scatter(data, Closure(op))
    }

    /// Gives each rank the combination of its own `data` and that of all ranks before it.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.scan(1, Sum).await?, world.rank() + 1);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn scan<D, O>(&mut self, data: D, op: O) -> Operation<impl Work<Output = D::Output> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        self.collective(Kind::Scan, None, data.hold(op), Always)
    }

    /// [`scan`](Self::scan) with a closure, which must be associative.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.scan_with(2u32, |a, b| a * b).await?, 2 << world.rank());
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn scan_with<D, F>(&mut self, data: D, op: F) -> Operation<impl Work<Output = D::Output> + use<D, F>>
    where
        D: Operands<Whole>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.scan(data, Closure(op))
    }

    /// Gives each rank the combination of the `data` of all ranks before it, and rank 0 `None`.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// let offset = world.exscan(10, Sum).await?.unwrap_or(0);
    /// assert_eq!(offset, 10 * world.rank());
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn exscan<D, O>(
        &mut self,
        data: D,
        op: O,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        self.collective(Kind::Exscan, None, data.hold(op), OnlyIf(self.rank() > 0))
    }

    /// [`exscan`](Self::exscan) with a closure, which must be associative.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let before = world.exscan_with(world.rank(), |_, right| right).await?;
    /// assert_eq!(before, world.rank().checked_sub(1));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn exscan_with<D, F>(
        &mut self,
        data: D,
        op: F,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, F>>
    where
        D: Operands<Whole>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.exscan(data, Closure(op))
    }
}
