//! Each rank sends its operand to the root.
//!
//! Cost: `L + (p-1)n/B`. It wins for small data on long links.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, (load.p - 1.0) * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    if plan.rank() == task.root {
        tree::fold_all(plan, task.input, task.output);
    } else {
        plan.send(task.root, task.input);
    }
}
