//! Collectives with wrong arguments, and ranks that disagree.

use rankwise::{
    Cause, Comm, Layout, Parts, Result,
    op::{Max, Sum},
};
use rankwise_tests::{assert_error, assert_holds, job};

/// Rank 1 makes the `wrong` call while the others make the `right` one, which needs rank 1.
fn refused(
    wrong: impl AsyncFn(&mut Comm) -> Result<()> + Copy + Send + Sync + 'static,
    right: impl AsyncFn(&mut Comm) -> Result<()> + Copy + Send + Sync + 'static,
    parts: &'static [&str],
) {
    job(3, async move |mut world| {
        let error =
            if world.rank() == 1 { wrong(&mut world).await } else { right(&mut world).await }.unwrap_err();
        assert_holds(&error.to_string(), parts);
        assert!(matches!(error.cause(), Cause::Invalid(_) | Cause::Refused { rank: 1, .. }), "{error}");
        assert_eq!(world.allreduce(1, Sum).await?, 3, "the communicator stays usable");
        Ok(())
    });
}

#[test]
fn a_wrong_argument_is_named_on_every_rank() {
    let broadcast = async |world: &mut Comm| world.broadcast(1, 0u8).await.map(drop);
    refused(async |world| world.broadcast(3, 0u8).await.map(drop), broadcast, &["`root` is 3", "3 ranks"]);
    refused(async |world| world.broadcast(1, None::<u8>).await.map(drop), broadcast, &["`data` is `None`"]);

    let swap = async |world: &mut Comm| world.alltoallv(Parts::new(&[0u8; 3], [1; 3])).await.map(drop);
    let counted = async |world: &mut Comm, counts: &[usize]| {
        world.alltoallv(Parts::new(&[0u8; 3], counts)).await.map(drop)
    };
    refused(async move |world| counted(world, &[1, 2]).await, swap, &["`counts` has 2 entries", "3 ranks"]);
    refused(async move |world| counted(world, &[1, 2, 1]).await, swap, &["`counts`", "4 x u8", "3 x u8"]);
    refused(async move |world| counted(world, &[usize::MAX, 2, 2]).await, swap, &["`counts`", "3 x u8"]);
    refused(async |world| world.alltoallv(&[0u8; 3]).await.map(drop), swap, &["`data` has no counts"]);

    let placed =
        async |world: &mut Comm, ranges| world.alltoallv(Parts::at(&mut [0u8; 3], ranges)).await.map(drop);
    refused(async move |world| placed(world, [0..1, 2..3, 2..3]).await, swap, &["overlap at element 2"]);
    refused(async move |world| placed(world, [0..1, 1..2, 3..4]).await, swap, &["bytes 0..4", "has 3 bytes"]);

    let equal = async |world: &mut Comm| world.alltoall([0u8; 3]).await.map(drop);
    refused(async |world| world.alltoall([0u8; 4]).await.map(drop), equal, &["4 x u8", "3 equal parts"]);
    let gather = async |world: &mut Comm| world.allgather(0u8).await.map(drop);
    refused(async |world| world.allgather((0u8, [0; 2])).await.map(drop), gather, &["2 x u8", "3 x u8"]);
}

#[test]
fn a_part_that_does_not_fit_is_refused_before_any_of_it_is_written() {
    job(2, async |mut world| {
        let mut room = [0u32; 6];
        let got = world.scatter(0, (&[7u32; 8], &mut room[..4 - world.rank()])).await.map(drop);
        if world.rank() == 1 {
            assert_error(got, &["rank 0 sent 4 x u32", "room for 3 x u32"]);
            assert_eq!(room, [0; 6]);
        }
        let parts = |layout: Layout| [(0, layout.clone()), (4, layout)];
        let layout = if world.rank() == 0 { Layout::of::<f32>() } else { Layout::of::<u32>() };
        assert_error(world.alltoallw(Parts::typed(&mut room, parts(layout))).await, &["f32", "u32"]);
        world.barrier().await
    });
}

