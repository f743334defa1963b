//! Each site's leader combines one slice of all sites' sums, and streams the result to the others.
//!
//! Cost: `2L + 2((s-1)/s)n/B`, for `s` sites. It wins for large data at three sites or more.

use crate::{
    Map,
    algorithms::{
        Load, Task, UNFIT, allgather,
        clusters::{self, Partials},
    },
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links() else { return UNFIT };
    let partials = map.most_partials(load.reorder);
    let others = load.n - load.n / sites;
    let bytes = map.sparing((partials + 1.0) * others, partials * load.n);
    map.time_on_link(2.0, (partials + 1.0) * (sites - 1.0), bytes) + map.time_within(2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, leaders) = (plan.rank(), clusters::leaders(task, 0));
    let partials = Partials::collect(plan, task, &leaders);
    if let Some(home) = leaders.iter().position(|&leader| leader == me) {
        let slices = task.site_slices(&leaders);
        let mine = task.output.slice(slices.part(home));
        (0..leaders.len())
            .filter(|&other| other != home)
            .for_each(|other| partials.send(plan, leaders[other], slices.part(other)));
        partials.fold(plan, task, slices.part(home), mine);
        plan.within(&leaders, |plan| {
            allgather::direct::plan(plan, &Task { input: mine, received: slices, ..task.clone() })
        });
    }
    clusters::spread(plan, task, &leaders, [task.output; 2]);
}
