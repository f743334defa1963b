//! Every rank tells rank 0 that it has arrived, and rank 0 lets all go on.
//!
//! Cost: `2L`, and only `2p` messages in all. It wins on a crowded host.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time_of_star(load.p, 0.0, 0.0)
}

pub(crate) fn plan(plan: &mut Plan, _: &Task) {
    let nothing = plan.scratch(0);
    if plan.rank() > 0 {
        plan.send(0, nothing);
        return plan.receive(0, nothing);
    }
    plan.others().for_each(|peer| plan.receive(peer, nothing));
    plan.fence();
    plan.others().for_each(|peer| plan.send(peer, nothing));
}
