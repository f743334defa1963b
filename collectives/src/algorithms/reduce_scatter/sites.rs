//! Each site's leader sends every other the parts of its sums for that site, and hands out the totals.
//!
//! Cost: `L + ((s-1)/s)n/B`, for `s` equal sites. It wins wherever ranks share a slow link.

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
    let crossing = (map.crowd() * load.part * (sites - 1.0)).max(load.n - load.n / sites);
    map.time_on_link(1.0, partials * load.p, partials * crossing) + map.time_within(2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, leaders) = (plan.rank(), clusters::leaders(task, 0));
    let (partials, home) = (Partials::collect(plan, task, &leaders), task.map.cluster_of(me));
    if me != leaders[home] {
        return plan.receive(leaders[home], task.output);
    }
    for (other, members) in task.map.clusters().iter().enumerate().filter(|&(other, _)| other != home) {
        members.iter().for_each(|&member| partials.send(plan, leaders[other], task.sent.part(member)));
    }
    for &member in &task.map.clusters()[home] {
        let part = task.sent.part(member);
        let sum = if member == me { task.output } else { plan.scratch(part.len()) };
        partials.fold(plan, task, part, sum);
        if member != me {
            plan.send(member, sum);
        }
    }
}
