//! Groups.

use rankwise::Group;

use crate::{environment::process, prelude::*};

static GROUPS: Table<Group> = Table::new("group", ERR_GROUP);

pub fn get(handle: Handle) -> Result<Group> {
    match handle {
        GROUP_EMPTY => Ok(process()?.world.group().include([])?),
        _ => Ok(Group::clone(&*GROUPS.get(handle)?)),
    }
}

pub fn publish(group: Group, place: &Cell<Handle>) -> Result {
    place.set(if group.is_empty() { GROUP_EMPTY } else { GROUPS.add(group) });
    Ok(())
}

pub fn compare(one: &Group, other: &Group) -> i32 {
    if one == other {
        IDENT
    } else if one.len() == other.len() && one.difference(other).is_empty() {
        SIMILAR
    } else {
        UNEQUAL
    }
}

fn select(group: Handle, ranks: impl Iterator<Item = i32>, includes: bool, new: &Cell<Handle>) -> Result {
    let group = get(group)?;
    // One more than there are is enough to find a repeat.
    let ranks = ranks.take(group.len() + 1).map(|rank| below(rank, group.len(), ERR_RANK, "ranks"));
    let listed =
        group.include(ranks.collect::<Result<Vec<_>>>()?).map_err(|fault| Error::new(ERR_RANK, fault))?;
    publish(if includes { listed } else { group.difference(&listed) }, new)
}

fn expand(n: i32, ranges: &Array<[i32; 3]>) -> Result<impl Iterator<Item = i32>> {
    let ranges = ranges.read(natural(n, ERR_ARG, "n")?)?.map(|range| range.map(i64::from));
    for [first, last, stride] in ranges.clone() {
        ensure!(
            stride != 0 && (last - first) * stride >= 0,
            ERR_ARG,
            "steps of {stride} do not lead from {first} to {last}"
        );
    }
    Ok(ranges.flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
    }))
}

pub fn group_incl(group: Handle, n: i32, ranks: Array<i32>, new: &Cell<Handle>) -> Result {
    select(group, ranks.read(natural(n, ERR_ARG, "n")?)?, true, new)
}

pub fn group_excl(group: Handle, n: i32, ranks: Array<i32>, new: &Cell<Handle>) -> Result {
    select(group, ranks.read(natural(n, ERR_ARG, "n")?)?, false, new)
}

pub fn group_range_incl(group: Handle, n: i32, ranges: Array<[i32; 3]>, new: &Cell<Handle>) -> Result {
    select(group, expand(n, &ranges)?, true, new)
}

pub fn group_range_excl(group: Handle, n: i32, ranges: Array<[i32; 3]>, new: &Cell<Handle>) -> Result {
    select(group, expand(n, &ranges)?, false, new)
}

pub fn group_union(one: Handle, other: Handle, new: &Cell<Handle>) -> Result {
    publish(get(one)?.union(&get(other)?), new)
}

pub fn group_intersection(one: Handle, other: Handle, new: &Cell<Handle>) -> Result {
    publish(get(one)?.intersection(&get(other)?), new)
}

pub fn group_difference(one: Handle, other: Handle, new: &Cell<Handle>) -> Result {
    publish(get(one)?.difference(&get(other)?), new)
}

pub fn group_compare(one: Handle, other: Handle, result: &Cell<i32>) -> Result {
    result.set(compare(&get(one)?, &get(other)?));
    Ok(())
}

pub fn group_size(group: Handle, size: &Cell<i32>) -> Result {
    get(group).map(|group| size.set(group.len() as i32))
}

pub fn group_rank(group: Handle, rank: &Cell<i32>) -> Result {
    get(group).map(|group| rank.set(group.rank().map_or(UNDEFINED, |rank| rank as i32)))
}

pub fn group_translate_ranks(
    from: Handle,
    n: i32,
    ranks: Array<i32>,
    to: Handle,
    translated: Array<i32>,
) -> Result {
    let (from, to, n) = (get(from)?, get(to)?, natural(n, ERR_ARG, "n")?);
    for (rank, place) in ranks.read(n)?.zip(translated.cells(n)?) {
        place.set(match rank {
            PROC_NULL => rank,
            _ => from
                .translate(below(rank, from.len(), ERR_RANK, ranks.name)?, &to)
                .map_or(UNDEFINED, |rank| rank as i32),
        });
    }
    Ok(())
}

pub fn group_free(group: &Cell<Handle>) -> Result {
    if group.get() != GROUP_EMPTY {
        GROUPS.release(group.get())?;
    }
    group.set(GROUP_NULL);
    Ok(())
}
