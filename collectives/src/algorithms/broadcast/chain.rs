//! The data streams from each rank to the next.
//!
//! Cost: `(p-1)L + n/B`. It wins for large data on short links, where one stream a rank is cheapest.

use crate::{
    Map,
    algorithms::{Load, SEGMENT, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let stages = load.p - 1.0;
    map.time(stages, stages, load.n + (stages - 1.0) * load.n.min(SEGMENT))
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
