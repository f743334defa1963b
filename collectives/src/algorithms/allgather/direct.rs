//! Each rank sends its part to every other.
//!
//! Cost: `L + ((p-1)/p)n/B`, the least possible for equal parts but for the `p` messages.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, (load.p - 1.0) * load.part)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    plan.others().for_each(|peer| plan.send(peer, task.input));
    plan.others().for_each(|peer| plan.receive_as(peer, task.part_from(peer), task.received_as));
    plan.copy(task.input, task.part_from(plan.rank()));
}
