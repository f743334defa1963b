//! Each rank combines the operands of its subtree, and passes the result on.
//!
//! Cost: `(L + n/B) log p`. It wins for small data and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, broadcast, tree},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    broadcast::binomial::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let me = plan.rank();
    let node = tree::Node::new(me, plan.ranks(), task.root);
    let sum = match node.parent {
        Some(parent) if node.ranks.len() == 1 => return plan.send(parent, task.input),
        Some(_) => plan.scratch(task.input.len),
        None => task.output,
    };
    let peers = |below: bool| {
        let side = node.children().filter(move |(child, _)| (*child < me) == below);
        side.map(|(child, ranks)| (ranks, Operand::Peer(child)))
    };
    let own = (me..me + 1, Operand::Local(task.input));
    plan.fold_tree(peers(true).rev().chain([own]).chain(peers(false)), sum);
    if let Some(parent) = node.parent {
        plan.send(parent, sum);
    }
}
