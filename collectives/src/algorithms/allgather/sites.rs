//! Each part goes to its site's leader, from there to every other leader, and on within those sites.
//!
//! Cost: `L + ((s-1)/s)n/B`, for `s` equal sites. It wins wherever ranks share a slow link.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, clusters},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links().filter(|_| load.sized) else { return UNFIT };
    let crossing = (map.crowd() * load.part * (sites - 1.0)).max(load.n - load.n / sites);
    map.time_on_link(1.0, map.crowd() * (sites - 1.0) + load.p, crossing) + map.time_within(2.0 * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, leaders) = (plan.rank(), clusters::leaders(task, 0));
    let (home, clusters) = (task.map.cluster_of(me), task.map.clusters());
    // Consecutive ranks of a site travel as one message.
    let runs = |cluster: usize| {
        let runs = clusters[cluster].chunk_by(|a, b| a + 1 == *b);
        runs.map(|run| task.output.slice(task.received.span(run[0]..run[0] + run.len())))
    };
    plan.copy(task.input, task.part_from(me));
    if me == leaders[home] {
        clusters[home][1..].iter().for_each(|&member| plan.receive(member, task.part_from(member)));
        let others = || (home + 1..leaders.len()).chain(0..home);
        others().for_each(|other| runs(home).for_each(|run| plan.send(leaders[other], run)));
        others().for_each(|other| runs(other).for_each(|run| plan.receive(leaders[other], run)));
    } else {
        plan.send(leaders[home], task.input);
    }
    // Each run spreads by itself, so that none waits for a slower one before it.
    (0..leaders.len()).flat_map(runs).for_each(|run| clusters::spread(plan, task, &leaders, [run; 2]));
}
