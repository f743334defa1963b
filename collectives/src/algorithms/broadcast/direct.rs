//! The root sends the data to every rank.
//!
//! Cost: `L + (p-1)n/B`. It wins for small data on long links.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_of_tree(map.time(1.0, load.p - 1.0, (load.p - 1.0) * load.n), 1.0, load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    if plan.rank() != task.root {
        return plan.receive(task.root, task.output);
    }
    plan.others().for_each(|peer| plan.send(peer, task.input));
    plan.copy(task.input, task.output);
}
