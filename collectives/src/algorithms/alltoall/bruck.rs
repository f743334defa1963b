//! Bruck's algorithm: in round `k`, each part whose way to go has bit `k` set moves `2^k` ranks on.
//!
//! Cost: `(L + n/2B) log p`. It wins for small parts and many ranks.

use crate::{
    Map,
    algorithms::{Load, Task, tree},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    // Each round copies every part that it moves twice.
    map.time(load.rounds(), load.rounds() + load.rounds() * load.p / 200.0, load.rounds() * load.n * 0.75)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, ranks, each) = (plan.rank(), plan.ranks(), task.sent.longest());
    // Where the part that travels `way` ranks in all lies now.
    let mut held: Vec<_> = (0..ranks).map(|way| task.part_for((me + way) % ranks)).collect();
    for distance in tree::distances(ranks) {
        let moving = || (0..ranks).filter(|way| way & distance != 0).enumerate();
        let len = moving().count() * each;
        let (packed, arrived) = (plan.scratch(len), plan.scratch(len));
        for (slot, way) in moving() {
            plan.copy(held[way], packed.slice(slot * each..(slot + 1) * each));
            held[way] = arrived.slice(slot * each..(slot + 1) * each);
        }
        plan.send((me + distance) % ranks, packed);
        plan.receive((me + ranks - distance) % ranks, arrived);
    }
    for (way, part) in held.into_iter().enumerate() {
        plan.copy(part, task.part_from((me + ranks - way) % ranks));
    }
}
