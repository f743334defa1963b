//! Grids of ranks.

use rankwise_collectives::{Fault, Partners};

use super::Topology;
use crate::{Comm, Result, actor::CommId};

/// A communicator whose ranks form a grid, in row-major order.
///
/// ```
/// # rankwise::doctest(6, async |mut world| {
/// let mut grid = world.cartesian(&[2, 0], &[false, true])?;
/// assert_eq!((grid.dims(), grid.periodic()), (&[2, 3][..], &[false, true][..]));
/// assert_eq!((grid.coords(5), grid.rank_at(&[1, -1])), (Some(vec![1, 2]), Some(5)));
/// if grid.rank() == 0 {
///     assert_eq!((grid.shift(0, 1), grid.shift(1, 1)), ((None, Some(3)), (Some(2), Some(1))));
/// }
/// let row = grid.sub_grid(&[false, true])?;
/// assert_eq!((row.size(), row.rank()), (3, grid.rank() % 3));
/// # Ok(()) });
/// ```
pub type Cartesian = Topology<Grid>;

/// The shape of a [`Cartesian`] communicator.
#[derive(Debug, Clone)]
pub struct Grid {
    dims: Vec<usize>,
    periodic: Vec<bool>,
}

/// Fills in the zeros of `dims` so that their product is `ranks`: as evenly as it goes, and with the
/// larger numbers first.
///
/// ```
/// assert_eq!(rankwise::balanced_dims(72, &[0, 0])?, [9, 8]);
/// assert_eq!(rankwise::balanced_dims(24, &[0, 4, 0])?, [3, 4, 2]);
/// # Ok::<(), rankwise::Fault>(())
/// ```
///
/// # Errors
///
/// If the other numbers do not allow that.
#[doc(alias = "dims_create")]
pub fn balanced_dims(ranks: usize, dims: &[usize]) -> Result<Vec<usize>, Fault> {
    let fixed = dims.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)));
    let left = fixed.filter(|&fixed| ranks > 0 && ranks.is_multiple_of(fixed)).map(|fixed| ranks / fixed);
    let free = left.and_then(|left| factors(left, dims.iter().filter(|&&len| len == 0).count()));
    let mut free = free
        .ok_or_else(|| Fault::argument("dims", format!("is {dims:?}, which no grid of {ranks} ranks has")))?;
    Ok(dims.iter().map(|&len| if len == 0 { free.pop().unwrap_or(1) } else { len }).collect())
}

/// `count` rising factors of `product`, with the least distance from the first to the last. Of those that
/// tie, it takes the ones that start highest.
fn factors(product: usize, count: usize) -> Option<Vec<usize>> {
    let small: Vec<_> = (1..=product.isqrt()).filter(|&factor| product.is_multiple_of(factor)).collect();
    // No number has more factors than bits, so any further ones are 1.
    let (count, mut best) = (count.min(usize::BITS as usize), None);
    extend_factors(&mut Vec::new(), product, count, &small, &mut best);
    best
}

fn extend_factors(
    chosen: &mut Vec<usize>,
    left: usize,
    count: usize,
    small: &[usize],
    best: &mut Option<Vec<usize>>,
) {
    let spread = |factors: &[usize]| factors[factors.len() - 1] - factors[0];
    if count <= 1 {
        let all = [&chosen[..], &[left]].concat();
        if (count == 1 || left == 1) && best.as_deref().is_none_or(|best| spread(&all) < spread(best)) {
            *best = Some(all);
        }
        return;
    }
    let least = chosen.last().map_or(1, |&last| last);
    for &factor in small.iter().rev().take_while(|&&factor| factor >= least) {
        let power = |base: usize, exponent| base.saturating_pow(exponent as u32);
        if !left.is_multiple_of(factor) || power(factor, count) > left {
            continue;
        }
        chosen.push(factor);
        let too_high = best.as_deref().map_or(usize::MAX, |best| chosen[0] + spread(best));
        if power(too_high - 1, count - 1) >= left / factor {
            extend_factors(chosen, left / factor, count - 1, small, best);
        }
        chosen.pop();
    }
}

