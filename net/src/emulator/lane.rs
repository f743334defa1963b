//! One direction of a link: a drop-tail queue, and then a delay.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use bytes::BytesMut;

use super::Link;
use crate::{
    io::{Batch, Route, wall_nanos},
    shm::SharedWord,
};

/// The UDP payload that fits an Ethernet frame, and the IPv4 and UDP headers around it.
const MAX_PAYLOAD: usize = 1472;
const HEADERS: usize = 28;
/// Even a short link has a queue this deep, or a thread that waits for a core would overflow it.
const LEAST_QUEUE: Duration = Duration::from_millis(20);

pub(super) struct Lane {
    link: Link,
    delay: Duration,
    /// How long before it was pushed a packet may have been there.
    backdating: Duration,
    random: fastrand::Rng,
    /// On the wall clock, which the other ranks of a site have too.
    busy_until: AtomicU64,
    /// Takes its place in a site.
    pub shared: Option<SharedWord>,
    packets: VecDeque<(Instant, Route, BytesMut)>,
    /// The time that this rank's packets have taken of the link, since it was last taken.
    pub occupied: Duration,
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
            busy_until: AtomicU64::new(0),
            shared: None,
            occupied: Duration::ZERO,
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
        if packet.len() > MAX_PAYLOAD || self.random.f64() < self.link.loss {
            return;
        }
        let (wall, nanos) = (wall_nanos(now), |time: Duration| time.as_nanos() as u64);
        let time = (8e9 * (packet.len() + HEADERS) as f64 / self.link.bits_per_second).round() as u64;
        let (earliest, latest) =
            (wall - nanos(self.backdating), wall + nanos(self.link.round_trip.max(LEAST_QUEUE)));
        let end_after = |busy: u64| busy.max(earliest) + time;
        let queue = self.shared.as_deref().unwrap_or(&self.busy_until);
        if let Ok(busy) = queue.try_update(Relaxed, Relaxed, |busy| (busy <= latest).then(|| end_after(busy)))
        {
            self.occupied += Duration::from_nanos(time);
            let wait = Duration::from_nanos(end_after(busy).saturating_sub(wall));
            self.packets.push_back((now + wait + self.delay, route, packet));
        }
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
}
