//! The root sends each other rank one slice, which that rank streams on to the rest.
//!
//! Cost: `2L + n/B`. It wins for large data on long links.

use crate::{
    Map, Split,
    algorithms::{Load, SEGMENT, Task, UNFIT},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if load.p < 3.0 {
        return UNFIT;
    }
    map.time(2.0, 2.0 * load.p - 3.0, load.n + (load.p - 2.0) * (load.n / (load.p - 1.0)).min(SEGMENT / 4.0))
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks, root) = (plan.rank(), plan.ranks(), task.root);
    let slices = Split::balanced(task.output.len, 1, ranks - 1);
    let slice = |owner: usize| slices.part((owner + ranks - root - 1) % ranks);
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
