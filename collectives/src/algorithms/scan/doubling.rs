//! In round `k` each rank adds the sum of the `2^k` operands before those that it has.
//!
//! For operators that may be reordered only: the bracketing is not a left fold.
//!
//! Cost: `(L + n/B) log p`. It wins for small data and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, tree},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    if !load.reorder {
        return UNFIT;
    }
    map.time(load.rounds(), load.rounds(), load.rounds() * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks) = (plan.rank(), plan.ranks());
    let (sum, arrived) = (plan.scratch(task.input.len), plan.scratch(task.input.len));
    plan.copy(task.input, sum);
    for distance in tree::distances(ranks) {
        if me + distance < ranks {
            plan.send(me + distance, sum);
        }
        let Some(earlier) = me.checked_sub(distance) else { continue };
        plan.receive(earlier, arrived);
        plan.fold_left([arrived, sum].map(Operand::Local), sum);
        match distance {
            _ if !task.exclusive => {}
            1 => plan.copy(arrived, task.output),
            _ => plan.fold_left([arrived, task.output].map(Operand::Local), task.output),
        }
    }
    if !task.exclusive {
        plan.copy(sum, task.output);
    }
}
