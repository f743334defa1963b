//! Each other site's leader combines one slice of all sites' sums, and streams the result to the root.
//!
//! Cost: `2L + n/B`. It wins for large data at three sites or more.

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
    map.time_on_link(2.0, (partials + 1.0) * sites, partials * load.n) + map.time_within(2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, mut owners) = (plan.rank(), clusters::leaders(task, task.root));
    let partials = Partials::collect(plan, task, &owners);
    owners.retain(|&leader| leader != task.root);
    let slices = task.site_slices(&owners);
    let each = || owners.iter().enumerate().map(|(index, &owner)| (owner, slices.part(index)));
    each().filter(|(owner, _)| *owner != me).for_each(|(owner, slice)| partials.send(plan, owner, slice));
    for (owner, slice) in each() {
        if me == task.root {
            plan.receive(owner, task.output.slice(slice));
        } else if me == owner {
            let sum = plan.scratch(slice.len());
            partials.fold(plan, task, slice, sum);
            plan.send(task.root, sum);
        }
    }
}
