//! A binomial reduction to rank 0, which streams into a binomial broadcast.
//!
//! Cost: `2(L + n/B) log p`. It wins for small data where doubling is lopsided, as on `2^k + 1` ranks.

use crate::{
    Map,
    algorithms::{Load, Task, broadcast, reduce},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    2.0 * reduce::binomial::cost(load, map)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    reduce::binomial::plan(plan, task);
    broadcast::binomial::plan(plan, &Task { input: task.output, ..task.clone() });
}
