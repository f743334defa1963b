//! Carries one large QUIC packet as a train of datagrams that each fit the path.
//!
//! On a fast link the cost of a packet, not of its bytes, sets the speed. A train leaves in one
//! system call and usually arrives in one, and is encrypted and acknowledged once.
//!
//! The first datagram has QUIC's fixed bit cleared, and all but the last have its length. The train
//! ends in a byte that says how many bytes of padding come before it. Nothing else marks the
//! datagrams: if one is lost or overtaken, what is put together fails QUIC's authentication and is
//! resent like any lost packet. So trains are only for near paths, where that is rare.

use bytes::BytesMut;

use crate::io::LONGEST_BATCH;

const FIXED_BIT: u8 = 0x40;

/// The longest packet that makes one train with datagrams of this size.
pub(crate) fn capacity(datagram: u16) -> u16 {
    (LONGEST_BATCH / usize::from(datagram) * usize::from(datagram) - 2) as u16
}

/// Makes a train of the one packet in `buffer`.
pub(crate) fn couple(buffer: &mut Vec<u8>, datagram: usize) {
    buffer[0] &= !FIXED_BIT;
    let padded = (buffer.len() + 1).is_multiple_of(datagram);
    buffer.extend_from_slice(if padded { &[0, 1] } else { &[0] });
}

/// The train that is coming in from one peer.
#[derive(Debug, Default)]
pub(crate) struct Siding {
    so_far: BytesMut,
    datagram: usize,
}

impl Siding {
    pub fn is_empty(&self) -> bool {
        self.so_far.is_empty()
    }

    /// Takes the next packet's worth from `datagrams`, which lie `stride` apart, and gives that
    /// packet if it is complete.
    pub fn take(&mut self, datagrams: &mut BytesMut, stride: usize) -> Option<BytesMut> {
        let first = stride.min(datagrams.len());
        if self.so_far.is_empty() {
            if datagrams[0] & FIXED_BIT != 0 {
                return Some(datagrams.split_to(first));
            } else if !datagrams.len().is_multiple_of(first) {
                return uncouple(datagrams.split());
            }
            self.datagram = first;
        }
        self.so_far.extend_from_slice(&datagrams.split_to(first));
        let ended = first != self.datagram || self.so_far.len() > LONGEST_BATCH;
        ended.then(|| uncouple(std::mem::take(&mut self.so_far)))?
    }
}

fn uncouple(mut train: BytesMut) -> Option<BytesMut> {
    train.truncate(train.len().checked_sub(1 + usize::from(*train.last()?))?);
    *train.first_mut()? |= FIXED_BIT;
    Some(train)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(len: usize) -> Vec<u8> {
        (0..len).map(|index| FIXED_BIT | (index * 7) as u8).collect()
    }

    fn train(len: usize) -> Vec<u8> {
        let mut train = packet(len);
        couple(&mut train, 100);
        train
    }

    fn packets<'a>(reads: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
        let (mut siding, mut packets) = (Siding::default(), Vec::new());
        for mut read in reads.map(BytesMut::from) {
            while !read.is_empty() {
                packets.extend(siding.take(&mut read, 100).map(Vec::from));
            }
        }
        packets
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_train_gives_its_packet_however_the_system_groups_the_datagrams() {
        for len in 101..=410 {
            for group in [100, 200, 500] {
                assert_eq!(
                    packets(train(len).chunks(group)),
                    [packet(len)],
                    "{len} bytes in reads of {group}"
                );
            }
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_lost_datagram_costs_at_most_its_own_packet_and_the_next() {
        let trains = [train(350), train(420), train(230)];
        for lost in 0..4 {
            let datagrams = trains.iter().flat_map(|train| train.chunks(100)).enumerate();
            let got = packets(datagrams.filter(|&(index, _)| index != lost).map(|(_, datagram)| datagram));
            assert_eq!(got.last(), Some(&packet(230)));
        }
    }
}
