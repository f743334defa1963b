//! Who is in which room, and where each packet goes. No I/O, and no clock.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{
    Id, Room,
    packet::{self, ANY_HELLO, HELLO, Hello, Refusal, WELCOME, Welcome},
};
use crate::{
    PROTOCOL, Secret,
    io::Route,
    signed::{self, Serials},
};

/// A member that says no hello for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(30);
/// After this long it holds no place, and is no reason to keep the relay running.
const PRESENCE: Duration = Duration::from_secs(6);
const SOURCES_PER_MEMBER: usize = 8;
/// How far a job may be ahead of its rate.
const BURST: Duration = Duration::from_millis(20);
/// A shorter packet is no hello, and might be shorter than its answer.
const SHORTEST_HELLO: usize = 40;

/// What a relay does at most.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Jobs at one time.
    pub jobs: usize,
    /// Processes in each.
    pub members: usize,
    /// What it forwards for each.
    pub bytes_per_second: f64,
}

/// Where a packet comes from or goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Udp(Route),
    Stream(u64),
    /// The coordinator in this process.
    Local,
}

#[derive(Debug)]
struct Member {
    /// The latest is the last, and is where its packets go. There is none once it has left.
    sources: Vec<Source>,
    serials: Serials,
    greeted_at: Instant,
    /// Whether it has sent to another rank.
    relies: bool,
}

impl Member {
    fn is_present(&self, now: Instant) -> bool {
        self.sources == [Source::Local] || (!self.sources.is_empty() && now < self.greeted_at + PRESENCE)
    }
}

#[derive(Debug)]
struct Job {
    members: HashMap<Id, Member>,
    /// When what it has sent would be through, at its rate.
    busy_until: Instant,
}

#[derive(Debug)]
pub(super) struct Hub {
    token: Secret,
    limits: Limits,
    jobs: HashMap<Room, Job>,
    by_source: HashMap<Source, (Room, Id)>,
    /// The latest hello to be refused.
    pub refused: Option<(Source, Refusal)>,
}

impl Hub {
    pub fn new(token: Secret, limits: Limits) -> Self {
        Self { token, limits, jobs: HashMap::new(), by_source: HashMap::new(), refused: None }
    }

    pub fn knows(&self, source: Source) -> bool {
        self.by_source.contains_key(&source)
    }

    /// Whether any rank that is still there has sent to another through it.
    pub fn is_relied_on(&self, now: Instant) -> bool {
        let mut members = self.jobs.values().flat_map(|job| job.members.values());
        members.any(|member| member.relies && member.is_present(now))
    }

    /// Takes in a packet, and gives the one that it causes and where that goes.
    pub fn handle(&mut self, now: Instant, source: Source, packet: &[u8]) -> Option<(Source, Vec<u8>)> {
        if let Some((to, payload)) = packet::unwrap(packet) {
            return self.forward(now, source, to, payload);
        }
        let &version = packet.strip_prefix(ANY_HELLO).filter(|_| packet.len() >= SHORTEST_HELLO)?.first()?;
        let hello = match signed::verify(|hello: &Hello| hello.room.key(&self.token).key(), HELLO, packet) {
            _ if version != PROTOCOL => Err(Refusal::Version { joiner: version, job: PROTOCOL }),
            hello => hello.ok_or(Refusal::Key),
        };
        match hello.and_then(|hello| Ok((self.admit(now, source, &hello)?, hello))) {
            Ok((true, hello)) => Some((source, self.welcome(source, &hello))),
            Ok((false, _)) => None,
            Err(refusal) => {
                self.refused = Some((source, refusal));
                Some((source, refusal.encode(packet.last_chunk()?)))
            }
        }
    }

    /// If a member's packet is for everyone: a packet for each member, to be handled in its place.
    pub fn copies(&self, source: Source, packet: &[u8]) -> Option<Vec<Vec<u8>>> {
        let (_, payload) = packet::unwrap(packet).filter(|&(to, _)| to == Id::EVERYONE)?;
        let members = self.jobs.get(&self.by_source.get(&source)?.0)?.members.keys();
        let copy = |&id: &Id| {
            let mut copy = Vec::new();
            packet::wrap(id, payload, &mut copy);
            copy
        };
        Some(members.filter(|&&id| id != Id::EVERYONE).map(copy).collect())
    }

    /// Notes where a member is, and says whether it is to be welcomed.
    pub fn admit(&mut self, now: Instant, source: Source, hello: &Hello) -> Result<bool, Refusal> {
        if self.jobs.len() >= self.limits.jobs && !self.jobs.contains_key(&hello.room) {
            return Err(Refusal::Full);
        }
        let job =
            self.jobs.entry(hello.room).or_insert_with(|| Job { members: HashMap::new(), busy_until: now });
        if job.members.len() >= self.limits.members && !job.members.contains_key(&hello.id) {
            job.members.retain(|_, member| member.is_present(now));
            if job.members.len() >= self.limits.members {
                return Err(Refusal::Full);
            }
        }
        let fresh =
            || Member { sources: Vec::new(), serials: Serials::default(), greeted_at: now, relies: false };
        let member = job.members.entry(hello.id).or_insert_with(fresh);
        if !member.serials.admit(hello.serial) {
            return Ok(false);
        }
        member.greeted_at = now;
        member.sources.retain(|&known| known != source);
        member.sources.push(source);
        let kept = if hello.is_leaving { 0 } else { SOURCES_PER_MEMBER };
        let place = (hello.room, hello.id);
        self.by_source.insert(source, place);
        for old in member.sources.drain(..member.sources.len().saturating_sub(kept)) {
            if self.by_source.get(&old) == Some(&place) {
                self.by_source.remove(&old);
            }
        }
        Ok(!hello.is_leaving)
    }

