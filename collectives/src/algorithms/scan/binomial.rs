//! Rank 0 gathers all operands through a tree, folds them, and scatters the results.
//!
//! Cost: `2L log p + 2pn/B`. It wins for small data and many ranks, where the fold must be from the left.

use crate::{
    Map,
    algorithms::{Load, Task, gather, scatter},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(2.0 * load.rounds(), 2.0 * load.rounds(), 3.0 * (load.p - 1.0) * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks, len) = (plan.rank(), plan.ranks(), task.input.len);
    // The slot before the operands lets an exclusive scan scatter them shifted by one.
    let slots = plan.scratch(if me == 0 { (ranks + 1) * len } else { 0 });
    let from_slot =
        |first: usize| if me == 0 { slots.slice(first * len..(first + ranks) * len) } else { slots };
    gather::binomial::steps(plan, 0, task.input, from_slot(1));
    if me == 0 {
        let slot = |index: usize| slots.slice(index * len..(index + 1) * len);
        for rank in 1..ranks {
            plan.fold_left([slot(rank), slot(rank + 1)].map(Operand::Local), slot(rank + 1));
        }
    }
    let result = if me == 0 && task.exclusive { slots.slice(0..len) } else { task.output };
    scatter::binomial::steps(plan, 0, from_slot(usize::from(!task.exclusive)), result);
}
