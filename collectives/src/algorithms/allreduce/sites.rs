//! Each site's leader sends its site's sums to every other leader, and spreads the total at home.
//!
//! Cost: `L + (s-1)n/B`, for `s` sites. It wins for two sites, and for small data.

use crate::{
    Map,
    algorithms::{
        Load, Task, UNFIT,
        clusters::{self, Partials},
    },
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links() else { return UNFIT };
    let partials = map.most_partials(load.reorder);
    map.time_on_link(1.0, partials * (sites - 1.0), partials * (sites - 1.0) * load.n)
        + map.time_within(2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, leaders, whole) = (plan.rank(), clusters::leaders(task, 0), 0..task.input.len);
    let partials = Partials::collect(plan, task, &leaders);
    if leaders.contains(&me) {
        leaders
            .iter()
            .filter(|&&other| other != me)
            .for_each(|&other| partials.send(plan, other, whole.clone()));
        partials.fold(plan, task, whole, task.output);
    }
    clusters::spread(plan, task, &leaders, [task.output; 2]);
}
