//! Sending and receiving.

use std::time::Duration;

use futures::{
    StreamExt,
    future::{try_join, try_join_all},
    stream::FuturesUnordered,
};
use rankwise::{Any, Cause, Raw, Serde};
use rankwise_tests::{assert_error, block_on, job, job_with, link, settings, try_job};
use serde::{Deserialize, Serialize};

#[test]
fn messages_of_every_size_match_in_order_on_clean_and_lossy_links() {
    const SIZES: [usize; 9] = [0, 1, 700_001, 5, 16_384, 16_385, 0, 70_000, 1400];
    let pattern = |len: usize| (0..len).map(|index| (index % 251) as u8).collect::<Vec<_>>();
    for settings in [settings(), settings().budget(0), link("2%"), link("20ms,100mbit,3%")] {
        job_with(settings, 2, async move |world| {
            for peer in [1 - world.rank(), world.rank()] {
                let sends = SIZES.map(|len| world.send(peer, 0, pattern(len)).start());
                for len in SIZES {
                    let (got, status) = world.recv::<Vec<u8>>(peer, 0).await?;
                    assert!(got == pattern(len) && status.count == len, "{len} bytes");
                }
                try_join_all(sends).await?;
            }
            Ok(())
        });
    }
}

#[test]
fn a_receive_takes_the_oldest_message_that_fits_its_wildcards() {
    job(3, async |mut world| {
        for (sender, tag) in [(2, 5), (1, 6), (1, 5), (2, 6)] {
            if world.rank() == sender {
                world.send(0, tag, 10 * sender as u32 + tag).await?;
            }
            // The barrier's message to rank 0 travels behind this one.
            world.barrier().await?;
        }
        if world.rank() == 0 {
            assert_eq!(world.recv::<u32>(Any, 6).await?.0, 16);
            assert_eq!(world.recv::<u32>(1, Any).await?.0, 15);
            assert_eq!(world.recv::<u32>(2, 6).await?.0, 26);
            let (value, status) = world.recv::<u32>(Any, Any).await?;
            assert_eq!((value, status.source, status.tag, status.count), (25, 2, 5, 1));
        }
        Ok(())
    });
}

#[test]
fn a_message_goes_to_the_oldest_receive_that_fits() {
    job(1, async |world| {
        let receives = [world.recv::<u8>(0, 2), world.recv(Any, Any), world.recv(0, 1), world.recv(Any, 1)];
        let receives = receives.map(|receive| receive.start());
        for (tag, value) in [(1, 10u8), (1, 11), (2, 12), (1, 13)] {
            world.send(0, tag, value).await?;
        }
        assert_eq!(
            try_join_all(receives).await?.iter().map(|got| got.0).collect::<Vec<_>>(),
            [12, 10, 11, 13]
        );
        Ok(())
    });
}

#[test]
fn thousands_of_streams_can_be_in_flight_and_be_received_backwards() {
    job_with(settings().budget(1 << 20), 2, async |world| {
        let peer = 1 - world.rank();
        let sends = try_join_all((0..2000).map(|tag| world.send(peer, tag, vec![tag; 5000])));
        let mut receives: FuturesUnordered<_> =
            (0..2000).rev().map(|tag| world.recv::<Vec<u32>>(peer, tag)).collect();
        let check = async {
            while let Some((values, status)) = receives.next().await.transpose()? {
                assert!(values == [status.tag; 5000]);
            }
            Ok(())
        };
        try_join(sends, check).await.map(drop)
    });
}

