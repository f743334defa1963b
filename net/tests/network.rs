//! Two [`Network`] joined by memory, on a virtual clock.

use std::{
    borrow::BorrowMut,
    sync::Arc,
    time::{Duration, Instant},
};

use rankwise_net::{
    Ending, Event, Identity, Member, Network, Roster,
    io::{Batch, Reach, Route, Socket},
};

struct Pair {
    identities: [Identity; 2],
    roster: Arc<Roster>,
}

/// What one side heard, and all that it sent.
#[derive(Debug, Default)]
struct Log {
    frames: Vec<Vec<u8>>,
    endings: Vec<Ending>,
    sent: Vec<u8>,
}

const SECRET: &[u8] = b"a frame that only the roster may read";

impl Pair {
    fn new() -> Self {
        let identities = [(); 2].map(|()| Identity::generate().unwrap());
        let member = |identity| {
            Member::new(identity, &Socket::bind(Reach::Host, Default::default()).unwrap()).unwrap()
        };
        Self { roster: Arc::new(Roster::new(identities.iter().map(member).collect()).unwrap()), identities }
    }

    fn peers(&self, me: usize, identity: &Identity) -> Network {
        Network::new(me, self.roster.clone(), identity, Some(Duration::from_secs(5)), Instant::now()).unwrap()
    }
}

/// Has each side send a frame, and lets half a minute pass. `tamper` sees every batch on its way.
fn converse(mut sides: [impl BorrowMut<Network>; 2], mut tamper: impl FnMut(&mut Vec<u8>)) -> [Log; 2] {
    let mut sides = sides.each_mut().map(BorrowMut::borrow_mut);
    let (mut logs, start) = (<[Log; 2]>::default(), Instant::now());
    for (me, side) in sides.iter_mut().enumerate() {
        side.send_frame(1 - me, SECRET.len(), |frame| frame.copy_from_slice(SECRET));
    }
    for (now, me) in (0..3000).map(|step| (start + Duration::from_millis(10) * step, step as usize % 2)) {
        sides[me].tick(now);
        sides[me].report(now, |_, event| match event {
            Event::Frame(frame) => logs[me].frames.push(frame.to_vec()),
            Event::Ended(ending) => logs[me].endings.push(ending),
            _ => {}
        });
        let mut buffer = Vec::new();
        while let Some(Batch { stride, .. }) = sides[me].poll_transmit(now, &mut buffer) {
            logs[me].sent.extend(&buffer);
            tamper(&mut buffer);
            let route = Route { remote: ([127, 0, 0, 1], 1 + me as u16).into(), local: None };
            sides[1 - me].receive(now, Batch { route, stride }, buffer[..].into());
            buffer.clear();
        }
    }
    logs
}

#[test]
#[ntest::timeout(60_000)]
fn members_exchange_frames_that_the_wire_does_not_show() {
    let pair = Pair::new();
    for log in converse([0, 1].map(|me| pair.peers(me, &pair.identities[me])), |_| {}) {
        assert_eq!((log.frames, log.endings), (vec![SECRET.to_vec()], vec![]));
        assert!(!log.sent.windows(SECRET.len()).any(|window| window == SECRET));
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_process_with_the_roster_but_not_the_key_can_neither_send_nor_read() {
    let (pair, other) = (Pair::new(), Identity::generate().unwrap());
    for impostor in [0, 1] {
        let sides =
            [0, 1].map(|me| pair.peers(me, if me == impostor { &other } else { &pair.identities[me] }));
        let logs = converse(sides, |_| {});
        assert!(logs.iter().all(|log| log.frames.is_empty()), "{logs:?}");
        assert!(
            matches!(&logs[1 - impostor].endings[..], [Ending::Lost(why)] if why.contains("certificate"))
        );
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_process_of_another_job_is_not_heard() {
    let (ours, theirs) = (Pair::new(), Pair::new());
    for log in converse([ours.peers(0, &ours.identities[0]), theirs.peers(1, &theirs.identities[1])], |_| {})
    {
        assert!(log.frames.is_empty());
        assert!(matches!(&log.endings[..], [Ending::Lost(why)] if why.contains("no answer over UDP")));
    }
}

#[test]
#[ntest::timeout(60_000)]
fn damaged_datagrams_are_as_good_as_lost() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let (pair, mut budget) = (Pair::new(), 6);
        let damage = |batch: &mut Vec<u8>| {
            if budget > 0 && random.u8(..4) == 0 {
                budget -= 1;
                // A flipped version field would be a well-formed offer of another version.
                let at = random.usize(5..batch.len());
                if random.bool() { batch[at] ^= 1 << random.u8(..8) } else { batch.truncate(at) }
            }
        };
        for log in converse([0, 1].map(|me| pair.peers(me, &pair.identities[me])), damage) {
            assert_eq!((log.frames, log.endings), (vec![SECRET.to_vec()], vec![]));
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn replayed_datagrams_from_other_addresses_get_no_answer() {
    let (pair, mut seen) = (Pair::new(), Vec::new());
    let [mut first, mut second] = [0, 1].map(|me| pair.peers(me, &pair.identities[me]));
    converse([&mut first, &mut second], |batch| seen.push(batch.clone()));
    let now = Instant::now() + Duration::from_secs(30);
    for side in [&mut first, &mut second] {
        for (port, datagram) in (100..).zip(seen.iter().cycle().take(5000)) {
            let route = Route::to(([127, 0, 0, 1], port).into());
            side.receive(now, Batch { route, stride: datagram.len() }, datagram[..].into());
        }
        while let Some(batch) = side.poll_transmit(now, &mut Vec::new()) {
            assert!(batch.route.remote.port() <= 2, "{batch:?}");
        }
        side.report(now, |_, event| panic!("{event:?}"));
    }
}
