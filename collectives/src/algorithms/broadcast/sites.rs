//! A broadcast among the sites' leaders, which streams into one within each site.
//!
//! Cost: that of a broadcast among `s` ranks, for `s` sites. It wins wherever ranks share a slow link.

use crate::{
    Kind, Map,
    algorithms::{Load, Task, UNFIT, clusters},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links() else { return UNFIT };
    let direct = map.time_on_link(1.0, sites - 1.0, (sites - 1.0) * load.n);
    let tree = map.time_on_link(sites.log2().ceil(), sites.log2(), sites.log2().ceil() * load.n);
    direct.min(tree).min(map.time_on_link(2.0, 2.0 * sites, load.n)) + map.time_within(load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let leaders = clusters::leaders(task, task.root);
    let data = if plan.rank() == task.root { task.input } else { task.output };
    clusters::nested(plan, task, Kind::Broadcast, &leaders, task.root, [data, task.output]);
    clusters::spread(plan, task, &leaders, [task.output; 2]);
}
