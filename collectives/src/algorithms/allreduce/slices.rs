//! Each rank combines one slice of all operands, and streams the result to every other.
//!
//! Cost: `2L + 2((p-1)/p)n/B`. It wins for large data.

use crate::{
    Map,
    algorithms::{Load, Task, allgather, reduce_scatter},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_sparing(2.0, 2.0 * (load.p - 1.0), load.n + (load.p - 2.0) * load.n / map.workers(), load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let slices = task.owned_slices(task.input.len, None);
    let mine = task.output.slice(slices.part(plan.rank()));
    reduce_scatter::direct::plan(plan, &Task { output: mine, sent: slices.clone(), ..task.clone() });
    allgather::direct::plan(plan, &Task { input: mine, received: slices, ..task.clone() });
}
