//! The choice of an algorithm.

use crate::{
    Fault, Kind, Map,
    algorithms::{self, Algorithm, Load},
};

/// Algorithms that are to be used whatever they cost, for some operations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Forced(
    /// One more than the id of each operation's, or 0.
    [u8; Kind::ALL.len()],
);

impl Forced {
    /// Forces the algorithm called `name` for every call of `kind` that it can serve.
    pub fn set(&mut self, kind: Kind, name: &str) -> Result<(), Fault> {
        let known = algorithms::of(kind);
        let Some(algorithm) = known.iter().find(|algorithm| algorithm.name == name) else {
            let names: Vec<_> = known.iter().map(|algorithm| algorithm.name).collect();
            let problem = format!("is {name:?}, but {} has only: {}", kind.name(), names.join(", "));
            return Err(Fault::argument("name", problem));
        };
        self.0[kind as usize] = algorithm.id + 1;
        Ok(())
    }
}

/// The algorithm to use. It depends only on what all ranks know.
pub(crate) fn select<'a>(
    kind: Kind,
    known: &'a [Algorithm],
    load: &Load,
    map: &Map,
    forced: &Forced,
) -> &'a Algorithm {
    let cost = |algorithm: &Algorithm| match (algorithm.cost)(load, map) {
        cost if cost.is_finite() && forced.0[kind as usize] == algorithm.id + 1 => -1.0,
        cost => cost,
    };
    let costs = known.iter().map(|algorithm| (algorithm, cost(algorithm)));
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("every operation has an algorithm").0
}
