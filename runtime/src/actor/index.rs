//! Messages or receives, by pattern and age. Usually there are few, which a list serves best.

use std::collections::BTreeMap;

use super::{Pattern, Space};

const FEW: usize = 24;

type Place = (Pattern, u64);

#[derive(Debug, Default)]
pub(super) struct Index<K> {
    few: Vec<(Place, K)>,
    /// Those for which the list had no room.
    many: BTreeMap<Place, K>,
}

impl<K: Copy> Index<K> {
    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && self.many.is_empty()
    }

    pub fn insert(&mut self, place: Place, key: K) {
        if self.few.len() < FEW {
            self.few.push((place, key));
        } else {
            self.many.insert(place, key);
        }
    }

    /// No two have the same age.
    pub fn remove(&mut self, place: &Place) {
        match self.few.iter().position(|((_, age), _)| *age == place.1) {
            Some(at) => _ = self.few.swap_remove(at),
            None => _ = self.many.remove(place),
        }
    }

    /// The oldest with this very pattern, and its age.
    #[inline]
    pub fn oldest(&self, pattern: Pattern) -> Option<(u64, K)> {
        let next = if self.many.is_empty() { None } else { self.many.range((pattern, 0)..).next() };
        let all = self.few.iter().map(|(place, key)| (place, key)).chain(next);
        all.filter(|(place, _)| place.0 == pattern)
            .map(|(place, &key)| (place.1, key))
            .min_by_key(|&(age, _)| age)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Place, K)> {
        self.few.iter().copied().chain(self.many.iter().map(|(&place, &key)| (place, key)))
    }

    #[inline]
    pub fn within(&self, space: Space) -> impl Iterator<Item = K> {
        let from_start =
            (!self.many.is_empty()).then(|| self.many.range((Pattern { space, from: None, tag: None }, 0)..));
        let many = from_start.into_iter().flatten().take_while(move |(place, _)| place.0.space == space);
        let few = self.few.iter().filter(move |(place, _)| place.0.space == space);
        few.map(|&(_, key)| key).chain(many.map(|(_, &key)| key))
    }
}
