//! A long, slow or lossy link, made of queues behind the socket.

use std::{
    collections::VecDeque,
    str::FromStr,
    time::{Duration, Instant},
};

use bytes::BytesMut;

use crate::{
    Error,
    io::{Batch, Route},
};

/// The UDP payload that fits an Ethernet frame, and the IPv4 and UDP headers around it.
const MAX_PAYLOAD: usize = 1472;
const HEADERS: usize = 28;
/// Even a short link has a queue this deep, or a thread that waits for a core would overflow it.
const LEAST_QUEUE: Duration = Duration::from_millis(20);

/// An emulated link between a rank and all others.
///
/// As text it is any of a round trip, a rate and a loss, as in `40ms,200mbit,1%`, and `seed=N`.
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
}

impl Default for Link {
    fn default() -> Self {
        Self { round_trip: Duration::ZERO, bits_per_second: f64::INFINITY, loss: 0.0, seed: 0 }
    }
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut link = Self::default();
        for part in text.split(',').map(str::trim) {
            link.set(&part.to_ascii_lowercase()).ok_or_else(|| Error::Link { part: part.into() })?;
        }
        Ok(link)
    }
}

impl Link {
    fn set(&mut self, part: &str) -> Option<()> {
        if let Some(seed) = part.strip_prefix("seed=") {
            self.seed = seed.parse().ok()?;
            return Some(());
        }
        let (number, unit) = part.split_at(part.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        match (number.parse::<f64>().ok()?, unit.trim()) {
            (time @ ..=1e5, "ms") => self.round_trip = Duration::from_secs_f64(time / 1e3),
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

/// One direction of a link: a drop-tail queue, and then a delay.
#[derive(Debug)]
pub(crate) struct Lane {
    link: Link,
    delay: Duration,
    /// How long before it was pushed a packet may have been there.
    backdating: Duration,
    random: fastrand::Rng,
    busy_until: Option<Instant>,
    packets: VecDeque<(Instant, Route, BytesMut)>,
}

impl Lane {
    /// A rank's uplink and downlink. The delay is all on the way in, so that what a process sent
    /// before it exited still arrives.
    pub fn pair(link: Link, rank: usize) -> [Self; 2] {
        let random = fastrand::Rng::with_seed(link.seed ^ (rank as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let lane = |link, delay, backdating| Self {
            link,
            delay,
            backdating,
            random: random.clone(),
            busy_until: None,
            packets: VecDeque::new(),
        };
        // A thread that waited for a core gets in a bunch what was spaced out on the way here.
        [
            lane(link, Duration::ZERO, Duration::ZERO),
            lane(Link { loss: 0.0, ..link }, link.round_trip / 2, LEAST_QUEUE / 2),
        ]
    }

    pub fn push_batch(&mut self, now: Instant, batch: Batch, datagrams: &[u8]) {
        datagrams.chunks(batch.stride).for_each(|datagram| self.push(now, batch.route, datagram.into()));
    }

    fn push(&mut self, now: Instant, route: Route, packet: BytesMut) {
        let earliest = now.checked_sub(self.backdating).unwrap_or(now);
        let start = self.busy_until.map_or(now, |busy| busy.max(earliest));
        let overflows = start.saturating_duration_since(now) > self.link.round_trip.max(LEAST_QUEUE);
        if packet.len() > MAX_PAYLOAD || self.random.f64() < self.link.loss || overflows {
            return;
        }
        let bits = 8.0 * (packet.len() + HEADERS) as f64;
        let end = start + Duration::try_from_secs_f64(bits / self.link.bits_per_second).unwrap_or_default();
        self.busy_until = Some(end);
        self.packets.push_back((end.max(now) + self.delay, route, packet));
    }

    /// When the next packet comes out.
    pub fn due(&self) -> Option<Instant> {
        self.packets.front().map(|&(due, ..)| due)
    }

    pub fn pop(&mut self, now: Instant) -> Option<(Route, BytesMut)> {
        self.packets.pop_front_if(|(due, ..)| *due <= now).map(|(_, route, packet)| (route, packet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers a full packet every `gap`, and returns when each survivor came out of the uplink.
    fn departures(link: &str, gap: Duration, count: u32) -> Vec<Duration> {
        let ([mut lane, _], start) = (Lane::pair(link.parse().unwrap(), 0), Instant::now());
        let route = Route { remote: "127.0.0.1:1".parse().unwrap(), local: None };
        (0..count).for_each(|i| lane.push(start + gap * i, route, BytesMut::zeroed(MAX_PAYLOAD)));
        lane.packets.iter().map(|&(due, ..)| due - start).collect()
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_burst_leaves_at_the_rate_and_overflows_a_queue_of_one_round_trip() {
        let expected: Vec<_> = (1..=41).map(Duration::from_millis).collect();
        assert_eq!(departures("40ms,12mbit", Duration::ZERO, 100), expected);
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn loss_has_its_rate_and_follows_its_seed() {
        let run = |link| departures(link, Duration::from_millis(1), 20_000);
        assert!((18_850..19_150).contains(&run("5%,seed=1").len()));
        assert_eq!(run("5%,seed=1"), run("5%, seed=1"));
        assert_ne!(run("5%,seed=1"), run("5%,seed=2"));
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_malformed_link_names_the_part() {
        for part in ["40", "fast", "101%", "0mbit", "-1ms", "", "1e400ms"] {
            let error = format!("1ms,{part}").parse::<Link>().unwrap_err();
            assert!(error.to_string().starts_with(&format!("{part:?}")), "{error}");
        }
    }
}
