//! The root sends each rank of the other group one slice, which that rank streams on to the rest.
//!
//! Cost: `2L + n/B`. It wins for large data.

use crate::{
    Map, Split,
    algorithms::{Load, Task, allgather},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(2.0, 2.0 * load.p, load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let partners = task.partners();
    for (way, &to) in partners.destinations.iter().flatten().enumerate() {
        let slices = Split::balanced(task.input.len, 1, partners.destinations.len());
        plan.send(to, task.input.slice(slices.part(way)));
    }
    if let [root] = partners.sources[..] {
        let slices = Split::balanced(task.output.len, 1, plan.ranks());
        let mine = task.output.slice(slices.part(plan.rank()));
        plan.receive(root.rank, mine);
        allgather::direct::plan(plan, &Task { input: mine, received: slices, ..task.clone() });
    }
}
