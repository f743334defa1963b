//! What dropping an operation does, and what starting one does.

use std::{pin::pin, time::Duration};

use futures::poll;
use rankwise::{Cause, Serde, op::Sum};
use rankwise_tests::{assert_error, job, job_with, link, settings, try_job};
use tokio::time::{sleep, timeout};

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn f6_receives_that_time_out_lose_and_repeat_nothing() {
    job(2, async |world| {
        let (mut random, mut cancelled) = (fastrand::Rng::with_seed(6), 0);
        for number in 0..1000u64 {
            let len = if number % 100 == 0 { 1 << 20 } else { 1 << random.u32(..=17) };
            let (values, encoded, pause) = (vec![number << 50; len], random.bool(), random.u32(..12));
            if world.rank() == 0 {
                sleep(MOMENT * pause.saturating_sub(8)).await;
                if encoded {
                    world.send(1, 0, Serde(values)).await?;
                } else {
                    world.send(1, 0, values).await?;
                }
                continue;
            }
            let got = loop {
                let receive = async {
                    if encoded {
                        world.recv::<Serde<Vec<u64>>>(0, 0).await.map(|got| got.0.0)
                    } else {
                        world.recv(0, 0).await.map(|got| got.0)
                    }
                };
                match timeout(Duration::from_micros(200), receive).await {
                    Ok(got) => break got?,
                    Err(_) => cancelled += 1,
                }
            };
            assert!(got == values, "message {number}");
        }
        assert!(world.rank() == 0 || cancelled > 50, "only {cancelled} receives were cancelled");
        Ok(())
    });
}

#[test]
fn a_half_filled_receive_gives_its_message_back_whole() {
    job_with(link("2ms,100mbit"), 2, async |world| {
        let values: Vec<u32> = (1..1 << 20).collect();
        if world.rank() == 0 {
            world.send(1, 0, &values).await?;
            return world.send(1, 0, 9u32).await.map(drop);
        }
        let (mut room, mut patience) = (vec![0u32; 1 << 20], MOMENT);
        while room[0] == 0 {
            assert!(timeout(patience, world.recv_into(0, 0, &mut room[..])).await.is_err());
            patience += MOMENT;
        }
        room.fill(0);
        assert!(world.recv::<Vec<u32>>(0, 0).await?.0 == values);
        assert_eq!(world.recv::<u32>(0, 0).await?.0, 9);
        Ok(())
    });
}

#[test]
fn a_started_receive_that_has_ended_unseen_gives_its_message_back() {
    job(1, async |world| {
        for len in [1, 1 << 20] {
            let request = world.recv::<Vec<u8>>(0, 0).start();
            world.send(0, 0, vec![1u8; len]).await?;
            world.send(0, 0, [2u8]).await?;
            while !request.test() {
                sleep(MOMENT).await;
            }
            drop(request);
            assert!(world.recv::<Vec<u8>>(0, 0).await?.0 == vec![1; len]);
            assert_eq!(world.recv::<u8>(0, 0).await?.0, 2);
        }
        Ok(())
    });
}

#[test]
fn a_dropped_send_is_not_delivered_whether_or_not_it_was_matched() {
    for is_matched in [false, true] {
        job_with(link("2ms,100mbit").budget(4 << 20), 2, async move |mut world| {
            let early = (world.rank() == 1 && is_matched).then(|| world.recv::<Vec<u8>>(0, 0).start());
            world.barrier().await?;
            if world.rank() == 0 {
                let _never_polled = world.send(1, 0, [0u8]);
                // More than the budget in all, which must come back each time.
                for _ in 0..5 {
                    assert!(timeout(MOMENT * 100, world.send(1, 0, vec![1u8; 64 << 20])).await.is_err());
                }
                world.send(1, 0, vec![2u8; 1 << 20]).await?;
            }
            world.barrier().await?;
            if world.rank() == 1 {
                assert!(early.unwrap_or_else(|| world.recv(0, 0).start()).await?.0 == vec![2; 1 << 20]);
            }
            Ok(())
        });
    }
}

#[test]
fn a_dropped_collective_fails_it_and_all_later_ones_on_that_communicator_alone() {
    job(3, async |mut world| {
        let mut channel = world.channel("work")?;
        let first = channel.allreduce(1, Sum);
        let cancelled = Cause::Cancelled { communicator: "world/work".into(), number: 0, rank: 1 };
        if world.rank() == 1 {
            drop(first);
        } else {
            assert_eq!(first.await.unwrap_err().cause(), &cancelled);
        }
        assert_eq!(channel.barrier().await.unwrap_err().cause(), &cancelled);
        assert_eq!(world.allreduce(1, Sum).await?, 3);
        Ok(())
    });
}

