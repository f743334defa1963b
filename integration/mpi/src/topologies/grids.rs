//! Cartesian topologies.

use rankwise::{Cartesian, balanced_dims};

use super::{Shape, write_some};
use crate::{communicators::Core, prelude::*};

fn with_grid<T>(comm: Handle, work: impl FnOnce(&mut Cartesian) -> Result<T>) -> Result<T> {
    match &mut *Communicator::get(comm)?.core.lock() {
        Core::Grid(grid) => work(grid),
        _ => fail!(ERR_TOPOLOGY, "the communicator is no Cartesian one"),
    }
}

/// Reads lengths of at least `least`.
fn read_dims(axes: i32, dims: Array<i32>, least: i32) -> Result<Vec<usize>> {
    let check = |len| {
        if len < least { Err(error!(ERR_DIMS, "`dims` has a length of {len}")) } else { Ok(len as usize) }
    };
    dims.read(natural(axes, ERR_DIMS, "ndims")?)?.map(check).collect()
}

fn read_flags(flags: Array<i32>, len: usize) -> Result<Vec<bool>> {
    Ok(flags.read(len)?.map(|flag| flag != 0).collect())
}

fn volume(dims: &[usize]) -> usize {
    dims.iter().fold(1, |volume, &len| volume.saturating_mul(len))
}

fn publish(parent: Handle, grid: Option<Cartesian>, new: &Cell<Handle>) -> Result {
    let shape = grid.as_ref().map(|grid| {
        Shape::Grid { axes: grid.dims().len(), has_edges: grid.periodic().contains(&false) }.into()
    });
    Communicator::get(parent).map(|parent| new.set(parent.child(grid.map(Core::Grid), shape)))
}

pub fn dims_create(ranks: i32, axes: i32, dims: Array<i32>) -> Result {
    let filled = balanced_dims(natural(ranks, ERR_ARG, "nnodes")?, &read_dims(axes, dims, 0)?);
    write_some(dims, axes, filled.map_err(|fault| Error::new(ERR_DIMS, fault))?)
}

pub fn cart_create(
    comm: Handle,
    axes: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    _: bool,
    new: &Cell<Handle>,
) -> Result {
    let (parent, dims) = (Communicator::get(comm)?, read_dims(axes, dims, 1)?);
    let periodic = read_flags(periods, dims.len())?;
    let grid = parent.first_ranks(volume(&dims))?.map(|mut members| members.cartesian(&dims, &periodic));
    publish(comm, grid.transpose()?, new)
}

pub fn cart_map(comm: Handle, axes: i32, dims: Array<i32>, _: Array<i32>, rank: &Cell<i32>) -> Result {
    Communicator::get(comm)?.place_among(volume(&read_dims(axes, dims, 1)?)).map(|place| rank.set(place))
}

pub fn cart_sub(comm: Handle, kept: Array<i32>, new: &Cell<Handle>) -> Result {
    publish(
        comm,
        Some(with_grid(comm, |grid| Ok(grid.sub_grid(&read_flags(kept, grid.dims().len())?)?))?),
        new,
    )
}

pub fn cartdim_get(comm: Handle, axes: &Cell<i32>) -> Result {
    with_grid(comm, |grid| Ok(grid.dims().len())).map(|len| axes.set(len as i32))
}

pub fn cart_get(
    comm: Handle,
    room: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    coords: Array<i32>,
) -> Result {
    with_grid(comm, |grid| {
        write_some(dims, room, grid.dims().iter().copied())?;
        write_some(periods, room, grid.periodic().iter().map(|&periodic| periodic.into()))?;
        write_some(coords, room, grid.coords(grid.rank()).unwrap_or_default())
    })
}

pub fn cart_coords(comm: Handle, rank: i32, room: i32, coords: Array<i32>) -> Result {
    with_grid(comm, |grid| {
        write_some(coords, room, grid.coords(below(rank, grid.size(), ERR_RANK, "rank")?).unwrap_or_default())
    })
}

pub fn cart_rank(comm: Handle, coords: Array<i32>, rank: &Cell<i32>) -> Result {
    with_grid(comm, |grid| {
        let coords: Vec<_> = coords.read(grid.dims().len())?.map(|coord| coord as isize).collect();
        let outside = || error!(ERR_ARG, "{coords:?} is outside a grid of {:?}", grid.dims());
        grid.rank_at(&coords).map(|found| rank.set(found as i32)).ok_or_else(outside)
    })
}

pub fn cart_shift(comm: Handle, axis: i32, by: i32, source: &Cell<i32>, destination: &Cell<i32>) -> Result {
    let (from, to) = with_grid(comm, |grid| {
        Ok(grid.shift(below(axis, grid.dims().len(), ERR_ARG, "direction")?, by as isize))
    })?;
    source.set(from.map_or(PROC_NULL, |rank| rank as i32));
    destination.set(to.map_or(PROC_NULL, |rank| rank as i32));
    Ok(())
}
