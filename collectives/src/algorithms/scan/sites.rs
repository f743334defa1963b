//! Each operand goes once to every site that has a later rank, whose leader folds for all of its ranks.
//!
//! Cost: `L + (p-k)n/B`, with `k` ranks at a site. It wins where a chain would cross back and forth.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, clusters},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links() else { return UNFIT };
    map.time_on_link(1.0, load.p, (map.crowd() * (sites - 1.0)).max(load.p - 1.0 - load.p / sites) * load.n)
        + map.time_within(load.p * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, lag, leaders) = (plan.rank(), usize::from(task.exclusive), clusters::leaders(task, 0));
    let (home, clusters) = (task.map.cluster_of(me), task.map.clusters());
    // How many of the first operands a site needs.
    let needs = |cluster: usize| clusters[cluster].last().map_or(0, |last| last + 1 - lag);
    for (cluster, &leader) in leaders.iter().enumerate() {
        if me < needs(cluster) && me != leader {
            plan.send(leader, task.input);
        }
    }
    if me != leaders[home] {
        return plan.receive(leaders[home], task.output);
    }
    let (mut before, mut next, mut own) = (None, 0, None);
    for &member in clusters[home].iter().filter(|&&member| member >= lag) {
        let (sum, operands) = (plan.scratch(task.input.len), next..member + 1 - lag);
        next = operands.end;
        plan.fold_left(
            before
                .map(Operand::Local)
                .into_iter()
                .chain(operands.map(|rank| Plan::operand(rank, me, task.input))),
            sum,
        );
        before = Some(sum);
        if member == me {
            own = before;
        } else {
            plan.send(member, sum);
        }
    }
    // Last, since in place it overwrites an operand.
    own.into_iter().for_each(|sum| plan.copy(sum, task.output));
}
