//! Parity that mends a lost datagram without a round trip. It works beneath QUIC, on ciphertext.
//!
//! A protected datagram is `MARK, group, index, packet`. A parity datagram is
//! `MARK, group, PARITY + index, data count, parity count, shard`. A shard is a packet, a 1, and
//! zeros up to the group's length. Whatever is put together wrongly fails QUIC's authentication.

use std::{collections::VecDeque, time::Instant};

use bytes::{Buf, BytesMut};

/// No QUIC packet starts with it, and a train that does has a zero after it, which no group is.
const MARK: u8 = 0x9f;
const PARITY: u8 = 0x80;
const DATA_HEADER: usize = 3;
/// How much longer than its longest packet a group's parity is, at most.
pub(crate) const OVERHEAD: u16 = 7;
const MOST_DATA: usize = 60;
const MOST_PARITY: usize = 16;
const GROUPS_KEPT: usize = 4;

pub(crate) fn is_protected(datagram: &[u8]) -> bool {
    matches!(datagram, [MARK, 1..=u8::MAX, _, _, ..])
}

/// Builds the coder's tables, which takes longer than a packet should wait.
pub(crate) fn warm_up() {
    let parity = reed_solomon_simd::encode(2, 2, [[0; 2]; 2]).unwrap_or_default();
    reed_solomon_simd::decode(2, 2, [(0, [0; 2])], parity.iter().enumerate()).ok();
}

/// The fewest parity datagrams that let only a few of `data` in ten thousand go unmended.
fn parity_count(data: usize, loss: f64) -> usize {
    let failure = |parity: usize| {
        let (all, mut exactly) = (data + parity, (1.0 - loss).powi((data + parity) as i32));
        (0..=parity).fold(1.0, |rest, lost| {
            let rest = rest - exactly;
            exactly *= (all - lost) as f64 / (lost + 1) as f64 * loss / (1.0 - loss);
            rest
        })
    };
    (1..MOST_PARITY).find(|&parity| failure(parity) < 3e-4 + 5e-5 * data as f64).unwrap_or(MOST_PARITY)
}

fn shard(packet: &[u8], len: usize) -> Vec<u8> {
    let mut shard = [packet, &[1]].concat();
    shard.resize(len, 0);
    shard
}

#[derive(Debug, Default)]
pub(crate) struct Encoder {
    group: u8,
    packets: Vec<Vec<u8>>,
    /// When the open group got its first packet.
    opened_at: Option<Instant>,
    /// Each group's parity datagrams, end to end, and the length of one.
    ready: VecDeque<(Vec<u8>, usize)>,
}

impl Encoder {
    /// Wraps the packets in `buffer`, which lie `stride` apart, and returns their new stride.
    pub fn protect(&mut self, now: Instant, buffer: &mut Vec<u8>, stride: usize, loss: f64) -> usize {
        for packet in std::mem::take(buffer).chunks(stride) {
            buffer.extend([MARK, self.group + 1, self.packets.len() as u8].iter().chain(packet));
            self.packets.push(packet.into());
            self.opened_at.get_or_insert(now);
            if self.packets.len() == MOST_DATA {
                self.close_group(loss);
            }
        }
        stride + DATA_HEADER
    }

    /// When the open group began, once it is long enough to be worth its own parity.
    pub fn ripe_since(&self) -> Option<Instant> {
        self.opened_at.filter(|_| self.packets.len() >= MOST_DATA / 3)
    }

    /// Makes the parity of the packets since the last group.
    pub fn close_group(&mut self, loss: f64) {
        let Some(longest) = self.packets.iter().map(Vec::len).max() else { return };
        let (data, len) = (self.packets.len(), (longest + 1).next_multiple_of(2));
        let (count, shards) =
            (parity_count(data, loss), self.packets.drain(..).map(|packet| shard(&packet, len)));
        let parity = match data {
            1 => shards.flat_map(|only| vec![only; count]).collect(),
            _ => reed_solomon_simd::encode(data, count, shards).expect("the counts and the length are valid"),
        };
        let header = |index| [MARK, self.group + 1, PARITY + index, data as u8, count as u8];
        let datagrams: Vec<u8> =
            (0..).zip(parity).flat_map(|(index, shard)| header(index).into_iter().chain(shard)).collect();
        self.ready.push_back((datagrams, header(0).len() + len));
        (self.group, self.opened_at) = ((self.group + 1) % u8::MAX, None);
    }

    /// Writes the next parity datagrams to `buffer`, and returns their stride.
    pub fn poll_transmit(&mut self, buffer: &mut Vec<u8>) -> Option<usize> {
        let (datagrams, stride) = self.ready.pop_front()?;
        buffer.extend(datagrams);
        Some(stride)
    }
}

