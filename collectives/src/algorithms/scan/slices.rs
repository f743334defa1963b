//! Each rank scans one slice of all operands, and streams each rank its result.
//!
//! Cost: `2L + 2((p-1)/p)n/B`. It wins for middling data on long links.

use crate::{
    Map,
    algorithms::{Load, Task, allreduce},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    allreduce::slices::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks, lag) = (plan.rank(), plan.ranks(), usize::from(task.exclusive));
    let slices = task.owned_slices(task.input.len, None);
    let mine = slices.part(me);
    let operands = ranks - lag;
    if me < operands {
        plan.others().for_each(|owner| plan.send(owner, task.input.slice(slices.part(owner))));
    }
    let sums = plan.scratch(operands * mine.len());
    let sum_through = |rank: usize| sums.slice(rank * mine.len()..(rank + 1) * mine.len());
    for rank in 0..operands {
        let before = rank.checked_sub(1).map(|earlier| Operand::Local(sum_through(earlier)));
        let operand = Plan::operand(rank, me, task.input.slice(mine.clone()));
        plan.fold_left(before.into_iter().chain([operand]), sum_through(rank));
    }
    for rank in 1..ranks {
        let sum = sum_through(rank - lag);
        if rank == me {
            plan.copy(sum, task.output.slice(mine.clone()));
        } else {
            plan.send(rank, sum);
        }
    }
    if me > 0 {
        plan.others().for_each(|owner| plan.receive(owner, task.output.slice(slices.part(owner))));
    } else if !task.exclusive {
        plan.copy(task.input, task.output);
    }
}
