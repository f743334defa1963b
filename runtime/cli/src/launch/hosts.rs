//! Which ranks run where.

use std::{net::IpAddr, ops::Range, str::FromStr};

use anyhow::{Result, ensure};
use rankwise::__private::split_address;

/// An entry of `--hosts`: `NAME` or `NAME:SLOTS`, with an IPv6 address in brackets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub(super) slots: usize,
    /// The most ranks that it takes.
    pub(super) limit: usize,
}

impl Host {
    pub fn local(slots: usize) -> Self {
        Self { name: "localhost".into(), slots, limit: usize::MAX }
    }

    /// Whether its ranks start without a remote shell.
    pub fn is_local(&self) -> bool {
        self.name == "localhost"
    }

    pub fn is_loopback(&self) -> bool {
        self.is_local() || self.address().is_some_and(|ip| ip.is_loopback())
    }

    /// Its address, if that is what names it.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.rsplit('@').next()?.parse().ok()
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, slots) =
            split_address(text.trim()).map_err(|error| format!("the number of slots is wrong: {error}"))?;
        // The remote shell would take a leading dash for one of its options.
        if name.is_empty()
            || name.starts_with('-')
            || !name.chars().all(|c| c.is_alphanumeric() || "-._:@%".contains(c))
        {
            return Err(format!("{name:?} is not a host name"));
        }
        Ok(Self { name, slots: slots.unwrap_or(1).into(), limit: usize::MAX })
    }
}

/// Gives each host consecutive ranks. Slots fill in order, and over again if there are too few.
pub fn place(hosts: &[Host], ranks: Option<usize>) -> Result<Vec<(Host, Range<usize>)>> {
    let ranks = ranks.unwrap_or(hosts.iter().map(|host| host.slots).sum());
    ensure!(ranks <= u16::MAX.into(), "the hosts have {ranks} slots, but a job has at most 65535 ranks");
    let (mut counts, mut rest) = (vec![0; hosts.len()], ranks);
    while rest > 0 {
        let before = rest;
        for (count, host) in counts.iter_mut().zip(hosts) {
            let more = rest.min(host.slots).min(host.limit - *count);
            (*count, rest) = (*count + more, rest - more);
        }
        ensure!(rest < before, "the hosts' max_slots allow only {} ranks, not {ranks}", ranks - rest);
    }
    let mut placed: Vec<(Host, Range<usize>)> = Vec::new();
    for (host, count) in hosts.iter().zip(counts).filter(|&(_, count)| count > 0) {
        let first = placed.last().map_or(0, |(_, ranks)| ranks.end);
        // A scheduler's list names a host once for each slot.
        match placed.last_mut().filter(|(last, _)| last.name == host.name) {
            Some((_, ranks)) => ranks.end += count,
            None => placed.push((host.clone(), first..first + count)),
        }
    }
    Ok(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(hosts: &str, ranks: Option<usize>) -> String {
        let hosts: Vec<Host> = hosts.split(',').map(|host| host.parse().unwrap()).collect();
        place(&hosts, ranks)
            .unwrap()
            .iter()
            .map(|(host, ranks)| format!("{} {ranks:?};", host.name))
            .collect()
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