#[test]
fn a_small_message_overtakes_a_large_one_with_another_tag() {
    job_with(link("10ms,100mbit"), 2, async |world| {
        if world.rank() == 0 {
            return try_join(world.send(1, 0, vec![1u8; 16 << 20]), world.send(1, 1, 2u8)).await.map(drop);
        }
        let large = world.recv::<Vec<u8>>(0, 0).start();
        world.recv::<u8>(0, 1).await?;
        assert!(!large.test());
        large.await.map(drop)
    });
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Particle {
    kind: u8,
    position: [f64; 3],
    charge: i16,
}

#[test]
fn t2_values_of_unknown_size_arrive_equal() {
    let particles =
        |count: usize| vec![Particle { kind: 3, position: [0.5, -1.0, 1e300], charge: -2 }; count];
    let nested = |len: usize| ("é".repeat(len / 4), vec![vec![u32::MAX; len / 100]; len.min(10)]);
    job(2, async move |world| {
        for len in [0, 1, 1000, 50 << 20] {
            if world.rank() == 0 {
                world.send(1, 0, Serde(particles(len / 26))).await?;
                world.send(1, 0, Serde(&nested(len))).await?;
            } else {
                let first = world.recv::<Serde<Vec<Particle>>>(0, 0).start();
                let second = world.recv::<Serde<(String, Vec<Vec<u32>>)>>(0, 0).start();
                assert!(
                    second.await?.0 == Serde(nested(len)) && first.await?.0 == Serde(particles(len / 26))
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_receive_that_does_not_fit_says_why_and_loses_nothing() {
    job_with(settings().budget(0), 2, async |world| {
        if world.rank() == 0 {
            assert_error(world.send(2, 0, 1u8).await, &["`to` is 2", "2 ranks"]);
            return world.send(1, 0, vec![1.5f32; 100_000]).await.map(drop);
        }
        assert_error(world.recv::<u8>(9, 0).await, &["`from` is 9", "2 ranks"]);
        assert_error(world.recv::<Vec<i32>>(0, 0).await, &["rank 0", "f32", "`data`", "i32"]);
        assert_error(world.recv::<Serde<String>>(0, 0).await, &["f32", "Serde"]);
        assert_error(world.recv::<f32>(0, 0).await, &["100000 x f32", "1 x f32"]);
        assert_error(world.recv::<Vec<[f32; 3]>>(0, 0).await, &["100000 x f32", "99999 x f32"]);
        let mut room = [0.0f32; 8];
        assert_error(world.recv_into(0, 0, &mut room[..4]).await, &["100000 x f32", "`data`", "4 x f32"]);
        assert_eq!(room, [0.0; 8]);
        assert!(world.recv::<Vec<Raw>>(0, 0).await?.0 == 1.5f32.to_ne_bytes().map(Raw).repeat(100_000));
        Ok(())
    });
}

#[test]
fn no_bytes_make_an_invalid_bool() {
    job(1, async |world| {
        world.send(0, 0, [Raw(0), Raw(1), Raw(200)]).await?;
        assert_eq!(world.recv::<[bool; 3]>(0, 0).await?.0.map(u8::from), [0, 1, 1]);
        Ok(())
    });
}

#[test]
fn waiting_for_a_rank_that_has_left_is_an_error() {
    job_with(settings().budget(0), 2, async |mut world| {
        if world.rank() == 1 {
            return world.send(0, 1, 5u8).await.map(drop);
        }
        let left = &Cause::PeerLeft { rank: 1 };
        assert_eq!(world.send(1, 0, vec![0u8; 1 << 20]).await.unwrap_err().cause(), left);
        assert_eq!(world.recv::<u8>(1, 0).await.unwrap_err().cause(), left);
        assert_eq!(world.recv::<u8>(Any, 0).await.unwrap_err().cause(), left);
        assert_eq!(world.broadcast(1, 0u8).await.unwrap_err().cause(), left);
        assert_eq!(world.recv::<u8>(1, 1).await?.0, 5);
        Ok(())
    });
}

#[test]
fn shutdown_reports_started_sends_that_nobody_received() {
    let outcome = try_job(settings().budget(0), 2, async |world| {
        drop(world.send(1 - world.rank(), 0, vec![0u8; 1 << 20]).start());
        Ok(())
    });
    assert_error(outcome, &["send failed", "has shut down"]);
}

#[test]
fn run_gives_the_error_that_came_first() {
    let outcome = try_job(settings(), 4, async |world| {
        let to = if world.rank() == 2 { 99 } else { world.rank() };
        world.send(to, 1, 0u8).await?;
        let error = world.recv::<u8>(Any, 0).await.unwrap_err();
        assert!(matches!(error.cause(), Cause::PeerLost { .. }), "{error}");
        Err::<(), _>(error)
    });
    assert_error(outcome, &["on rank 2", "`to` is 99"]);
}

#[test]
#[should_panic(expected = "rank 1 gives up")]
fn run_passes_on_a_panic_after_the_others_have_heard_of_it() {
    job(3, async |mut world| {
        assert!(world.rank() != 1, "rank 1 gives up");
        world.barrier().await
    });
}

#[test]
fn operations_work_in_tasks_of_a_multi_threaded_runtime() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    job(2, async move |world| {
        let (peer, world) = (1 - world.rank(), std::sync::Arc::new(world));
        let tasks = (0..8).map(|tag| {
            let world = world.clone();
            handle.spawn(async move {
                for round in 0..200 {
                    let (_, (got, _)) =
                        try_join(world.send(peer, tag, round), world.recv::<u32>(peer, tag)).await?;
                    assert_eq!(got, round);
                }
                Ok(())
            })
        });
        try_join_all(tasks).await.unwrap().into_iter().collect::<rankwise::Result<()>>()
    });
}

#[test]
fn one_process_holds_several_jobs_and_can_drop_one() {
    let sums = block_on(async {
        let sum = |ranks| rankwise::run(ranks, |mut world| world.allreduce(1, rankwise::op::Sum));
        let stuck = rankwise::run(2, |world| world.recv::<u8>(1 - world.rank(), 0));
        assert!(tokio::time::timeout(Duration::from_millis(200), stuck).await.is_err());
        try_join(sum(2), sum(3)).await
    });
    assert_eq!(sums.unwrap(), (vec![2; 2], vec![3; 3]));
}

#[test]
fn a_send_uses_credit_that_was_still_on_its_way_back() {
    // Each rank's share is 2 MiB. The first message takes half of it, and the second never finds enough.
    let data = |tag: u32| vec![tag as u8; [1_000_000, 1_950_000, 700_000][tag as usize]];
    job_with(link("20ms").budget(4 << 20), 2, async move |mut world| {
        // The opening grant has come after this.
        world.barrier().await?;
        if world.rank() == 0 {
            let [first, held, last] = [0, 1, 2].map(|tag| world.send(1, tag, data(tag)).start());
            try_join(first, last).await?;
            world.barrier().await?;
            return held.await.map(drop);
        }
        assert!(world.recv::<Vec<u8>>(0, 0).await?.0 == data(0));
        world.barrier().await?;
        for tag in [2, 1] {
            assert!(world.recv::<Vec<u8>>(0, tag).await?.0 == data(tag));
        }
        Ok(())
    });
}