    /// Forgets a stream that has ended.
    pub fn disconnect(&mut self, source: Source) {
        let member = self
            .by_source
            .remove(&source)
            .and_then(|(room, id)| self.jobs.get_mut(&room)?.members.get_mut(&id));
        member.into_iter().for_each(|member| member.sources.retain(|&known| known != source));
    }

    /// Forgets the members that have long been silent.
    pub fn sweep(&mut self, now: Instant) {
        self.jobs.retain(|_, job| {
            job.members
                .retain(|_, member| now < member.greeted_at + MEMORY || member.sources == [Source::Local]);
            !job.members.is_empty()
        });
        self.by_source
            .retain(|_, (room, id)| self.jobs.get(room).is_some_and(|job| job.members.contains_key(id)));
    }

    fn welcome(&self, source: Source, hello: &Hello) -> Vec<u8> {
        let seen_at = if let Source::Udp(route) = source { Some(route.remote) } else { None };
        let (welcome, mut packet) = (Welcome { id: hello.id, serial: hello.serial, seen_at }, Vec::new());
        signed::sign(&hello.room.key(&self.token).key(), WELCOME, &welcome, &mut packet);
        packet
    }

    fn forward(&mut self, now: Instant, source: Source, to: Id, payload: &[u8]) -> Option<(Source, Vec<u8>)> {
        let &(room, from) = self.by_source.get(&source)?;
        let job = self.jobs.get_mut(&room).filter(|job| job.busy_until < now + BURST)?;
        let destination = *job.members.get(&to)?.sources.last()?;
        job.members.get_mut(&from)?.relies |=
            ![from, to].contains(&Id::COORDINATOR) && !crate::rendezvous::obituary::is_one(payload);
        let time = Duration::try_from_secs_f64(payload.len() as f64 / self.limits.bytes_per_second).ok()?;
        job.busy_until = job.busy_until.max(now) + time;
        let mut packet = Vec::with_capacity(super::HEADER + payload.len());
        packet::wrap(from, payload, &mut packet);
        Some((destination, packet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { jobs: 2, members: 2, bytes_per_second: 1e6 };

    fn hub() -> Hub {
        Hub::new(Secret::from_text(b"token"), LIMITS)
    }

    fn hello(token: &[u8], room: u8, id: u8) -> Vec<u8> {
        let (room, mut packet) = (Room([room; 12]), Vec::new());
        let hello = Hello { room, id: Id([id; 6]), serial: 1, is_leaving: false };
        signed::sign(&room.key(&Secret::from_text(token)).key(), HELLO, &hello, &mut packet);
        packet
    }

    fn greet(hub: &mut Hub, stream: u64, hello: &[u8]) -> Option<Refusal> {
        let (_, answer) = hub.handle(Instant::now(), Source::Stream(stream), hello).unwrap();
        Refusal::decode(&answer).map(|(_, refusal)| refusal)
    }

    /// Where 1,000 bytes for member `to` go.
    fn send(hub: &mut Hub, now: Instant, stream: u64, to: u8) -> Option<Source> {
        let mut packet = Vec::new();
        packet::wrap(Id([to; 6]), &[7; 1000], &mut packet);
        hub.handle(now, Source::Stream(stream), &packet).map(|(destination, _)| destination)
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn it_forwards_only_within_a_job_and_within_its_limits() {
        let mut hub = hub();
        for (room, id) in [(1, 1), (1, 2), (2, 3)] {
            assert_eq!(greet(&mut hub, id.into(), &hello(b"token", room, id)), None);
        }
        assert_eq!(greet(&mut hub, 4, &hello(b"guess", 2, 4)), Some(Refusal::Key));
        assert_eq!(greet(&mut hub, 4, &hello(b"token", 1, 4)), Some(Refusal::Full));
        assert_eq!(greet(&mut hub, 4, &hello(b"token", 3, 4)), Some(Refusal::Full));
        let now = Instant::now();
        assert_eq!(send(&mut hub, now, 1, 2), Some(Source::Stream(2)));
        assert_eq!([(3, 2), (1, 3), (4, 1)].map(|(from, to)| send(&mut hub, now, from, to)), [None; 3]);
        let passed =
            (0..2000).filter_map(|step| send(&mut hub, now + step * Duration::from_micros(500), 1, 2));
        assert!((1000..=1020).contains(&passed.count()), "a megabyte in a second");
        hub.sweep(now + MEMORY);
        assert!(hub.jobs.is_empty() && hub.by_source.is_empty());
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn garbage_and_replays_change_nothing_and_get_no_longer_answer() {
        let (mut hub, mut random, known) = (hub(), fastrand::Rng::with_seed(1), hello(b"token", 1, 2));
        greet(&mut hub, 1, &hello(b"token", 1, 1));
        greet(&mut hub, 2, &known);
        for stream in 3..20_000 {
            let mut packet = known[..random.usize(..=known.len())].to_vec();
            packet.iter_mut().for_each(|byte| *byte ^= random.u8(..) * u8::from(random.u8(..40) == 0));
            let answer = hub.handle(Instant::now(), Source::Stream(stream), &packet);
            assert!(answer.is_none_or(|(_, answer)| answer.len() < packet.len()));
        }
        assert_eq!((hub.by_source.len(), send(&mut hub, Instant::now(), 1, 2)), (2, Some(Source::Stream(2))));
    }
}
