//! Each rank sends its part to the root.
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
        return plan.send(task.root, task.input);
    }
    plan.others().for_each(|peer| plan.receive_as(peer, task.part_from(peer), task.received_as));
    plan.copy(task.input, task.part_from(task.root));
}
