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
    let (me, leaders, clusters) = (plan.rank(), clusters::leaders(task, 0), task.map.clusters());
    let home = task.map.cluster_of(me);
    // Each run of consecutive ranks is summed by itself, so that the slow link starts on its share at once.
    let runs = clusters
        .iter()
        .enumerate()
        .flat_map(|(site, ranks)| ranks.chunk_by(|a, b| a + 1 == *b).map(move |run| (site, run)));
    let collect = |(site, run): (usize, &'_ [usize])| {
        let span = task.sent.span(run[0]..run[0] + run.len());
        let partials = Partials::collect(
            plan,
            &Task { input: task.input.slice(span.clone()), ..task.clone() },
            &leaders,
        );
        (site, run[0]..run[0] + run.len(), span, partials)
    };
    let sums: Vec<_> = runs.map(collect).collect();
    if me != leaders[home] {
        return plan.receive(leaders[home], task.output);
    }
    for (site, _, span, partials) in sums.iter().filter(|sum| sum.0 != home) {
        partials.send(plan, leaders[*site], 0..span.len());
    }
    for (_, run, span, partials) in sums.into_iter().filter(|sum| sum.0 == home) {
        let sum = plan.scratch(span.len());
        partials.fold(plan, task, 0..span.len(), sum);
        for (member, part) in run.map(|member| (member, task.sent.part(member))) {
            let part = sum.slice(part.start - span.start..part.end - span.start);
            if member == me { plan.copy(part, task.output) } else { plan.send(member, part) }
        }
    }
}
