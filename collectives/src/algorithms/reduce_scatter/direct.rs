//! Each rank sends every other its part, and combines the parts that it gets.
//!
//! Cost: `L + ((p-1)/p)n/B`, the least possible for equal parts but for the `p` messages.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, (load.p - 1.0) * load.part)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    plan.others().for_each(|peer| plan.send(peer, task.part_for(peer)));
    tree::fold_all(plan, task.part_for(plan.rank()), task.output);
}
