//! Recursive doubling: in each round, neighbouring subtrees swap their sums.
//!
//! Where the last subtree is short, each of its ranks serves several of the other.
//!
//! Cost: `(L + n/B) log p`. It wins for small data and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::{Operand, Place, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let ranks = load.p as usize;
    let most_sent = |distance: usize| match ranks % (2 * distance) {
        last if last > distance => distance.div_ceil(last - distance),
        _ => 1,
    };
    let sends = tree::distances(ranks).map(most_sent).sum::<usize>() as f64;
    map.time(load.rounds(), sends, sends * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    steps(plan, task.input, task.output);
}

/// Leaves the sum of every rank's `own` in its `sum`.
pub(crate) fn steps(plan: &mut Plan, mut own: Place, sum: Place) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    for distance in tree::distances(ranks) {
        let Some((left, right)) = tree::halves(me, distance, ranks) else { continue };
        let operands = if left.contains(&me) {
            if me + distance < ranks {
                plan.send(me + distance, own);
            }
            [Operand::Local(own), Operand::Peer(right.start + (me - left.start) % right.len())]
        } else {
            (me - distance..left.end).step_by(right.len()).for_each(|peer| plan.send(peer, own));
            [Operand::Peer(me - distance), Operand::Local(own)]
        };
        plan.fold_left(operands, sum);
        own = sum;
    }
    plan.copy(own, sum);
}
