//! The collectives between two groups.

use rankwise_collectives::{
    Fault, Kind,
    op::{Closure, Reduce},
};

use super::InterComm;
use crate::{
    Cause, Operation, Work,
    buffer::{
        Data, Operands,
        form::{Crossed, Gathered, Piece, Varying, Whole},
    },
    comm::collective::{Always, Nothing, OnlyIf},
    foreign::Collective,
};

/// The root of a collective on an [`InterComm`], as seen from the calling rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// This rank of the caller's own group. The rest of that group only makes the call.
    Local(usize),
    /// This rank of the other group.
    Remote(usize),
}

/// Data always goes from one group to the other, so no call but a broadcast or a reduction of whole
/// buffers works in place. In the examples, ranks 0 and 1 of the world face ranks 2 and 3, and `root`
/// is rank 0. Errors and cancel safety are those of [every collective](crate::Comm#collectives).
impl InterComm {
    /// As [`Comm::call`](crate::Comm::call).
    #[track_caller]
    pub fn call(
        &mut self,
        root: Option<Root>,
        call: Collective,
    ) -> Operation<impl Work<Output = ()> + use<>> {
        let (kind, (index, checked)) = (call.kind, root.map(|root| self.root_index(root)).unzip());
        let held = checked.unwrap_or(Ok(())).and_then(|()| call.hold(root.is_some()));
        self.0.collective(kind, index, held, Nothing)
    }

    /// Stands for a collective whose root is another rank of this group, without naming that rank.
    #[track_caller]
    pub fn stand_by(&mut self) {
        self.0.skip();
    }

    /// Waits until every rank of the other group has called it.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// inter.barrier().await?;
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn barrier(&mut self) -> Operation<impl Work<Output = ()> + use<>> {
        self.0.barrier()
    }

