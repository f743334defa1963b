//! Communicators whose ranks have neighbours.

mod cartesian;
mod graph;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

pub use cartesian::{Cartesian, Grid, balanced_dims};
pub use graph::{Edges, Graph};
use rankwise_collectives::{Kind, Partners};

use super::{Comm, collective::Always};
use crate::{
    Operation, Result, Work,
    buffer::{
        Data,
        form::{Crossed, Gathered, Varying},
    },
};

/// A communicator, which it derefs to, whose ranks have neighbours: a [`Cartesian`] or a [`Graph`].
#[derive(Debug)]
pub struct Topology<S> {
    comm: Comm,
    shape: S,
}

impl<S> Topology<S> {
    fn new(mut comm: Comm, shape: S, neighbors: Partners) -> Self {
        comm.context_mut().neighbors = Some(Arc::new(neighbors));
        Self { comm, shape }
    }

    /// As [`Comm::duplicate`], with the topology.
    #[track_caller]
    pub fn duplicate(&mut self) -> Result<Self>
    where
        S: Clone,
    {
        let mut comm = self.comm.duplicate()?;
        comm.context_mut().neighbors = self.context.neighbors.clone();
        Ok(Self { comm, shape: self.shape.clone() })
    }
}

/// Buffers have a part for each neighbour, in order; in a grid that is the lower and then the upper
/// one along each axis. The part of a neighbour that does not exist is not sent, and not written; among
/// [`Serde`](crate::Serde) values that come back it is left out. None
/// of these works in place. The examples are on a `ring` of three. Errors and cancel safety are those
/// of [every collective](Comm#collectives).
impl<S> Topology<S> {
    /// Sends `data` to every neighbour, and gives theirs. All must have one length.
    ///
    /// ```
    /// # use rankwise::{Mixed, Parts};
    /// # rankwise::doctest(3, async |mut world| {
    /// # let mut ring = world.cartesian(&[3], &[true])?;
    /// # let (me, left, right) = (ring.rank(), (ring.rank() + 2) % 3, (ring.rank() + 1) % 3);
    /// assert_eq!(ring.neighbor_allgather(me).await?, [left, right]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn neighbor_allgather<D: Data<Gathered>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D, S>> {
        self.comm.collective(Kind::NeighborAllgather, None, data.hold(), Always)
    }

    /// Like [`neighbor_allgather`](Self::neighbor_allgather), for lengths that differ.
    ///
    /// ```
    /// # use rankwise::{Mixed, Parts};
    /// # rankwise::doctest(3, async |mut world| {
    /// # let mut ring = world.cartesian(&[3], &[true])?;
    /// # let (me, left, right) = (ring.rank(), (ring.rank() + 2) % 3, (ring.rank() + 1) % 3);
    /// assert_eq!(ring.neighbor_allgatherv(vec![0u8; me]).await?.counts(), [left, right]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn neighbor_allgatherv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D, S>> {
        self.comm.collective(Kind::NeighborAllgatherv, None, data.hold(), Always)
    }

    /// Sends each neighbour an equal part of `data`, and gives the parts that come back.
    ///
    /// ```
    /// # use rankwise::{Mixed, Parts};
    /// # rankwise::doctest(3, async |mut world| {
    /// # let mut ring = world.cartesian(&[3], &[true])?;
    /// # let (me, left, right) = (ring.rank(), (ring.rank() + 2) % 3, (ring.rank() + 1) % 3);
    /// assert_eq!(ring.neighbor_alltoall([me, 10 + me]).await?, [10 + left, right]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn neighbor_alltoall<D: Data<Crossed>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D, S>> {
        self.comm.collective(Kind::NeighborAlltoall, None, data.hold(), Always)
    }

    /// Like [`neighbor_alltoall`](Self::neighbor_alltoall), for an input of [`Parts`](crate::Parts).
    ///
    /// ```
    /// # use rankwise::{Mixed, Parts};
    /// # rankwise::doctest(3, async |mut world| {
    /// # let mut ring = world.cartesian(&[3], &[true])?;
    /// # let (me, left, right) = (ring.rank(), (ring.rank() + 2) % 3, (ring.rank() + 1) % 3);
    /// assert_eq!(ring.neighbor_alltoallv(Parts::new(&[1, 2, 2], [1, 2])).await?.counts(), [2, 1]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn neighbor_alltoallv<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D, S>> {
        self.comm.collective(Kind::NeighborAlltoallv, None, data.hold(), Always)
    }

    /// Like [`neighbor_alltoallv`](Self::neighbor_alltoallv), where each part has its own type.
    ///
    /// ```
    /// # use rankwise::{Mixed, Parts};
    /// # rankwise::doctest(3, async |mut world| {
    /// # let mut ring = world.cartesian(&[3], &[true])?;
    /// # let (me, left, right) = (ring.rank(), (ring.rank() + 2) % 3, (ring.rank() + 1) % 3);
    /// let got = ring.neighbor_alltoallw(Mixed::default().with(1.5f64)?.with(7u8)?).await?;
    /// assert_eq!((got.typed::<u8>(0)?, got.typed::<f64>(1)?), (vec![7], vec![1.5]));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn neighbor_alltoallw<D: Data<Varying>>(
        &mut self,
        data: D,
    ) -> Operation<impl Work<Output = D::Output> + use<D, S>> {
        self.comm.collective(Kind::NeighborAlltoallw, None, data.hold(), Always)
    }
}

impl<S> Deref for Topology<S> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl<S> DerefMut for Topology<S> {
    fn deref_mut(&mut self) -> &mut Comm {
        &mut self.comm
    }
}
