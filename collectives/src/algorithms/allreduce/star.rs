//! Rank 0 combines all operands, and sends every rank the result.
//!
//! Cost: `2L + 2(p-1)n/B`, but only `2p` messages in all. It wins for small data on a crowded host.

use crate::{
    Map,
    algorithms::{Load, Task, broadcast, reduce},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_of_star(load.p, load.n, load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    reduce::direct::plan(plan, task);
    broadcast::direct::plan(plan, &Task { input: task.output, ..task.clone() });
}
