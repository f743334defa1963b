//! Each rank but the root combines one slice of all operands, and streams the result to the root.
//!
//! Cost: `2L + n/B`. It wins for large data.

use crate::{
    Map,
    algorithms::{Load, Task, broadcast, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    broadcast::slices::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, root, slices) = (plan.rank(), task.root, task.owned_slices(task.input.len, Some(task.root)));
    let slice = |owner: usize| slices.part(owner);
    for owner in plan.others().filter(|&peer| peer != root) {
        plan.send(owner, task.input.slice(slice(owner)));
    }
    if me == root {
        return plan.others().for_each(|owner| plan.receive(owner, task.output.slice(slice(owner))));
    }
    let sum = plan.scratch(slice(me).len());
    tree::fold_all(plan, task.input.slice(slice(me)), sum);
    plan.send(root, sum);
}
