//! Every rank tells every other that it has arrived.
//!
//! Cost: `L`. It wins until `p` messages take longer than a second hop.

use crate::{
    Map,
    algorithms::{Load, Task},
    schedule::Plan,
};

pub(crate) fn cost(load: &Load, map: &Map) -> f64 {
    map.time(1.0, load.p - 1.0, 0.0)
}

pub(crate) fn plan(plan: &mut Plan, _: &Task) {
    let nothing = plan.scratch(0);
    plan.others().for_each(|peer| plan.send(peer, nothing));
    plan.others().for_each(|peer| plan.receive(peer, nothing));
}
