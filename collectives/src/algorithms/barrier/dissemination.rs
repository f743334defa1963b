//! In round `k` each rank signals the one `2^k` after it, and waits for the one `2^k` before.
//!
//! Cost: `L log p`. It wins with many ranks that are near each other.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(load.rounds(), load.rounds(), 0.0)
}

pub(crate) fn plan(plan: &mut Plan, _: &Task) {
    let (me, ranks, nothing) = (plan.rank(), plan.ranks(), plan.scratch(0));
    for distance in tree::distances(ranks) {
        plan.send((me + distance) % ranks, nothing);
        plan.receive((me + ranks - distance) % ranks, nothing);
        plan.fence();
    }
}
