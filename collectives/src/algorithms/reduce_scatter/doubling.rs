//! An allreduce by recursive doubling, of which each rank keeps its part.
//!
//! Cost: `(L + n/B) log p`. It wins for small data and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, allreduce},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    allreduce::doubling::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let sum = plan.scratch(task.input.len);
    allreduce::doubling::steps(plan, task.input, sum);
    plan.copy(sum.slice(task.sent.part(plan.rank())), task.output);
}
