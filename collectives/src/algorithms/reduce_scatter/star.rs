//! Rank 0 combines all operands, and sends every rank its part.
//!
//! Cost: `2L + pn/B`, but only `2p` messages in all. It wins for small data on a crowded host.

use crate::{
    Map,
    algorithms::{Load, Task, reduce, scatter},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_of_star(load.p, load.n, load.part)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let sum = plan.scratch(if plan.rank() == 0 { task.input.len } else { 0 });
    reduce::direct::plan(plan, &Task { output: sum, ..task.clone() });
    scatter::direct::plan(plan, &Task { input: sum, ..task.clone() });
}
