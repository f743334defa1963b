//! The datagrams that test a path. They share the socket with QUIC.

use ring::hmac;
use serde::{Deserialize, Serialize};

/// A QUIC packet's first byte is never below 0x40, and the rest tells it from a piece of a train.
const MARK: &[u8] = b"\x01rwprobe";
const TAG: usize = 32;

/// A question, or its answer with the same `sent_at` and `size`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Probe {
    pub is_answer: bool,
    pub from: usize,
    pub to: usize,
    /// Microseconds on the asker's clock.
    pub sent_at: u64,
    /// The length that the question is padded to.
    pub size: u16,
}

pub(crate) fn is_probe(datagram: &[u8]) -> bool {
    datagram.starts_with(MARK)
}

impl Probe {
    pub fn encode(&self, key: &hmac::Key, datagram: &mut Vec<u8>) {
        datagram.extend_from_slice(MARK);
        postcard::to_io(self, &mut *datagram).expect("a vector takes any length");
        let tag = hmac::sign(key, datagram);
        datagram.extend_from_slice(tag.as_ref());
        if !self.is_answer {
            datagram.resize(self.size.into(), 0);
        }
    }

    pub fn decode(key: &hmac::Key, datagram: &[u8]) -> Option<Self> {
        let (probe, rest) = postcard::take_from_bytes::<Self>(datagram.strip_prefix(MARK)?).ok()?;
        hmac::verify(key, &datagram[..datagram.len() - rest.len()], rest.get(..TAG)?).ok()?;
        (probe.is_answer || datagram.len() == usize::from(probe.size)).then_some(probe)
    }
}
