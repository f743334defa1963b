//! The collectives that move data without combining it.

use rankwise_collectives::Kind;

use super::{Always, Nothing, OnlyIf};
use crate::{
    Comm, Operation, Work,
    buffer::{
        Data,
        form::{Gathered, Piece, Swapped, Varying, Whole},
    },
};

impl Comm {
    /// Waits until every rank has called it.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// world.barrier().await?;
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn barrier(&mut self) -> Operation<impl Work<Output = ()> + use<>> {
        self.collective::<Whole, _, _>(Kind::Barrier, None, Data::<Whole>::hold([0u8; 0]), Nothing)
    }

    /// Gives every rank the root's `data`. The others pass `None`, a `Vec`, which takes the root's
    /// length, or a buffer of that length.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let limits = (world.rank() == 0).then(|| vec![1.0, 2.0]);
    /// assert_eq!(world.broadcast(0, limits).await?, [1.0, 2.0]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[doc(alias = "bcast")]
    #[track_caller]
    pub fn broadcast<D: Data<Whole>>(
        &mut self,
        root: usize,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Broadcast, Some(root), data.hold(), Always)
    }

    /// Gives each rank its part of the root's `data`. The others may pass `None`: counts travel with
    /// the data.
    ///
    /// The parts are as even as they go, with the longer ones first, unless the root passes
    /// [`Parts`](crate::Parts).
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let all = (world.rank() == 0).then(|| vec![1, 2, 3, 4]);
    /// let mine = world.scatter(0, all).await?;
    /// assert_eq!(mine, [&[1, 2][..], &[3], &[4]][world.rank()]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[doc(alias = "scatterv")]
    #[track_caller]
    pub fn scatter<D: Data<Piece>>(
        &mut self,
        root: usize,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Scatter, Some(root), data.hold(), Always)
    }

    /// Gives the root every rank's `data`, in rank order. All must have the same length.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let all = world.gather(0, world.rank()).await?;
    /// assert_eq!(all, (world.rank() == 0).then(|| vec![0, 1, 2]));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn gather<D: Data<Gathered>>(
        &mut self,
        root: usize,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        self.collective(Kind::Gather, Some(root), data.hold(), OnlyIf(self.rank() == root))
    }

    /// Like [`gather`](Self::gather), for lengths that differ. The root gets a [`Ragged`](crate::Ragged),
    /// unless it says where each part goes with [`Parts`](crate::Parts).
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// if let Some(all) = world.gatherv(0, vec![9; world.rank()]).await? {
    ///     assert_eq!(all.counts(), [0, 1, 2]);
    /// }
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn gatherv<D: Data<Varying>>(
        &mut self,
        root: usize,
        data: D,
    ) -> Operation<impl Work<Output = Option<D::Output>> + use<D>> {
        self.collective(Kind::Gatherv, Some(root), data.hold(), OnlyIf(self.rank() == root))
    }

    /// Gives every rank every rank's `data`, in rank order. All must have the same length.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// assert_eq!(world.allgather(world.rank()).await?, [0, 1, 2]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn allgather<D: Data<Gathered>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Allgather, None, data.hold(), Always)
    }

    /// Like [`allgather`](Self::allgather), for lengths that differ. Either all ranks give the counts,
    /// with an output of [`Parts`](crate::Parts), or all get a [`Ragged`](crate::Ragged).
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let all = world.allgatherv(vec![world.rank(); world.rank()]).await?;
    /// assert_eq!(*all, [1, 2, 2]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn allgatherv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Allgatherv, None, data.hold(), Always)
    }

    /// Cuts `data` into equal parts, sends each rank its part, and gives the parts that come back.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let me = world.rank();
    /// assert_eq!(world.alltoall([me, 10 + me, 20 + me]).await?, [10 * me, 10 * me + 1, 10 * me + 2]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn alltoall<D: Data<Swapped>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Alltoall, None, data.hold(), Always)
    }

    /// Like [`alltoall`](Self::alltoall), for an input of [`Parts`](crate::Parts). The result is a
    /// [`Ragged`](crate::Ragged), unless the output is `Parts` too.
    ///
    /// ```
    /// # use rankwise::Parts;
    /// # rankwise::doctest(3, async |mut world| {
    /// let got = world.alltoallv(Parts::new(&[1, 2, 2], [0, 1, 2])).await?;
    /// assert_eq!(got.part(0), [&[][..], &[1], &[2, 2]][world.rank()]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn alltoallv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Alltoallv, None, data.hold(), Always)
    }

    /// Like [`alltoallv`](Self::alltoallv), where each part has its own type and its own offset in
    /// bytes: see [`Parts::typed`](crate::Parts::typed).
    ///
    /// ```
    /// # use rankwise::{Layout, Parts};
    /// # rankwise::doctest(2, async |mut world| {
    /// // Rank 0 gets an f64 from everyone, and rank 1 two u32.
    /// let types = [Layout::of::<f64>(), Layout::of::<u32>().repeat(2)?];
    /// let (out, mut back) = ([1.5f64.to_ne_bytes(), [7; 8]], [[0; 8]; 2]);
    /// let sent = Parts::typed(&out, [(0, types[0].clone()), (8, types[1].clone())]);
    /// let received = Parts::typed(&mut back, [0, 8].map(|at| (at, types[world.rank()].clone())));
    /// world.alltoallw((sent, received)).await?;
    /// assert_eq!(back, [out[world.rank()]; 2]);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Self#collectives).
    #[track_caller]
    pub fn alltoallw<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D>> {
        self.collective(Kind::Alltoallw, None, data.hold(), Always)
    }
}