impl Comm {
    /// Makes a [`Cartesian`] communicator of all ranks. Zeros in `dims` are filled in by
    /// [`balanced_dims`]. It counts as a collective, but sends no message.
    ///
    /// # Errors
    ///
    /// As for [`duplicate`](Self::duplicate), or if the grid does not have just this many ranks.
    #[track_caller]
    pub fn cartesian(&mut self, dims: &[usize], periodic: &[bool]) -> Result<Cartesian> {
        let dims = check_axes("periodic", periodic.len(), dims.len())
            .and_then(|()| balanced_dims(self.size(), dims));
        let id = self.construct("cartesian", dims.as_ref().map(drop).map_err(Fault::clone))?;
        Ok(Grid { dims: dims?, periodic: periodic.to_vec() }.over(self, id, self.group()))
    }
}

fn check_axes(name: &str, len: usize, axes: usize) -> Result<(), Fault> {
    if len == axes {
        Ok(())
    } else {
        Err(Fault::argument(name, format!("has {len} entries, but the grid has {axes} axes")))
    }
}

impl Grid {
    fn over(self, parent: &Comm, call: CommId, group: crate::Group) -> Cartesian {
        let comm = parent.subset(call, "grid", group);
        let sides = (0..self.dims.len()).flat_map(|axis| [-1, 1].map(|by| self.moved(comm.rank(), axis, by)));
        let neighbors = Partners::grid(sides.collect());
        Topology::new(comm, self, neighbors)
    }

    fn coords(&self, mut rank: usize) -> Vec<usize> {
        let mut coords = self.dims.clone();
        for coord in coords.iter_mut().rev() {
            (*coord, rank) = (rank % *coord, rank / *coord);
        }
        coords
    }

    fn rank_at(&self, coords: impl Iterator<Item = i128>) -> Option<usize> {
        coords.zip(self.dims.iter().zip(&self.periodic)).try_fold(0, |rank, (coord, (&len, &periodic))| {
            let wrapped = coord.rem_euclid(len as i128);
            (periodic || wrapped == coord).then_some(rank * len + wrapped as usize)
        })
    }

    fn moved(&self, rank: usize, axis: usize, by: i128) -> Option<usize> {
        self.dims.get(axis)?;
        let coords = self.coords(rank).into_iter().enumerate();
        self.rank_at(coords.map(|(along, coord)| coord as i128 + if along == axis { by } else { 0 }))
    }
}

/// [`Cartesian`] has an example of each.
impl Cartesian {
    /// The number of ranks along each axis.
    pub fn dims(&self) -> &[usize] {
        &self.shape.dims
    }

    /// Whether each axis wraps around.
    pub fn periodic(&self) -> &[bool] {
        &self.shape.periodic
    }

    /// The coordinates of `rank`, if there is such a rank.
    pub fn coords(&self, rank: usize) -> Option<Vec<usize>> {
        (rank < self.size()).then(|| self.shape.coords(rank))
    }

    /// The rank at these coordinates, if there is one. They wrap around along periodic axes.
    pub fn rank_at(&self, coords: &[isize]) -> Option<usize> {
        self.shape
            .rank_at(coords.iter().map(|&coord| coord as i128))
            .filter(|_| coords.len() == self.dims().len())
    }

    /// If all data moves `by` places along `axis`: the rank that this one gets it from, and the one
    /// that it goes to. Past an edge, or along an axis that does not exist, there is none.
    pub fn shift(&self, axis: usize, by: isize) -> (Option<usize>, Option<usize>) {
        let moved = |by| self.shape.moved(self.rank(), axis, by);
        (moved(-(by as i128)), moved(by as i128))
    }

    /// The grid through this rank that has only the axes to `keep`. It counts as a collective, but
    /// sends no message.
    ///
    /// # Errors
    ///
    /// As for [`Comm::duplicate`], or if `keep` does not have an entry for each axis.
    #[doc(alias = "cart_sub")]
    #[track_caller]
    pub fn sub_grid(&mut self, keep: &[bool]) -> Result<Self> {
        let id = self.comm.construct("sub_grid", check_axes("keep", keep.len(), self.shape.dims.len()))?;
        let dropped = |rank| self.shape.coords(rank).into_iter().zip(keep).filter(|(_, keep)| !**keep);
        let group =
            self.group().include((0..self.size()).filter(|&rank| dropped(rank).eq(dropped(self.rank()))))?;
        let axes = self.dims().iter().zip(self.periodic()).zip(keep).filter(|(_, keep)| **keep);
        let (dims, periodic) = axes.map(|((&len, &periodic), _)| (len, periodic)).unzip();
        Ok(Grid { dims, periodic }.over(self, id, group))
    }
}
