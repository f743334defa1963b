//! The root sends each rank its part.
//!
//! Cost: `L + ((p-1)/p)n/B`, the least possible but for the `p` messages.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, load.others())
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    if plan.rank() != task.root {
        return plan.receive(task.root, task.output);
    }
    plan.others().for_each(|peer| plan.send(peer, task.part_for(peer)));
    plan.copy(task.part_for(task.root), task.output);
}
