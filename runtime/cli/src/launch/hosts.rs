//! Which ranks run where.

use std::{net::IpAddr, num::NonZero, ops::Range, str::FromStr};

/// An entry of `--hosts`: `NAME` or `NAME:RANKS`, with an IPv6 address in brackets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    slots: usize,
}

impl Host {
    pub fn local(slots: usize) -> Self {
        Self { name: "localhost".into(), slots }
    }

    /// Whether its ranks start without a remote shell.
    pub fn is_local(&self) -> bool {
        self.name == "localhost"
    }

    pub fn is_loopback(&self) -> bool {
        self.is_local() || self.name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (name, slots) = match text.rsplit_once(':') {
            Some((name, slots)) if !text.ends_with(']') && text.parse::<IpAddr>().is_err() => (name, slots),
            _ => (text, "1"),
        };
        let slots =
            slots.parse::<NonZero<u16>>().map_err(|_| format!("{slots:?} is not a number of ranks"))?;
        let name = name.replace(['[', ']'], "");
        // The remote shell would take a leading dash for one of its options.
        if name.is_empty() || name.starts_with('-') || name.contains(char::is_whitespace) {
            return Err(format!("{name:?} is not a host name"));
        }
        Ok(Self { name, slots: slots.get().into() })
    }
}

/// Gives each host consecutive ranks. Slots fill in order, and over again if there are too few.
pub fn place(hosts: &[Host], ranks: Option<usize>) -> Vec<(&Host, Range<usize>)> {
    let slots: usize = hosts.iter().map(|host| host.slots).sum();
    let ranks = ranks.unwrap_or(slots);
    let (rounds, mut rest, mut next) = (ranks / slots, ranks % slots, 0);
    let placed = hosts.iter().map(|host| {
        let extra = rest.min(host.slots);
        let first = next;
        (rest, next) = (rest - extra, next + rounds * host.slots + extra);
        (host, first..next)
    });
    placed.filter(|(_, ranks)| !ranks.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(hosts: &str, ranks: Option<usize>) -> String {
        let hosts: Vec<Host> = hosts.split(',').map(|host| host.parse().unwrap()).collect();
        place(&hosts, ranks).iter().map(|(host, ranks)| format!("{} {ranks:?};", host.name)).collect()
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn ranks_fill_slots_in_order_and_wrap_around() {
        assert_eq!(placed("a, b:2", None), "a 0..1;b 1..3;");
        assert_eq!(placed("a:2,b", Some(1)), "a 0..1;");
        assert_eq!(placed("a,b:2", Some(8)), "a 0..3;b 3..8;");
        assert_eq!(
            placed("[fd00::1]:2,fd00::2,[::1],me@c", None),
            "fd00::1 0..2;fd00::2 2..3;::1 3..4;me@c 4..5;"
        );
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_bad_host_is_refused() {
        for host in ["", "a:0", "a:x", "a:", ":2", "-oProxyCommand=x", "a b"] {
            assert!(host.parse::<Host>().is_err(), "{host}");
        }
    }
}
