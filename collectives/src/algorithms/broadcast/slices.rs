//! The root sends each other rank one slice, which that rank streams on to the rest.
//!
//! Cost: `2L + n/B`. It wins for large data on long links.

use crate::{
    Map,
    algorithms::{Load, SEGMENT, Task, UNFIT},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if load.p < 3.0 {
        return UNFIT;
    }
    let owners = (map.workers() - 1.0).max(1.0);
    let bytes =
        load.n.max((load.p - 2.0) * load.n / owners) + (load.p - 2.0) * (load.n / owners).min(SEGMENT / 8.0);
    map.time_sparing(2.0, 2.0 * load.p - 3.0, bytes, load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, root, slices) = (plan.rank(), task.root, task.owned_slices(task.output.len, Some(task.root)));
    let slice = |owner: usize| slices.part(owner);
    if me == root {
        plan.others().for_each(|owner| plan.send(owner, task.input.slice(slice(owner))));
        return plan.copy(task.input, task.output);
    }
    let mine = task.output.slice(slice(me));
    plan.receive(root, mine);
    plan.others().filter(|&peer| peer != root).for_each(|peer| plan.send(peer, mine));
    for owner in plan.others().filter(|&peer| peer != root) {
        plan.receive(owner, task.output.slice(slice(owner)));
    }
}