#[derive(Debug, Default)]
struct Group {
    id: u8,
    data: Vec<(usize, Vec<u8>)>,
    parity: Vec<(usize, Vec<u8>)>,
    /// The numbers of data and parity datagrams, once one of the latter has told.
    counts: Option<(usize, usize)>,
    is_whole: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Decoder(VecDeque<Group>);

impl Decoder {
    /// Takes a datagram that [`is_protected`]. Returns its packet, if it has one, and those it mends.
    pub fn take(&mut self, mut datagram: BytesMut) -> (Option<BytesMut>, Vec<BytesMut>) {
        let [_, id, index] = [(); DATA_HEADER].map(|()| datagram.get_u8());
        let at = self.0.iter().position(|group| group.id == id).unwrap_or_else(|| {
            self.0.truncate(GROUPS_KEPT - 1);
            self.0.push_front(Group { id, ..Group::default() });
            0
        });
        let group = &mut self.0[at];
        let (list, index, bytes) = match (index.checked_sub(PARITY), &datagram[..]) {
            (None, packet) => (&mut group.data, index, packet),
            (Some(index), [data, parity, shard @ ..]) => {
                group.counts = Some(((*data).into(), (*parity).into()));
                (&mut group.parity, index, shard)
            }
            _ => return (None, Vec::new()),
        };
        let is_data = bytes.len() == datagram.len();
        if !group.is_whole && list.len() < MOST_DATA && list.iter().all(|(known, _)| *known != index.into()) {
            list.push((index.into(), bytes.into()));
        }
        (is_data.then_some(datagram), group.mend())
    }
}

impl Group {
    fn mend(&mut self) -> Vec<BytesMut> {
        let enough =
            |&(data, _): &(usize, usize)| !self.is_whole && self.data.len() + self.parity.len() >= data;
        let Some((data, parity)) = self.counts.filter(enough) else { return Vec::new() };
        let Self { data: packets, parity: shards, .. } =
            std::mem::replace(self, Self { id: self.id, is_whole: true, ..Self::default() });
        let restored: Vec<_> = match shards.first() {
            Some((_, copy)) if packets.len() < data && data == 1 => vec![copy.clone()],
            Some((_, first)) if packets.len() < data => {
                let known = packets.iter().map(|(index, packet)| (*index, shard(packet, first.len())));
                let restored = reed_solomon_simd::decode(
                    data,
                    parity,
                    known,
                    shards.iter().map(|(index, shard)| (*index, shard)),
                );
                restored.into_iter().flat_map(|restored| restored.into_values()).collect()
            }
            _ => Vec::new(),
        };
        restored
            .iter()
            .filter_map(|shard| Some(shard[..shard.iter().rposition(|&byte| byte != 0)?].into()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn parity_mends_as_many_losses_as_it_has_datagrams() {
        let (mut random, mut encoder, mut decoder) =
            (fastrand::Rng::with_seed(1), Encoder::default(), Decoder::default());
        for _ in 0..300 {
            let count = random.usize(1..=MOST_DATA);
            let mut packets: Vec<Vec<u8>> =
                (0..count).map(|_| (0..random.usize(1..200)).map(|_| random.u8(..3)).collect()).collect();
            let wrap = |packet: &Vec<u8>| {
                let mut datagram = packet.clone();
                encoder.protect(Instant::now(), &mut datagram, packet.len(), 0.05);
                datagram
            };
            let (mut datagrams, mut parity): (Vec<_>, _) = (packets.iter().map(wrap).collect(), Vec::new());
            encoder.close_group(0.05);
            let stride = encoder.poll_transmit(&mut parity).unwrap();
            assert!(stride <= packets.iter().map(Vec::len).max().unwrap() + usize::from(OVERHEAD));
            datagrams.extend(parity.chunks(stride).map(Vec::from));
            random.shuffle(&mut datagrams);
            let mut got = Vec::new();
            for datagram in &datagrams[..count] {
                assert!(is_protected(datagram));
                let (own, mended) = decoder.take(datagram[..].into());
                got.extend(own.into_iter().chain(mended).map(Vec::from));
            }
            packets.sort();
            got.sort();
            assert_eq!(got, packets);
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn garbage_mends_nothing_and_breaks_nothing() {
        let (mut random, mut decoder) = (fastrand::Rng::with_seed(2), Decoder::default());
        for _ in 0..20_000 {
            let mut datagram = vec![MARK, random.u8(1..8), random.u8(..) & 0x83];
            datagram.extend((0..random.usize(1..9)).map(|_| random.u8(..5)));
            decoder.take(datagram[..].into());
            assert!(decoder.0.len() <= GROUPS_KEPT);
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn one_percent_of_loss_costs_a_copy_of_a_lone_packet_and_under_a_tenth_in_bulk() {
        assert_eq!((parity_count(1, 0.01), parity_count(MOST_DATA, 0.01)), (1, 4));
    }
}
