//! The datagrams that test a path. They share the socket with QUIC.

use std::net::SocketAddr;

use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::signed;

/// A QUIC packet's first byte is never below 0x40, and the rest tells it from a piece of a train.
const MARK: &[u8] = b"\x01rwprobe";

/// A question, or its answer with the same `sent_at` and `size`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Probe {
    pub is_answer: bool,
    /// Whether the asker's path has stopped working, so that the way back may have too.
    pub is_stranded: bool,
    pub from: usize,
    pub to: usize,
    /// Counts the probes between those two.
    pub serial: u64,
    /// Microseconds on the asker's clock.
    pub sent_at: u64,
    /// The length that the question is padded to.
    pub size: u16,
    /// Where the relay last saw the sender.
    pub seen_at: Option<SocketAddr>,
}

pub(crate) fn is_probe(datagram: &[u8]) -> bool {
    datagram.starts_with(MARK)
}

impl Probe {
    pub fn encode(&self, key: &hmac::Key, datagram: &mut Vec<u8>) {
        signed::sign(key, MARK, self, datagram);
        if !self.is_answer {
            datagram.resize(self.size.into(), 0);
        }
    }

    pub fn decode(key: &hmac::Key, datagram: &[u8]) -> Option<Self> {
        let probe: Self = signed::verify(|_| key.clone(), MARK, datagram)?;
        (probe.is_answer || datagram.len() == usize::from(probe.size)).then_some(probe)
    }
}
