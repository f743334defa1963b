//! Rank 0 gathers all parts, and sends every rank the whole.
//!
//! Cost: `2L + pn/B`, but only `2p` messages in all. It wins for small parts on a crowded host.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, broadcast, gather},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if load.sized { map.time_of_star(load.p, load.part, load.n) } else { UNFIT }
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    gather::direct::plan(plan, task);
    // A message that is whole at its first write travels in its envelope.
    plan.fence();
    broadcast::direct::plan(plan, &Task { input: task.output, ..task.clone() });
}
