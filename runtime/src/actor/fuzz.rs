//! Gives an actor whatever two peers might send, for the fuzzer.

use std::time::{Duration, Instant};

use rankwise_collectives::{Contract, Kind, Map};
use rankwise_net::{Ending, Event};

use super::{Actor, Life, Pattern, Space};
use crate::comm::Group;

/// Each piece's first byte says who sends it and as what.
pub fn frames<'a>(pieces: impl Iterator<Item = &'a [u8]>) {
    let (mut actor, mut now) = (Actor::new(0, 3, 0), Instant::now());
    actor.waits.patience = Some(Duration::from_secs(1));
    actor.open_comm(0, "world", Group::world(0, 3), Life::Named);
    actor.set_atlas(Map::wide(0..3, 0.02, 1e6), 1.0);
    let task = actor.tasks.add();
    let [ended, open] = [(); 2].map(|()| actor.open_call(0, task, std::panic::Location::caller()).0);
    [ended, open].into_iter().for_each(|call| actor.declare(call, &Contract::named(Kind::Custom, "fuzz")));
    actor.close_call(ended, Some(Ok(())));
    let receive =
        actor.post(Pattern { space: Space { comm: 0, call: None }, from: None, tag: Some(0) }, task);
    for (&kind, bytes) in pieces.filter_map(<[u8]>::split_first) {
        let (peer, chunks) = (1 + usize::from(kind & 1), &mut vec![bytes.to_vec().into()]);
        let event = match kind >> 1 {
            0..8 => Event::Bulk((kind >> 1).into(), chunks),
            8 => Event::Ended(Ending::Exited),
            _ => Event::Frame(bytes),
        };
        actor.receive(peer, event);
        now += Duration::from_millis(400);
        actor.review_waits(now);
        actor.map_for(open);
        if let Some(message) = actor.matched(receive) {
            actor.read(message.key, message.arrival.available, |_| {});
        }
    }
    let failure = actor.check_call(open).err();
    actor.close_call(open, failure.as_ref().map(Err));
    actor.consume(receive);
    let texts = [failure, actor.unshown_mismatch()].map(|cause| cause.map(|cause| cause.to_string()));
    std::hint::black_box((texts, actor.take_unreceived()));
}
