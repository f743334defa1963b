//! A network that loses, delays, reorders and duplicates datagrams, and that can be cut.

use std::{
    collections::BTreeMap,
    hash::Hash,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::BytesMut;
use parking_lot::Mutex;
use rankwise_net::io::{Batch, Port, Route};
use rustc_hash::FxHasher;

use crate::driver::now;

const LONGEST_DATAGRAM: usize = 1472;
const TRAINS_BELOW: Duration = Duration::from_millis(1);
const QUEUE: Duration = Duration::from_millis(40);

/// What every path is like.
#[derive(Debug, Clone, Copy)]
pub struct Weather {
    pub delay: Duration,
    pub bytes_per_second: f64,
    /// The shares of datagrams that are lost, that come twice, and that come late.
    pub loss: f64,
    pub duplication: f64,
    pub reordering: f64,
}

pub struct Wire {
    weather: Weather,
    random: fastrand::Rng,
    /// For each rank, its datagrams by their time of arrival and their number.
    inboxes: Vec<BTreeMap<(Instant, u64), (Batch, BytesMut)>>,
    busy_until: Vec<Instant>,
    sent: u64,
    began: Instant,
    /// Bit `from` is set in entry `to` while nothing passes that way.
    pub cut: Vec<u32>,
    /// Of every datagram's time, ends and length.
    pub digest: FxHasher,
}

pub fn address(rank: usize) -> SocketAddr {
    (Ipv4Addr::new(192, 0, 2, 1), 1000 + rank as u16).into()
}

impl Wire {
    pub fn new(weather: Weather, ranks: usize, seed: u64) -> Self {
        Self {
            weather,
            random: fastrand::Rng::with_seed(seed),
            inboxes: vec![BTreeMap::new(); ranks],
            busy_until: vec![now(); ranks],
            sent: 0,
            began: now(),
            cut: vec![0; ranks],
            digest: FxHasher::default(),
        }
    }

    pub fn next_arrival(&self, rank: usize) -> Option<Instant> {
        self.inboxes[rank].first_key_value().map(|(&(at, _), _)| at)
    }

    pub fn passes(&self, from: usize, to: usize) -> bool {
        self.cut[to] >> from & 1 == 0
    }

    fn carry(&mut self, from: usize, to: usize, stride: usize, datagrams: &[u8]) {
        (now() - self.began, from, to, datagrams.len()).hash(&mut self.digest);
        let (Weather { delay, bytes_per_second, loss, duplication, reordering }, start) =
            (self.weather, self.busy_until[from].max(now()));
        if stride > LONGEST_DATAGRAM || start > now() + QUEUE {
            return;
        }
        self.busy_until[from] = start + Duration::from_secs_f64(datagrams.len() as f64 / bytes_per_second);
        let copies = if self.passes(from, to) && self.random.f64() >= loss {
            1 + u32::from(self.random.f64() < duplication)
        } else {
            0
        };
        for _ in 0..copies {
            let detour = if self.random.f64() < reordering {
                delay.mul_f64(2.0 * self.random.f64())
            } else {
                Duration::ZERO
            };
            self.sent += 1;
            self.inboxes[to].insert(
                (self.busy_until[from] + delay + detour, self.sent),
                (Batch { route: Route::to(address(from)), stride }, datagrams.into()),
            );
        }
    }
}

/// One rank's end of the wire.
pub struct Plug(pub usize, pub Arc<Mutex<Wire>>);

impl Port for Plug {
    fn send(&mut self, Batch { route, stride }: Batch, contents: &[u8]) -> bool {
        let to = usize::from(route.remote.port() - address(0).port());
        let wire = &mut *self.1.lock();
        // What becomes of a broken train depends on its ciphertext, which no seed decides. So it travels whole.
        let whole = if 2 * wire.weather.delay < TRAINS_BELOW { contents.len() } else { stride };
        contents
            .chunks(whole)
            .for_each(|datagrams| wire.carry(self.0, to, stride.min(datagrams.len()), datagrams));
        true
    }

    fn receive(&mut self, each: &mut dyn FnMut(Batch, BytesMut)) -> bool {
        let inbox = &mut self.1.lock().inboxes[self.0];
        let due = inbox.extract_if(..(now(), u64::MAX), |_, _| true);
        due.map(|(_, (batch, datagrams))| each(batch, datagrams)).count() > 0
    }
}
