//! Each rank sends its operand to every later one.
//!
//! Cost: `L + (p-1)n/B`. It wins for small data on long links.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, (load.p - 1.0) * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let me = plan.rank();
    (me + 1..plan.ranks()).for_each(|later| plan.send(later, task.input));
    let count = me + usize::from(!task.exclusive);
    if count > 0 {
        plan.fold_left((0..count).map(|rank| Plan::operand(rank, me, task.input)), task.output);
    }
}
