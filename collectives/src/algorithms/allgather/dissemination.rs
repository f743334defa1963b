//! In round `k` each rank passes all that it has to the rank `2^k` before it.
//!
//! Cost: `L log p + ((p-1)/p)n/B`. It wins for small parts and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if !load.sized {
        return UNFIT;
    }
    map.time(load.rounds(), 1.5 * load.rounds(), 1.1 * (load.p - 1.0) * load.part)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    // A run of ranks that wraps around is two runs in the output.
    let runs = |first: usize, count: usize| {
        let runs = [first..ranks.min(first + count), 0..(first + count).saturating_sub(ranks)];
        runs.into_iter().filter(|run| !run.is_empty()).map(|run| task.output.slice(task.received.span(run)))
    };
    plan.copy(task.input, task.part_from(me));
    for distance in tree::distances(ranks) {
        let (count, after) = (distance.min(ranks - distance), (me + distance) % ranks);
        runs(me, count).for_each(|run| plan.send((me + ranks - distance) % ranks, run));
        runs(after, count).for_each(|run| plan.receive(after, run));
    }
}
