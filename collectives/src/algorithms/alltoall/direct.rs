//! Each rank sends every other its part.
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
    for peer in plan.others() {
        plan.send_as(peer, task.part_for(peer), task.sent.signature(peer));
    }
    for peer in plan.others() {
        plan.receive_as(peer, task.part_from(peer), task.received.signature(peer).or(task.received_as));
    }
    plan.copy(task.part_for(plan.rank()), task.part_from(plan.rank()));
}
