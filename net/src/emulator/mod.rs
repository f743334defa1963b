//! A long, slow or lossy link, made of queues behind the socket.

mod lane;
mod link;
mod strain;

use std::time::{Duration, Instant};

use bytes::BytesMut;
use lane::Lane;
pub use link::Link;
pub(crate) use link::PRESETS;
use strain::Strain;

use crate::{
    Peers,
    io::{Batch, Route},
};

/// One rank's side of a [`Link`].
pub struct Emulator {
    up: Lane,
    down: Lane,
    /// How many ranks share it.
    sharers: u32,
    strain: Strain,
}

impl Emulator {
    /// For rank `me` of `ranks`, of which there are `load` for each processor.
    pub fn new(link: Link, (me, ranks): (usize, usize), peers: &Peers, load: f64) -> std::io::Result<Self> {
        let [mut up, mut down] = Lane::pair(link, me);
        let site = link.site_of(me, ranks);
        let mates = Vec::from_iter(
            (0..ranks).filter(|&rank| rank != me && site.is_some() && link.site_of(rank, ranks) == site),
        );
        if !mates.iter().all(|&mate| peers.is_neighbor(mate)) {
            return Err(std::io::Error::other(
                "the ranks of an emulated site must share memory, and so one host",
            ));
        }
        if let Some(neighbors) = peers.neighbors.as_ref().filter(|_| site.is_some()) {
            [up.shared, down.shared] = neighbors.common_words()?.map(Some);
        }
        Ok(Self { up, down, sharers: 1 + mates.len() as u32, strain: Strain::new(link, load) })
    }

    pub(crate) fn push_up(&mut self, now: Instant, batch: Batch, datagrams: &[u8]) {
        self.up.push_batch(now, batch, datagrams);
    }

    pub(crate) fn push_down(&mut self, now: Instant, batch: Batch, datagrams: &[u8]) {
        self.down.push_batch(now, batch, datagrams);
    }

    pub(crate) fn pop_up(&mut self, now: Instant) -> Option<(Route, BytesMut)> {
        self.up.pop(now)
    }

    pub(crate) fn pop_down(&mut self, now: Instant) -> Option<(Route, BytesMut)> {
        let due = self.down.due().filter(|&due| due <= now)?;
        self.strain.note_packet(now - due);
        self.down.pop(now)
    }

    /// When the next packet comes out.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.up.due().into_iter().chain(self.down.due()).min()
    }

    /// Notes that the rank has worked on packets from `began` until now.
    pub(crate) fn note_work(&mut self, began: Instant) {
        let occupied = || -> Duration {
            std::mem::take(&mut self.up.occupied).max(std::mem::take(&mut self.down.occupied)) * self.sharers
        };
        self.strain.note_work(began, Instant::now(), occupied);
    }

    /// Says once that the processors, and not the link, are the limit.
    pub fn take_warning(&mut self) -> Option<String> {
        self.strain.warning.take()
    }
}
