//! The choice of an algorithm.

use crate::{
    Fault, Kind, Map,
    algorithms::{self, Load},
};

/// Algorithms that are to be used whatever they cost, for some operations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Forced([Option<u8>; Kind::ALL.len()]);

impl Forced {
    /// Forces the algorithm called `name` for every call of `kind` that it can serve.
    pub fn set(&mut self, kind: Kind, name: &str) -> Result<(), Fault> {
        let known = algorithms::of(kind);
        let Some(index) = known.iter().position(|algorithm| algorithm.name == name) else {
            let names: Vec<_> = known.iter().map(|algorithm| algorithm.name).collect();
            let problem = format!("is {name:?}, but {} has only: {}", kind.name(), names.join(", "));
            return Err(Fault::argument("algorithm", problem));
        };
        self.0[kind as usize] = Some(index as u8);
        Ok(())
    }
}

/// The index of the algorithm to use. It depends only on what all ranks know.
pub(crate) fn select(kind: Kind, load: &Load, map: &Map, forced: &Forced) -> u8 {
    let known = algorithms::of(kind);
    let cost = |index: u8| (known[index as usize].cost)(load, map);
    if let Some(index) = forced.0[kind as usize].filter(|&index| cost(index).is_finite()) {
        return index;
    }
    let costs = (0..known.len() as u8).map(|index| (index, cost(index)));
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}
