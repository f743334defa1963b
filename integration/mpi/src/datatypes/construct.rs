//! Making datatypes from others.

use super::{Contents, DATATYPES, Recipe, Typemap, typemap::fits};
use crate::prelude::*;

fn publish(map: Typemap, contents: Contents, recipe: Recipe, new: &Cell<Handle>) -> Result {
    new.set(DATATYPES.add_with(|handle| Arc::new(Datatype::new(handle, map, contents, recipe))));
    Ok(())
}

/// Makes a datatype that holds only copies of `old`.
fn derive(
    old: Handle,
    recipe: Recipe,
    new: &Cell<Handle>,
    arrange: impl FnOnce(&Typemap) -> Result<Typemap>,
) -> Result {
    let old = Datatype::get(old)?.into_owned();
    let map = arrange(&old.map)?;
    let copies = map.size().checked_div(old.map.size()).unwrap_or(0);
    publish(map, Contents::runs([(copies, old.clone())]), recipe.of([old]), new)
}

fn checked(count: i64) -> Result<usize> {
    natural(count, ERR_COUNT, "count")
}

fn block(old: &Typemap, len: i64) -> Result<Typemap> {
    old.repeat(natural(len, ERR_ARG, "blocklength")?)
}

/// Blocks of `old`, at offsets in units of `unit` bytes.
fn blocks(
    old: &Typemap,
    lens: impl IntoIterator<Item = i64>,
    offsets: &[i64],
    unit: isize,
) -> Result<Typemap> {
    let mut latest = (1, old.clone());
    Typemap::fields(lens.into_iter().zip(offsets).map(|(len, &offset)| {
        if len != latest.0 {
            latest = (len, block(old, len)?);
        }
        Ok((fits(unit.checked_mul(offset as isize))?, latest.1.clone()))
    }))
}

pub fn type_contiguous(count: i64, old: Handle, new: &Cell<Handle>, is_large: bool) -> Result {
    derive(old, Recipe::new(COMBINER_CONTIGUOUS, is_large).sizes(&[count]), new, |old| {
        old.repeat(checked(count)?)
    })
}

pub fn type_vector(
    count: i64,
    len: i64,
    stride: i64,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let recipe = Recipe::new(COMBINER_VECTOR, is_large).sizes(&[count, len, stride]);
    derive(old, recipe, new, |old| block(old, len)?.repeat_every(checked(count)?, old.extents(stride)?))
}

pub fn type_create_hvector(
    count: i64,
    len: i64,
    stride: i64,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let recipe = Recipe::new(COMBINER_HVECTOR, is_large).sizes(&[count, len]).bytes(&[stride]);
    derive(old, recipe, new, |old| block(old, len)?.repeat_every(checked(count)?, stride as isize))
}

pub fn type_indexed(
    count: i64,
    lens: Numbers,
    offsets: Numbers,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let (lens, offsets) = (lens.read(checked(count)?)?, offsets.read(checked(count)?)?);
    let recipe = Recipe::new(COMBINER_INDEXED, is_large).sizes(&[count]).sizes(&lens).sizes(&offsets);
    derive(old, recipe, new, |old| blocks(old, lens, &offsets, old.extent()))
}

pub fn type_create_hindexed(
    count: i64,
    lens: Numbers,
    offsets: Numbers,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let (lens, offsets) = (lens.read(checked(count)?)?, offsets.read(checked(count)?)?);
    let recipe = Recipe::new(COMBINER_HINDEXED, is_large).sizes(&[count]).sizes(&lens).bytes(&offsets);
    derive(old, recipe, new, |old| blocks(old, lens, &offsets, 1))
}

pub fn type_create_indexed_block(
    count: i64,
    len: i64,
    offsets: Numbers,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let offsets = offsets.read(checked(count)?)?;
    let recipe = Recipe::new(COMBINER_INDEXED_BLOCK, is_large).sizes(&[count, len]).sizes(&offsets);
    derive(old, recipe, new, |old| blocks(old, std::iter::repeat(len), &offsets, old.extent()))
}

pub fn type_create_hindexed_block(
    count: i64,
    len: i64,
    offsets: Numbers,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let offsets = offsets.read(checked(count)?)?;
    let recipe = Recipe::new(COMBINER_HINDEXED_BLOCK, is_large).sizes(&[count, len]).bytes(&offsets);
    derive(old, recipe, new, |old| blocks(old, std::iter::repeat(len), &offsets, 1))
}

pub fn type_create_struct(
    count: i64,
    lens: Numbers,
    offsets: Numbers,
    datatypes: Array<Handle>,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let (lens, offsets) = (lens.read(checked(count)?)?, offsets.read(checked(count)?)?);
    let parts = datatypes
        .read(lens.len())?
        .map(|part| Datatype::get(part).map(Found::into_owned))
        .collect::<Result<Vec<_>>>()?;
    let fields = (0..lens.len()).map(|at| Ok((offsets[at] as isize, block(&parts[at].map, lens[at])?)));
    let map = Typemap::fields(fields)?.padded()?;
    let contents = Contents::runs(lens.iter().map(|&len| len as usize).zip(parts.clone()));
    publish(
        map,
        contents,
        Recipe::new(COMBINER_STRUCT, is_large).sizes(&[count]).sizes(&lens).bytes(&offsets).of(parts),
        new,
    )
}

