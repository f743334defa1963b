//! The data streams from each rank to the next.
//!
//! Cost: `(p-1)L + n/B`. It wins for large data on short links, where one stream a rank is cheapest.

use crate::{
    Map,
    algorithms::{Load, SEGMENT, Task, UNFIT},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    // From most roots the way crosses between sites once more than from rank 0.
    if map.shared_links().is_some() { UNFIT } else { from_rank_0(load, map) }
}

pub(crate) fn from_rank_0(load: &Load, map: &Map) -> f64 {
    let (hops, passes) = map.chain();
    let near = if map.shared_links().is_some() { map.time_within(load.n) } else { 0.0 };
    let time =
        map.time_on_link(hops, load.p - 1.0, passes * load.n + (hops - 1.0).max(0.0) * load.n.min(SEGMENT));
    map.time_of_tree(time, hops, load.n) + near
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    let data = if me == task.root { task.input } else { task.output };
    if me != task.root {
        plan.receive((me + ranks - 1) % ranks, data);
    }
    if (me + 1) % ranks != task.root {
        plan.send((me + 1) % ranks, data);
    }
    plan.copy(data, task.output);
}
