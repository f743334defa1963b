//! The place in a job that a process asks for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, identity::random};

/// Which rank a joiner is to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// The one that its launcher gave it.
    Fixed {
        /// The rank.
        rank: usize,
        /// The job's size, if the launcher gave that too.
        of: Option<usize>,
    },
    /// The next that is free.
    Open(Party),
}

/// One of some processes that join together, and get consecutive ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub(super) id: u64,
    pub(super) size: usize,
    pub(super) index: usize,
}

impl Party {
    /// The first of a new party of `size`.
    pub fn new(size: usize) -> Result<Self, Error> {
        Ok(Self { id: u64::from_le_bytes(random()?), size, index: 0 })
    }

    /// Another process of the same party.
    #[must_use]
    pub fn member(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.index, self.size, self.id)
    }
}

impl FromStr for Party {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let [index, size, id] = text.split('/').collect::<Vec<_>>().try_into().ok()?;
            Some(Self { id: id.parse().ok()?, size: size.parse().ok()?, index: index.parse().ok()? })
        };
        parse().ok_or("only `rankwise join` sets it")
    }
}
