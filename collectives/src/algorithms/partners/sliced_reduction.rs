//! Each rank combines one slice of its own group's operands, and streams that to the other group.
//!
//! Cost: `2L + 2n/B`. It wins for large data.

use crate::{
    Map,
    algorithms::{Load, Task, reduce_scatter},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(2.0, 2.0 * load.p, 2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let partners = task.partners();
    if !partners.destinations.is_empty() {
        let slices = task.slices(plan.ranks());
        let sum = plan.scratch(slices.part(plan.rank()).len());
        reduce_scatter::direct::plan(plan, &Task { output: sum, sent: slices, ..task.clone() });
        partners.destinations.iter().flatten().for_each(|&to| plan.send(to, sum));
    }
    for source in &partners.sources {
        plan.receive(source.rank, task.output.slice(task.slices(partners.slots).part(source.slot)));
    }
}