pub fn type_create_resized(
    old: Handle,
    start: i64,
    extent: i64,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let recipe = Recipe::new(COMBINER_RESIZED, is_large).bytes(&[start, extent]);
    derive(old, recipe, new, |old| old.resized(start as isize, extent as isize))
}

/// An array's axes, from the slowest to the fastest.
fn axes(count: i32, order: i32) -> Result<Vec<usize>> {
    ensure!(count > 0, ERR_DIMS, "`ndims` is {count}, but an array has at least one");
    match order {
        ORDER_C => Ok((0..count as usize).collect()),
        ORDER_FORTRAN => Ok((0..count as usize).rev().collect()),
        _ => fail!(ERR_ARG, "`order` is {order}, which is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN"),
    }
}

pub fn type_create_subarray(
    count: i32,
    sizes: Numbers,
    lens: Numbers,
    starts: Numbers,
    order: i32,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let axes = axes(count, order)?;
    let (sizes, lens, starts) = (sizes.read(axes.len())?, lens.read(axes.len())?, starts.read(axes.len())?);
    let (mut shape, mut part) = (Vec::new(), Vec::new());
    for axis in axes {
        let (size, len, start) = (sizes[axis], lens[axis], starts[axis]);
        let is_inside = (0..=size).contains(&len) && (0..=size - len).contains(&start);
        ensure!(is_inside, ERR_ARG, "dimension {axis} has {size} elements, so not {len} from {start} on");
        shape.push(size as usize);
        part.push(start as usize..(start + len) as usize);
    }
    let recipe = Recipe::new(COMBINER_SUBARRAY, is_large)
        .integers([count])
        .sizes(&sizes)
        .sizes(&lens)
        .sizes(&starts)
        .integers([order]);
    derive(old, recipe, new, |old| old.subarray(&shape, &part))
}

/// Of `size` copies that are dealt out in blocks of `len`, those that process `place` of `places` gets.
fn dealt(old: &Typemap, size: i64, len: i64, place: i64, places: i64) -> Result<Typemap> {
    let (first, round) = (fits(place.checked_mul(len))?, fits(places.checked_mul(len))?);
    let rounds = (size - first).max(0) / round;
    let last = first + rounds * round;
    let whole = block(old, len)?.repeat_every(rounds as usize, old.extents(round)?)?;
    let rest = block(old, (size - last).clamp(0, len))?;
    Typemap::fields([Ok((old.extents(first)?, whole)), Ok((old.extents(last)?, rest))])?
        .resized(0, old.extents(size)?)
}

pub fn type_create_darray(
    ranks: i32,
    rank: i32,
    count: i32,
    sizes: Numbers,
    manners: Array<i32>,
    lens: Array<i32>,
    grid: Array<i32>,
    order: i32,
    old: Handle,
    new: &Cell<Handle>,
    is_large: bool,
) -> Result {
    let axes = axes(count, order)?;
    let read = |array: Array<i32>| array.read(axes.len()).map(Vec::from_iter);
    let (sizes, manners, lens, grid) = (sizes.read(axes.len())?, read(manners)?, read(lens)?, read(grid)?);
    let product = |dims: &[i32]| {
        dims.iter().try_fold(1i32, |product, &dim| product.checked_mul(dim).filter(|_| dim > 0))
    };
    ensure!(product(&grid) == Some(ranks), ERR_ARG, "a grid of {grid:?} does not have {ranks} processes");
    below(rank, ranks as usize, ERR_RANK, "rank")?;
    let recipe = Recipe::new(COMBINER_DARRAY, is_large).integers([ranks, rank, count]).sizes(&sizes);
    derive(old, recipe.integers([&manners[..], &lens, &grid, &[order]].concat()), new, |old| {
        axes.iter().rev().try_fold(old.clone(), |inner, &axis| {
            let (size, places) = (natural(sizes[axis], ERR_ARG, "array_of_gsizes")?, grid[axis]);
            let least = size.div_ceil(places as usize).max(1) as i64;
            let len = match (manners[axis], lens[axis]) {
                (DISTRIBUTE_NONE, _) | (DISTRIBUTE_BLOCK, DISTRIBUTE_DFLT_DARG) => least,
                (DISTRIBUTE_CYCLIC, DISTRIBUTE_DFLT_DARG) => 1,
                (DISTRIBUTE_BLOCK, len) if i64::from(len) >= least => len.into(),
                (DISTRIBUTE_CYCLIC, len @ 1..) => len.into(),
                (manner, len) => {
                    fail!(ERR_ARG, "distribution {manner} in blocks of {len} does not cover dimension {axis}")
                }
            };
            let place = rank / fits(product(&grid[axis + 1..]))? % places;
            dealt(&inner, size as i64, len, place.into(), places.into())
        })
    })
}
