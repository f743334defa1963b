//! Each rank sends its part to the ranks of its own site and to every other site's leader, which passes
//! it on. No rank needs to know a length beforehand.
//!
//! Cost: `L + ((s-1)/s)n/B`, for `s` equal sites. It wins without counts, where ranks share a slow link.

use crate::{
    Map,
    algorithms::{Load, Task, UNFIT, clusters},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    let Some(sites) = map.shared_links().filter(|_| map.is_wide()) else { return UNFIT };
    // Parts of unknown length are taken to be worth the local hop.
    let (part, members) = (if load.sized { load.part } else { 0.0 }, map.crowd() - 1.0);
    let passing = if load.sized { map.time_within(2.0 * members * load.n) } else { 0.0 };
    let messages = if load.sized { 2.0 * members * load.p } else { 0.0 };
    map.time_on_link(1.0, messages, map.crowd() * part * (sites - 1.0)) + passing
}

/// The rank that brings `me` the part of `from`, and how many messages it sends `me` before that.
pub(crate) fn carrier(map: &Map, me: usize, from: usize) -> (usize, u32) {
    let home = &map.clusters()[map.cluster_of(me)];
    match home.binary_search(&from) {
        Err(at_home) if me != home[0] => (home[0], (1 + from - at_home) as u32),
        _ => (from, 0),
    }
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let (me, map, leaders) = (plan.rank(), &task.map, clusters::leaders(task, 0));
    let home = map.cluster_of(me);
    let is_away = |&rank: &usize| map.cluster_of(rank) != home;
    let addressees = plan.others().filter(|peer| !is_away(peer) || leaders.contains(peer));
    addressees.for_each(|peer| plan.send(peer, task.input));
    let (away, near): (Vec<_>, Vec<_>) = (0..plan.ranks()).filter(|&peer| peer != me).partition(is_away);
    for &peer in near.iter().chain(&away) {
        plan.receive_as(carrier(map, me, peer).0, task.part_from(peer), task.received_as);
    }
    for &member in near.iter().filter(|_| me == leaders[home]) {
        away.iter()
            .for_each(|&peer| plan.send_as(member, task.part_from(peer), task.received.signature(peer)));
    }
    plan.copy(task.input, task.part_from(me));
}
