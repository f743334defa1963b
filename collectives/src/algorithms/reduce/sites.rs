//! Each site's leader sends its site's sums to the root.
//!
//! Cost: `L + (s-1)n/B`, for `s` sites. It wins for two sites, and for small data.

use crate::{
    Map,
    algorithms::{
        Load, Task, allreduce,
        clusters::{self, Partials},
    },
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    allreduce::sites::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (leaders, whole) = (clusters::leaders(task, task.root), 0..task.input.len);
    let partials = Partials::collect(plan, task, &leaders);
    if plan.rank() == task.root {
        partials.fold(plan, task, whole, task.output);
    } else {
        partials.send(plan, task.root, whole);
    }
}
