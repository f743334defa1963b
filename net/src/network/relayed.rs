//! The job's relay, around the links: it wraps what goes through it, and brings the launchers' news of exits.

use std::time::Instant;

use bytes::BytesMut;
use ring::hmac;

use super::Network;
use crate::{
    Ending,
    io::{Batch, Route},
    relay::{self, Id},
    rendezvous::obituary,
};

impl Network {
    pub(crate) fn use_relay(&mut self, (relay, key): (relay::Client, hmac::Key)) {
        (self.paths.relay, self.obituary_key) = (Some(relay), Some(key));
    }

    /// Tells the relay that this member needs it no more.
    pub(crate) fn leave_relay(&mut self) {
        self.paths.relay.iter_mut().for_each(relay::Client::leave);
    }

    /// Takes in datagrams that came one after the other, and lie `stride` apart.
    pub fn receive(&mut self, now: Instant, batch: Batch, datagrams: BytesMut) {
        if !self.paths.relay.as_ref().is_some_and(|relay| relay.is_relay(batch.route.remote)) {
            return self.receive_unwrapped(now, batch, datagrams);
        }
        for packet in datagrams.chunks(batch.stride) {
            let data =
                self.paths.relay.as_mut().and_then(|relay| relay.receive(now, batch.route.remote, packet));
            let Some((from, payload)) = data else { continue };
            if let Some(place) = self.obituary_key.as_ref().and_then(|key| obituary::read(key, payload)) {
                let exited = self.roster.members.iter().position(|member| member.place == Some(place));
                exited.into_iter().for_each(|peer| self.note_exit(peer));
            } else {
                let batch = Batch { route: Route::to(from.address()), stride: payload.len() };
                self.receive_unwrapped(now, batch, payload.into());
            }
        }
    }

    /// Notes that a member's process has ended.
    pub fn note_exit(&mut self, peer: usize) {
        self.unreachable.extend((peer != self.me).then_some((peer, Ending::Exited)));
    }

    /// Writes the next datagrams to the empty `buffer`.
    pub fn poll_transmit(&mut self, now: Instant, buffer: &mut Vec<u8>) -> Option<Batch> {
        if let Some(batch) = self.paths.relay.as_mut().and_then(|relay| relay.poll_transmit(now, buffer)) {
            return Some(batch);
        }
        let batch = self.poll_unwrapped(now, buffer)?;
        match (Id::at(batch.route.remote), &mut self.paths.relay) {
            (Some(to), Some(relay)) => relay.wrap(to, batch.stride, buffer),
            _ => Some(batch),
        }
    }
}
