//! Bruck's algorithm: in round `k`, each part whose way to go has bit `k` set moves `2^k` ranks on.
//!
//! Cost: `(L + n/2B) log p`. It wins for small parts and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::{Place, Plan, Strides},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    // Each round copies every part that it moves twice.
    map.time(load.rounds(), load.rounds(), load.rounds() * load.n * 0.75)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks, each) = (plan.rank(), plan.ranks(), task.sent.longest());
    let run = |place: Place, first: usize, count: usize| place.slice(first * each..(first + count) * each);
    let strides = |first: Place, parts: isize| Strides { first, stride: parts * each as isize };
    // The part that travels `way` ranks in all stays at place `way`, from rank to rank.
    let (held, packed) = (plan.scratch(ranks * each), plan.scratch(ranks.div_ceil(2) * each));
    plan.copy(run(task.input, me, ranks - me), run(held, 0, ranks - me));
    plan.copy(run(task.input, 0, me), run(held, ranks - me, me));
    for distance in tree::distances(ranks) {
        // The ways with this bit set come in runs of `distance`, the last of which may be cut short.
        let (runs, rest) = (ranks / (2 * distance), (ranks % (2 * distance)).saturating_sub(distance));
        let whole = [(held, distance, 2), (packed, 0, 1)].map(|(place, first, gap)| {
            strides(run(place, first, distance * runs.min(1)), gap * distance as isize)
        });
        let short = [run(held, ranks - rest, rest), run(packed, runs * distance, rest)];
        let message = run(packed, 0, runs * distance + rest);
        plan.shuffle(whole[0], whole[1], runs);
        plan.copy(short[0], short[1]);
        plan.send((me + distance) % ranks, message);
        plan.receive((me + ranks - distance) % ranks, message);
        plan.shuffle(whole[1], whole[0], runs);
        plan.copy(short[1], short[0]);
    }
    plan.shuffle(strides(run(held, 0, 1), 1), strides(run(task.output, me, 1), -1), me + 1);
    plan.shuffle(
        strides(run(held, ranks - 1, 1), -1),
        strides(run(task.output, (me + 1) % ranks, 1), 1),
        ranks - me - 1,
    );
}
