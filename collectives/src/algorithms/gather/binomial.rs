//! Each rank collects the parts of its subtree, and passes them on together.
//!
//! Cost: `L log p + ((p-1)/p)n/B`. It wins for small parts and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, scatter, tree},
    schedule::{Place, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    scatter::binomial::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    steps(plan, task.root, task.input, task.output);
}

/// Collects each rank's `mine` into `all`, which counts only at the root.
pub(crate) fn steps(plan: &mut Plan, root: usize, mine: Place, all: Place) {
    let me = plan.rank();
    let node = tree::Node::new(me, plan.ranks(), root);
    let held = node.staging(plan, all, mine);
    plan.copy(mine, node.parts(held, me..me + 1, mine.len));
    for (child, ranks) in node.children() {
        plan.receive(child, node.parts(held, ranks, mine.len));
    }
    if let Some(parent) = node.parent {
        plan.send(parent, held);
    }
}
