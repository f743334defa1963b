//! Every part streams once around a ring.
//!
//! Cost: `(p-1)L + n/B`. It wins for large parts that are far from equal.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if !load.sized {
        return UNFIT;
    }
    map.time(load.p - 1.0, load.p - 1.0, load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    let behind = |steps: usize| (me + ranks - steps) % ranks;
    plan.copy(task.input, task.part_from(me));
    for step in 1..ranks {
        plan.send((me + 1) % ranks, task.part_from(behind(step - 1)));
        plan.receive(behind(1), task.part_from(behind(step)));
    }
}