    /// Gives the root's `data` to every rank of the other group.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let got = inter.broadcast(root, world.rank() + 7).await?;
    /// assert_eq!(got, (world.rank() >= 2).then_some(7));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn broadcast<D: Data<Whole>>(
        &mut self,
        root: Root,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        let (index, checked) = self.root_index(root);
        self.0.collective(
            Kind::Broadcast,
            Some(index),
            checked.and_then(|()| data.hold()),
            OnlyIf(matches!(root, Root::Remote(_))),
        )
    }

    /// Gives each rank of the other group its part of the root's `data`, which may be [`Parts`](crate::Parts).
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let all = (world.rank() == 0).then(|| Parts::new(vec![1, 2, 3], [1, 2]));
    /// let got = inter.scatter(root, all).await?;
    /// assert_eq!(got, [None, None, Some(vec![1]), Some(vec![2, 3])][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "scatterv")]
    #[track_caller]
    pub fn scatter<D: Data<Piece>>(
        &mut self,
        root: Root,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        let (index, checked) = self.root_index(root);
        self.0.collective(
            Kind::Scatter,
            Some(index),
            checked.and_then(|()| data.hold()),
            OnlyIf(matches!(root, Root::Remote(_))),
        )
    }

    /// Gives the root the `data` of every rank of the other group. All must have one length.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let got = inter.gather(root, world.rank()).await?;
    /// assert_eq!(got, (world.rank() == 0).then(|| vec![2, 3]));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gather<D: Data<Gathered>>(
        &mut self,
        root: Root,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        let (index, checked) = self.root_index(root);
        self.0.collective(
            Kind::Gather,
            Some(index),
            checked.and_then(|()| data.hold()),
            OnlyIf(root == Root::Local(self.rank())),
        )
    }

    /// Like [`gather`](Self::gather), for lengths that differ.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let got = inter.gatherv(root, vec![0u8; world.rank()]).await?;
    /// assert_eq!(got.map(|all| all.counts()), (world.rank() == 0).then(|| vec![2, 3]));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gatherv<D: Data<Varying>>(
        &mut self,
        root: Root,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        let (index, checked) = self.root_index(root);
        self.0.collective(
            Kind::Gatherv,
            Some(index),
            checked.and_then(|()| data.hold()),
            OnlyIf(root == Root::Local(self.rank())),
        )
    }

    /// Gives every rank the `data` of every rank of the other group. Each group has one length.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let others = if world.rank() < 2 { [2, 3] } else { [0, 1] };
    /// assert_eq!(inter.allgather(world.rank()).await?, others);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn allgather<D: Data<Gathered>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.0.collective(Kind::Allgather, None, data.hold(), Always)
    }

    /// Like [`allgather`](Self::allgather), for lengths that differ.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let others = if world.rank() < 2 { [2, 3] } else { [0, 1] };
    /// assert_eq!(inter.allgatherv(vec![0u8; world.rank()]).await?.counts(), others);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn allgatherv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.0.collective(Kind::Allgatherv, None, data.hold(), Always)
    }

    /// Sends each rank of the other group an equal part of `data`, and gives the parts that come back.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let others = if world.rank() < 2 { [2, 3] } else { [0, 1] };
    /// assert_eq!(inter.alltoall([world.rank(); 2]).await?, others);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn alltoall<D: Data<Crossed>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.0.collective(Kind::Alltoall, None, data.hold(), Always)
    }

    /// Like [`alltoall`](Self::alltoall), for an input of [`Parts`](crate::Parts).
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let got = inter.alltoallv(Parts::new(&[5, 6, 6], [1, 2])).await?;
    /// assert_eq!(got.counts(), [inter.rank() + 1; 2]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn alltoallv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.0.collective(Kind::Alltoallv, None, data.hold(), Always)
    }

    /// Like [`alltoallv`](Self::alltoallv), where each part has its own type.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let got = inter.alltoallw(rankwise::Mixed::default().with(1.5f64)?.with(7u8)?).await?;
    /// assert_eq!(got.part(0).len(), [8, 1][inter.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn alltoallw<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.0.collective(Kind::Alltoallw, None, data.hold(), Always)
    }

    /// Gives the root the combination of the other group's `data`. The root's own only gives the shape.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.reduce(root, world.rank(), Sum).await?, (world.rank() == 0).then_some(5));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn reduce<D, O>(
        &mut self,
        root: Root,
        data: D,
        op: O,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        let (index, checked) = self.root_index(root);
        self.0.collective(
            Kind::Reduce,
            Some(index),
            checked.and_then(|()| data.hold(op)),
            OnlyIf(root == Root::Local(self.rank())),
        )
    }

    /// [`reduce`](Self::reduce) with a closure, which must be associative.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.reduce_with(root, world.rank(), |a, b| a + b).await?, (world.rank() == 0).then_some(5));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn reduce_with<D, F>(
        &mut self,
        root: Root,
        data: D,
        op: F,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D, F>>
    where
        D: Operands<Whole>,
        F: Fn(D::Item, D::Item) -> D::Item + Send + Sync,
    {
        self.reduce(root, data, Closure(op))
    }

    /// Gives every rank the combination of the other group's `data`.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.allreduce(world.rank(), Sum).await?, [5, 5, 1, 1][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn allreduce<D, O>(&mut self, data: D, op: O) -> Operation<impl Work<Output = D::Output> + use<D, O>>
    where
        D: Operands<Whole>,
        O: Reduce<D::Item>,
    {
        self.0.collective(Kind::Allreduce, None, data.hold(op), Always)
    }

    /// [`allreduce`](Self::allreduce) with a closure, which must be associative.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.allreduce_with(world.rank(), |a, b| a + b).await?, [5, 5, 1, 1][world.rank()]);
    /// # Ok(()) });
    /// ```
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

    /// Combines each group's `data`, which has a part for each rank of the other, and gives those theirs.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.reduce_scatter(&[1, 10], Sum).await?, [[2], [20]][inter.rank()]);
    /// # Ok(()) });
    /// ```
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
        self.0.collective(Kind::ReduceScatter, None, data.hold(op), Always)
    }

    /// [`reduce_scatter`](Self::reduce_scatter) with a closure, which must be associative.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// assert_eq!(inter.reduce_scatter_with(&[1, 10], |a, b| a + b).await?, [[2], [20]][inter.rank()]);
    /// # Ok(()) });
    /// ```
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

    /// The root's number among all ranks, those of the other group coming last.
    fn root_index(&self, root: Root) -> (usize, Result<(), Cause>) {
        let (rank, size, first) = match root {
            Root::Local(rank) => (rank, self.size(), 0),
            Root::Remote(rank) => (rank, self.remote_size(), self.size()),
        };
        (rank.saturating_add(first), Fault::check_rank("root", rank, size).map_err(Cause::from))
    }
}
