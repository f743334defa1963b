//! Pairs messages with receives, in the order in which both came.
//!
//! Both sides are sorted by pattern and then by age, so a match takes logarithmic time however many
//! are waiting, with or without wildcards.

use super::{MessageKey, ReceiveKey, Space, index::Index};

/// Which messages a receive takes. `None` is a wildcard; a message's own pattern has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pattern {
    pub space: Space,
    pub from: Option<u32>,
    pub tag: Option<u32>,
}

/// Bit 0 for any source, bit 1 for any tag.
type Wildcards = usize;

impl Pattern {
    fn wildcards(&self) -> Wildcards {
        usize::from(self.from.is_none()) | usize::from(self.tag.is_none()) << 1
    }

    fn with(self, wildcards: Wildcards) -> Self {
        Self {
            from: self.from.filter(|_| wildcards & 1 == 0),
            tag: self.tag.filter(|_| wildcards & 2 == 0),
            ..self
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Matcher {
    receives: [Index<ReceiveKey>; 4],
    /// Every message under each kind of pattern. Kinds that no receive has used stay empty.
    messages: [Index<MessageKey>; 4],
    wildcards_used: [bool; 4],
}

impl Matcher {
    pub fn add_receive(&mut self, pattern: Pattern, age: u64, key: ReceiveKey) {
        self.receives[pattern.wildcards()].insert((pattern, age), key);
    }

    pub fn remove_receive(&mut self, pattern: Pattern, age: u64) {
        self.receives[pattern.wildcards()].remove(&(pattern, age));
    }

    /// The oldest receive that takes a message with this address.
    pub fn find_receive(&self, address: Pattern) -> Option<ReceiveKey> {
        let used = self.receives.iter().enumerate().filter(|(_, index)| !index.is_empty());
        let candidates = used.filter_map(|(wildcards, index)| index.oldest(address.with(wildcards)));
        candidates.min_by_key(|&(age, _)| age).map(|(_, key)| key)
    }

    pub fn add_message(&mut self, address: Pattern, age: u64, key: MessageKey) {
        for wildcards in (0..4).filter(|&wildcards| wildcards == 0 || self.wildcards_used[wildcards]) {
            self.messages[wildcards].insert((address.with(wildcards), age), key);
        }
    }

    pub fn remove_message(&mut self, address: Pattern, age: u64) {
        for (wildcards, index) in self.messages.iter_mut().enumerate().filter(|(_, index)| !index.is_empty())
        {
            index.remove(&(address.with(wildcards), age));
        }
    }

    /// The oldest message that fits the pattern.
    pub fn find_message(&mut self, pattern: Pattern) -> Option<MessageKey> {
        let wildcards = pattern.wildcards();
        if wildcards != 0 && !std::mem::replace(&mut self.wildcards_used[wildcards], true) {
            for ((address, age), key) in self.messages[0].iter().collect::<Vec<_>>() {
                self.messages[wildcards].insert((address.with(wildcards), age), key);
            }
        }
        self.messages[wildcards].oldest(pattern).map(|(_, key)| key)
    }

    /// Every unmatched message in a space.
    pub fn messages_in(&self, space: Space) -> impl Iterator<Item = MessageKey> + '_ {
        self.messages[0].within(space)
    }
}
