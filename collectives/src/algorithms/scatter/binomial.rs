//! Each rank passes on the parts of whole subtrees. For equal parts only.
//!
//! Cost: `L log p + ((p-1)/p)n/B`. It wins for small parts and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, tree},
    schedule::{Place, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if !load.equal {
        return UNFIT;
    }
    // Parts that pass through other ranks are copied on the way.
    map.time(load.rounds(), load.rounds(), 1.5 * load.others())
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    steps(plan, task.root, task.input, task.output);
}

/// Spreads `all`, which counts only at the root, into each rank's `mine`.
pub(crate) fn steps(plan: &mut Plan, root: usize, all: Place, mine: Place) {
    let me = plan.rank();
    let node = tree::Node::new(me, plan.ranks(), root);
    let held = node.staging(plan, all, mine);
    if let Some(parent) = node.parent {
        plan.receive(parent, held);
    }
    for (child, ranks) in node.children().rev() {
        plan.send(child, node.parts(held, ranks, mine.len));
    }
    plan.copy(node.parts(held, me..me + 1, mine.len), mine);
}
