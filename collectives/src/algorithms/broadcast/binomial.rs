//! The ranks that have the data double in each round.
//!
//! Cost: `(L + n/B) log p`. It wins for small data and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_of_tree(map.time(load.rounds(), load.rounds(), load.rounds() * load.n), load.rounds(), load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    let node = tree::Node::new(me, ranks, task.root);
    let data = match node.parent {
        Some(parent) => {
            plan.receive(parent, task.output);
            task.output
        }
        None => task.input,
    };
    node.children().rev().for_each(|(child, _)| plan.send(child, data));
    plan.copy(data, task.output);
}
