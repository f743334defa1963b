//! The running sum streams from each rank to the next.
//!
//! Cost: `(p-1)L + n/B`. It wins for large data, unless the hops outweigh it.

use crate::{
    Map,
    algorithms::{Load, Task, broadcast},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    broadcast::chain::from_rank_0(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, last) = (plan.rank(), plan.ranks() - 1);
    let own = Operand::Local(task.input);
    let sum = match me.checked_sub(1) {
        None => task.input,
        Some(earlier) if !task.exclusive => {
            plan.fold_left([Operand::Peer(earlier), own], task.output);
            task.output
        }
        Some(earlier) if me == last => return plan.receive(earlier, task.output),
        Some(earlier) => {
            // In place, the operand must be used before the result overwrites it.
            let (before, sum) = (plan.scratch(task.input.len), plan.scratch(task.input.len));
            plan.receive(earlier, before);
            plan.fold_left([Operand::Local(before), own], sum);
            plan.copy(before, task.output);
            sum
        }
    };
    if me < last {
        plan.send(me + 1, sum);
    }
    if !task.exclusive {
        plan.copy(sum, task.output);
    }
}