#[test]
fn a_started_collective_outlives_timeouts_and_its_request() {
    job(2, async |mut world| {
        if world.rank() == 0 {
            let mut request = world.allreduce(1, Sum).start();
            assert!(timeout(MOMENT * 20, &mut request).await.is_err());
            world.send(1, 0, 0u8).await?;
            assert_eq!(request.wait()?, 2);
            drop(world.allreduce(vec![1; 1 << 20], Sum).start());
        } else {
            world.recv::<u8>(0, 0).await?;
            assert_eq!(world.allreduce(1, Sum).await?, 2);
            sleep(MOMENT * 100).await;
            assert!(world.allreduce(vec![1; 1 << 20], Sum).await? == vec![2; 1 << 20]);
        }
        Ok(())
    });
}

#[test]
fn a_request_that_was_polled_and_then_neglected_still_advances() {
    job(2, async |mut world| {
        for polls in 1..40 {
            let mut request = pin!(world.allreduce(vec![1u8; 4 << 20], Sum).start());
            let mut ended = false;
            for _ in 0..polls {
                ended = ended || poll!(&mut request).is_ready();
            }
            while !request.test() {
                std::thread::sleep(MOMENT);
            }
        }
        Ok(())
    });
}

#[test]
fn a_scope_lends_slices_and_waits_for_all_of_them() {
    job_with(link("10ms"), 3, async |mut world| {
        let (me, mut values, mut halo) = (world.rank(), vec![0; 100_000], [0; 2]);
        rankwise::scope(|scope| {
            scope.start(world.recv_into((me + 1) % 3, 0, &mut halo));
            scope.start(world.recv::<u8>(0, 99)).cancel();
            for (index, bucket) in values.chunks_mut(10_000).enumerate() {
                bucket.fill(index);
                scope.start(world.allreduce(bucket, Sum));
            }
            scope.start(world.send((me + 2) % 3, 0, [me; 2]));
        })?;
        assert!(values.iter().enumerate().all(|(index, &sum)| sum == 3 * (index / 10_000)));
        assert_eq!(halo, [(me + 1) % 3; 2]);
        assert_error(rankwise::scope(|scope| drop(scope.start(world.send(7, 0, &halo)))), &["`to` is 7"]);
        Ok(())
    });
}

#[test]
fn a_scope_that_unwinds_first_waits_for_its_collectives() {
    job(2, async |mut world| {
        let mut values = vec![1; 1 << 20];
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            rankwise::scope(|scope| {
                std::mem::forget(scope.start(world.allreduce(&mut values[..], Sum)));
                scope.start(world.recv::<u8>(0, 0));
                std::panic::resume_unwind(Box::new(()));
            })
        }));
        assert!(unwound.is_err() && values == vec![2; 1 << 20]);
        Ok(())
    });
}

#[test]
fn an_operator_that_panics_in_the_background_is_an_error() {
    let outcome = try_job(settings(), 2, async |mut world| {
        world.reduce_with(0, 1u8, |_, _| panic!("bad operand")).start().await?;
        world.barrier().await
    });
    assert_error(outcome, &["rank 0"]);
}

#[test]
fn an_empty_message_without_credit_counts_only_once_its_send_ends() {
    job_with(settings().budget(0), 2, async |mut world| {
        if world.rank() == 0 {
            let mut empty = Box::pin(world.send_synchronous(1, 0, [0u8; 0]));
            assert!(poll!(&mut empty).is_pending());
            world.barrier().await?;
            // It is matched meanwhile, but never polled again.
            sleep(MOMENT * 50).await;
            drop(empty);
            world.send(1, 0, [42u8]).await?;
        } else {
            world.barrier().await?;
            assert_eq!(world.recv::<Vec<u8>>(0, 0).start().await?.0, [42]);
        }
        // So many use up the credit.
        let barriers: Vec<_> = (0..300).map(|_| world.barrier().start()).collect();
        futures::future::try_join_all(barriers).await.map(drop)
    });
}

#[test]
fn a_rank_that_leaves_with_a_started_collective_open_is_not_waited_for() {
    let outcome = try_job(settings(), 2, async |mut world| {
        if world.rank() == 0 {
            drop(world.allreduce(1, Sum).start());
        } else {
            assert_eq!(world.recv::<u8>(0, 0).await.unwrap_err().cause(), &Cause::PeerLeft { rank: 0 });
        }
        Ok(())
    });
    assert_error(outcome, &["allreduce failed on rank 0", "rank 1 has shut down"]);
}

#[test]
fn run_gives_a_ranks_own_error_and_not_what_its_dropped_collective_caused() {
    let outcome = try_job(settings(), 3, async |mut world| {
        let sum = world.allreduce(1, Sum);
        if world.rank() == 0 {
            drop(sum);
            sleep(MOMENT * 50).await;
            return world.send(9, 0, 0).await;
        }
        sum.await
    });
    assert_error(outcome, &["`to` is 9"]);
}