#[test]
fn ranks_that_disagree_all_learn_both_calls() {
    let cases: [&[&str]; 5] = [
        &["allreduce(4 x f32, Sum)", "rank 3 called broadcast(root 0"],
        &["allreduce(4 x f32, Sum)", "rank 3 called allreduce(1000000 x f32, Sum)"],
        &["allreduce(4 x f32, Sum)", "rank 3 called allreduce(4 x i32, Sum)"],
        &["allreduce(4 x f32, Sum)", "rank 3 called allreduce(4 x f32, Max)"],
        &["allreduce(4 x f32, Sum)", "rank 3 called allreduce(4 x f32, a closure)"],
    ];
    for (case, parts) in cases.into_iter().enumerate() {
        job(4, async move |mut world| {
            let outcome = match case {
                _ if world.rank() != 3 => world.allreduce([0f32; 4], Sum).await.map(drop),
                0 => world.broadcast(0, [0f32; 4]).await.map(drop),
                1 => world.allreduce(vec![0f32; 1_000_000], Sum).await.map(drop),
                2 => world.allreduce([0i32; 4], Sum).await.map(drop),
                3 => world.allreduce([0f32; 4], Max).await.map(drop),
                _ => world.allreduce_with([0f32; 4], |a, b| a + b).await.map(drop),
            };
            assert_error(outcome, parts);
            assert_error(world.barrier().await, &["collective #0 on \"world\""]);
            Ok(())
        });
    }
}

#[test]
fn a_channel_is_open_once_at_a_time_and_counts_on() {
    job(2, async |world| {
        let mut channel = world.channel("a")?;
        assert_error(world.channel("a"), &["`name` is \"a\"", "open already"]);
        channel.barrier().await?;
        if world.rank() == 0 {
            drop(channel);
            channel = world.channel("a")?;
        }
        assert_eq!(channel.allreduce(1, Sum).await?, 2);
        Ok(())
    });
}

#[test]
fn ranks_that_disagree_and_all_wait_to_receive_get_an_error() {
    job(8, async |mut world| {
        world.force(rankwise::Kind::Barrier, "star")?;
        let outcome = match world.rank() {
            0 => world.barrier().await,
            _ => world.broadcast(0, 0u8).await.map(drop),
        };
        assert_error(outcome, &["does not match", "barrier()", "broadcast(root 0"]);
        Ok(())
    });
}

#[test]
fn ranks_that_block_alone_find_their_deadlock_and_spare_those_that_are_slow() {
    let rank = async |world: rankwise::Comm| {
        let me = world.rank();
        if me < 2 {
            let error = world.block_alone(world.recv::<u8>(1 - me, 7)).unwrap_err();
            assert!(matches!(error.cause(), rankwise::Cause::Deadlock(_)), "{error}");
            assert_error(Err::<(), _>(error), &["rank 0 waits for rank 1", "rank 1 waits for rank 0"]);
            world.send(2, 0, me).await?;
        } else if me == 2 {
            // This rank makes no promise, so one that waits for it is not stuck.
            for from in 0..2 {
                world.recv::<usize>(from, 0).await?;
            }
            world.send(3, 0, 9u8).await?;
        } else {
            assert_eq!(world.block_alone(world.recv::<u8>(2, 0))??.0, 9);
        }
        Ok(())
    };
    job(4, rank);
}

#[test]
fn a_pair_ends_when_its_second_half_fails() {
    job(1, async |mut world| {
        let never = |world: &rankwise::Comm| world.send_synchronous(0, 0, 1u8);
        assert_error(never(&world).and(world.recv::<u8>(9, 0).map(drop)).await, &["`from` is 9"]);
        assert_error(never(&world).and(world.broadcast(9, 0u8)).await, &["`root` is 9"]);
        Ok(())
    });
}

#[test]
fn another_ranks_group_is_refused() {
    static FIRST: std::sync::OnceLock<rankwise::Group> = std::sync::OnceLock::new();
    let for_ever = std::time::Duration::MAX;
    rankwise_tests::job_with(
        rankwise::Settings::default().peer_timeout(Some(for_ever)).start_timeout(for_ever),
        2,
        async |world| {
            match world.rank() {
                0 => FIRST.set(world.group()).unwrap(),
                _ => assert_error(
                    world.channel_among(FIRST.wait(), "x"),
                    &["`group` was made by another rank"],
                ),
            }
            Ok(())
        },
    );
}
