//! The ports that sockets may use.

use std::{fmt, num::NonZero, str::FromStr};

use crate::Error;

/// A range of ports. As text it is `7000` or `7000-7004`. By default the system picks any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    /// The lowest, unless the system picks.
    pub fn first(self) -> Option<u16> {
        NonZero::new(self.first).map(NonZero::get)
    }

    pub(crate) fn ascending(self) -> std::ops::RangeInclusive<u16> {
        self.first..=self.last
    }
}

impl From<u16> for Ports {
    fn from(port: u16) -> Self {
        Self { first: port, last: port }
    }
}

impl FromStr for Ports {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let port = |text: &str| text.trim().parse().ok().map(NonZero::get);
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = port(first).zip(port(last)).filter(|(first, last)| first <= last);
        range.map(|(first, last)| Self { first, last }).ok_or_else(|| Error::Ports(text.into()))
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(f, "{first}") } else { write!(f, "{first}-{last}") }
    }
}
