//! What is particular to ranks that share memory.

use std::time::Duration;

use futures::future::try_join_all;
use rankwise::{Any, Element, Raw, Settings, op::Sum};
use rankwise_tests::{job, job_with, settings};

#[test]
fn a_given_vector_reaches_a_rank_of_the_process_without_a_copy() {
    for settings in [Settings::default(), Settings::default().budget(0)] {
        job_with(settings, 2, async |world| {
            if world.rank() == 0 {
                let data = vec![2.5f64; 1 << 20];
                world.send(1, 0, data.as_ptr() as usize).await?;
                return world.give(1, 1, data).await;
            }
            let (address, _) = world.recv::<usize>(0, 0).await?;
            let (data, status) = world.recv::<Vec<f64>>(0, 1).await?;
            assert_eq!((data.as_ptr() as usize, status.count), (address, 1 << 20));
            assert!(data == vec![2.5; 1 << 20]);
            Ok(())
        });
    }
}

#[test]
fn a_given_vector_suits_any_receive_and_survives_one_that_is_cancelled_or_wrong() {
    #[derive(Clone, Copy, PartialEq, Element)]
    struct Padded(u8, u32);
    let data: Vec<_> = (0..50_000).map(|index| Padded(index as u8, index)).collect();
    job(3, async move |world| {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        try_join_all([0, 1, 2].map(|tag| world.give(next, tag, data.clone()))).await?;
        let mut room = vec![Padded(0, 0); 50_000];
        assert!(world.recv_into(previous, 0, &mut room[..]).await?.0 == &data[..]);
        assert_eq!(world.recv::<Vec<Raw>>(previous, 1).await?.0[5..10], [1, 1, 0, 0, 0].map(Raw));
        assert!(world.recv::<Vec<f32>>(previous, 2).await.is_err());
        let cancelled = world.recv::<Vec<Padded>>(previous, 2).start();
        while !cancelled.test() {
            std::thread::yield_now();
        }
        drop(cancelled);
        assert!(world.recv::<Vec<Padded>>(previous, 2).await?.0 == data);
        Ok(())
    });
}

#[test]
fn messages_that_nobody_reads_hold_up_no_others() {
    // More than all the blocks that a rank has to lend.
    const PARKED: u32 = 40;
    let message = |tag: u32| Vec::from_iter((0..1 << 18).map(|index: u32| index ^ tag));
    job_with(settings().budget(512 << 20), 3, async move |mut world| {
        for tag in (0..PARKED).filter(|_| world.rank() == 0) {
            world.send(1, tag, message(tag)).await?;
        }
        assert!(world.allreduce(vec![1u8; 3 << 20], Sum).await? == vec![3; 3 << 20]);
        // Long enough for an idle rank to give up the pages of its free blocks.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        for tag in (0..PARKED).rev().filter(|_| world.rank() == 1) {
            assert!(world.recv::<Vec<u32>>(0, tag).await?.0 == message(tag));
        }
        Ok(())
    });
}

#[test]
fn a_hundred_thousand_messages_or_receives_wait_and_match_in_any_order() {
    const MANY: u32 = 100_000;
    job(2, async |mut world| {
        let receives: Vec<_> =
            (0..MANY).filter(|_| world.rank() == 0).map(|tag| world.recv::<u32>(Any, tag).start()).collect();
        world.barrier().await?;
        for tag in (0..MANY).rev() {
            world.send(1 - world.rank(), tag, tag).await?;
        }
        world.barrier().await?;
        for (tag, receive) in (0..).zip(receives) {
            assert_eq!(receive.await?.0, tag);
        }
        for tag in (0..MANY).filter(|_| world.rank() == 1) {
            assert_eq!(world.recv::<u32>(0, tag).await?.0, tag);
        }
        Ok(())
    });
}

#[test]
fn calls_that_differ_in_one_thing_do_not_share_a_plan() {
    job(3, async |mut world| {
        let me = world.rank();
        for (root, len) in [(0, 2), (0, 2), (1, 2), (1, 3), (1, 3), (1, 2)] {
            assert_eq!(world.broadcast(root, (me == root).then(|| vec![root; len])).await?, vec![root; len]);
        }
        for counts in [[1, 2, 3], [1, 2, 3], [3, 2, 1]] {
            let parts = rankwise::Parts::new(&[7u8; 6], counts);
            assert_eq!(world.scatter(0, (me == 0).then_some(parts)).await?, vec![7; counts[me]]);
        }
        for _ in 0..2 {
            assert_eq!(world.allgather(me).await?, [0, 1, 2]);
        }
        assert_eq!(world.allreduce(2u32, Sum).await?, 6);
        assert_eq!(world.allreduce(2f32, Sum).await?, 6.0);
        assert_eq!(world.allreduce(2f32, rankwise::op::Prod).await?, 8.0);
        Ok(())
    });
}
