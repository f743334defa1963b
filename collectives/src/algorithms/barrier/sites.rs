//! Ranks tell their site's leader, the leaders tell each other, and each lets its site go on.
//!
//! Cost: `L`, with `s` messages for `s` sites. It wins with many ranks at few sites.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, clusters},
    schedule::Plan,
};

pub(crate) fn cost(_: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links() else { return UNFIT };
    map.time_on_link(1.0, sites - 1.0 + 2.0 * map.crowd(), 0.0) + map.time_within(0.0)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, nothing, leaders) = (plan.rank(), plan.scratch(0), clusters::leaders(task, 0));
    let site = &task.map.clusters()[task.map.cluster_of(me)];
    if me != site[0] {
        plan.send(site[0], nothing);
        return plan.receive(site[0], nothing);
    }
    site[1..].iter().for_each(|&member| plan.receive(member, nothing));
    plan.fence();
    plan.within(&leaders, |plan| super::direct::plan(plan, task));
    plan.fence();
    site[1..].iter().for_each(|&member| plan.send(member, nothing));
}
