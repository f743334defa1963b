//! Each rank sends to each of its destinations, and stores or folds what its sources send.
//!
//! Cost: `L + pn/B`, with `p` partners.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::{Operand, Plan},
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p, load.p * load.n)
}

pub(crate) fn plan(plan: &mut Plan, task: &Task) {
    let partners = task.partners();
    for (way, to) in partners.destinations.iter().enumerate().filter_map(|(way, to)| Some((way, (*to)?))) {
        match task.sent.parts() {
            0 => plan.send(to, task.input),
            _ => plan.send_as(to, task.part_for(way), task.sent.signature(way)),
        }
    }
    if task.folds && !partners.sources.is_empty() {
        let operands =
            partners.sources.iter().map(|source| (source.slot..source.slot + 1, Operand::Peer(source.rank)));
        return plan.fold_tree_of(partners.slots, operands, task.output);
    }
    for source in &partners.sources {
        let signature = task.received.signature(source.slot).or(task.received_as);
        plan.receive_as(source.rank, task.part_from(source.slot), signature);
    }
}
