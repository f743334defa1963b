//! For neighbour collectives, and those between two groups.

mod direct;
mod sliced_broadcast;
mod sliced_reduction;

use super::Algorithm;

const DIRECT: Algorithm = Algorithm::new("direct", direct::cost, direct::plan);

pub(super) const ANY: &[Algorithm] = &[DIRECT];
pub(super) const BROADCAST: &[Algorithm] =
    &[DIRECT, Algorithm::new("slices", sliced_broadcast::cost, sliced_broadcast::plan)];
pub(super) const REDUCTION: &[Algorithm] =
    &[DIRECT, Algorithm::new("slices", sliced_reduction::cost, sliced_reduction::plan)];
