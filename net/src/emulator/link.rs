//! What an emulated link is like, and how that is written.

use std::{fmt, num::NonZero, str::FromStr, time::Duration};

use crate::Error;

/// Each name, and what it stands for. The first three are the lab's.
pub(crate) const PRESETS: [(&str, &str); 7] = [
    ("wan", "40ms,200mbit"),
    ("lossy", "40ms,200mbit,1%"),
    ("sites", "40ms,200mbit,sites=2"),
    ("metro", "5ms,500mbit"),
    ("home", "30ms,20mbit"),
    ("mobile", "80ms,10mbit,0.5%"),
    ("satellite", "600ms,20mbit"),
];

/// An emulated link between a rank and all others.
///
/// As text it is any of a round trip, a rate and a loss, as in `40ms,200mbit,1%`, `sites=N` and `seed=N`. It may start with a
/// name that the rest changes, as in `wan,100ms`: `wan`, `lossy`, `sites`, `metro`, `home`, `mobile` or `satellite`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Link {
    /// The time to another rank and back. Each queue is as deep, and at least 20 ms.
    pub round_trip: Duration,
    /// What the rank can send, and at the same time receive.
    pub bits_per_second: f64,
    /// The share of packets that are lost at random, from 0 to 1.
    pub loss: f64,
    /// Decides which packets those are.
    pub seed: u64,
    /// If set, the ranks fall into this many runs. Those of one run are near each other, and share one link.
    pub sites: Option<NonZero<usize>>,
}

impl Default for Link {
    fn default() -> Self {
        Self { round_trip: Duration::ZERO, bits_per_second: f64::INFINITY, loss: 0.0, seed: 0, sites: None }
    }
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parts = text.split(',').map(str::trim).peekable();
        let preset = PRESETS
            .iter()
            .find(|(name, _)| parts.next_if(|first| first.eq_ignore_ascii_case(name)).is_some());
        let mut link = preset.map_or(Ok(Self::default()), |(_, text)| text.parse())?;
        for part in parts {
            link.set(&part.to_ascii_lowercase()).ok_or_else(|| Error::Link { part: part.into() })?;
        }
        Ok(link)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.round_trip.as_nanos() as f64 / 1e6)?;
        let parts = [
            self.bits_per_second.is_finite().then(|| format!("{}mbit", self.bits_per_second / 1e6)),
            (self.loss > 0.0).then(|| format!("{}%", (self.loss * 1e12).round() / 1e10)),
            self.sites.map(|sites| format!("sites={sites}")),
            (self.seed > 0).then(|| format!("seed={}", self.seed)),
        ];
        parts.into_iter().flatten().try_for_each(|part| write!(f, ",{part}"))
    }
}

impl Link {
    /// The site of one of `ranks` ranks, if there are sites.
    pub(super) fn site_of(&self, rank: usize, ranks: usize) -> Option<usize> {
        self.sites.map(|sites| crate::Pretence::Runs(sites).run_of(rank, ranks))
    }

    fn set(&mut self, part: &str) -> Option<()> {
        if let Some(seed) = part.strip_prefix("seed=") {
            self.seed = seed.parse().ok()?;
            return Some(());
        } else if let Some(sites) = part.strip_prefix("sites=") {
            self.sites = Some(sites.parse().ok()?);
            return Some(());
        }
        let (number, unit) = part.split_at(part.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        match (number.parse::<f64>().ok()?, unit.trim()) {
            (time @ ..=1e5, "ms") => self.round_trip = Duration::from_secs_f64(time / 1e3),
            (time @ ..=100.0, "s") => self.round_trip = Duration::from_secs_f64(time),
            (time @ ..=1e8, "us") => self.round_trip = Duration::from_secs_f64(time / 1e6),
            (rate @ 1.0.., "kbit") => self.bits_per_second = rate * 1e3,
            (rate @ 0.001.., "mbit") => self.bits_per_second = rate * 1e6,
            (rate @ 0.001.., "gbit") => self.bits_per_second = rate * 1e9,
            (loss @ ..=100.0, "%") => self.loss = loss / 100.0,
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_malformed_link_names_the_part() {
        for part in ["40", "fast", "101%", "0mbit", "-1ms", "", "1e400ms", "sites=0", "wan", "200mb"] {
            let error = format!("1ms,{part}").parse::<Link>().unwrap_err();
            assert!(error.to_string().starts_with(&format!("{part:?}")), "{error}");
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_preset_can_be_changed_and_every_link_reads_back_from_its_text() {
        assert_eq!("WAN, 0.1s, 7%".parse::<Link>().unwrap().to_string(), "100ms,200mbit,7%");
        for (name, text) in PRESETS {
            assert_eq!(name.parse::<Link>().unwrap().to_string(), text);
        }
    }
}
