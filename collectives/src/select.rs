//! The choice of an algorithm.

use crate::{
    Fault, Kind, Map,
    algorithms::{self, Algorithm, Load},
};

/// Algorithms that are to be used whatever they cost, for some operations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Forced([Option<u8>; Kind::ALL.len()]);

impl Forced {
    /// Forces the algorithm called `name` for every call of `kind` that it can serve.
    pub fn set(&mut self, kind: Kind, name: &str) -> Result<(), Fault> {
        let known = algorithms::of(kind);
        let Some(algorithm) = known.iter().find(|algorithm| algorithm.name == name) else {
            let names: Vec<_> = known.iter().map(|algorithm| algorithm.name).collect();
            let problem = format!("is {name:?}, but {} has only: {}", kind.name(), names.join(", "));
            return Err(Fault::argument("algorithm", problem));
        };
        self.0[kind as usize] = Some(algorithm.id);
        Ok(())
    }
}

/// The algorithm to use. It depends only on what all ranks know.
pub(crate) fn select(kind: Kind, known: &[Algorithm], load: &Load, map: &Map, forced: &Forced) -> u8 {
    let costs = known.iter().map(|algorithm| (algorithm.id, (algorithm.cost)(load, map)));
    let cost = |(id, cost): (u8, f64)| {
        if forced.0[kind as usize] == Some(id) && cost.is_finite() { -1.0 } else { cost }
    };
    costs.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).map_or(0, |(id, _)| id)
}
