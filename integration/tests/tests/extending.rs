//! Probes, streams, persistent operations, layers and users' own collectives.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use rankwise::{Any, Call, Cause, Comm, Kind, Layer, Parts, Result, Root, Serde, op::Sum};
use rankwise_tests::{assert_error, assert_holds, job, job_with, settings};
use tokio::time::{sleep, timeout};

const MOMENT: Duration = Duration::from_millis(30);

#[test]
fn a_probe_matches_nothing_and_a_claim_keeps_its_message() {
    job(2, async |world| {
        if world.rank() == 0 {
            let synchronous = world.send_synchronous(1, 4, [1u8; 100]).start();
            world.send(1, 4, 2u8).await?;
            world.recv::<u8>(1, 0).await?;
            sleep(MOMENT).await;
            assert!(!synchronous.test(), "a probe is no receive");
            world.send(1, 0, 0u8).await?;
            return synchronous.await.map(drop);
        }
        assert_eq!(world.probe(Any, Any).await?.count, 100);
        world.send_recv::<u8, _, _, _>(0, 0, 0u8, 0, 0).await?;
        drop(world.claim(0, 4).await?);
        let claimed = world.claim(0, 4).await?;
        assert_eq!(world.recv::<u8>(0, 4).await?.0, 2);
        assert_eq!(claimed.recv_into(Vec::<u8>::new()).await?.0, [1u8; 100]);
        assert_error(world.probe(0, 4).await, &["rank 0 has shut down"]);
        Ok(())
    });
}

#[test]
fn send_recv_needs_no_credit() {
    job_with(settings().budget(0), 3, async |world| {
        let (me, mine) = (world.rank(), vec![world.rank(); 200_000]);
        let (got, _): (Vec<usize>, _) = world.send_recv((me + 1) % 3, 0, &mine, Any, 0).await?;
        assert!(got == vec![(me + 2) % 3; 200_000]);
        Ok(())
    });
}

#[test]
fn a_stream_goes_on_after_a_bad_value_and_ends_with_its_senders() {
    job(3, async |world| {
        if world.rank() > 0 {
            world.send(0, 1, Serde(255u8)).await?;
            return world.outgoing(0, 1).send(Serde("good")).await;
        }
        let items: Vec<_> = world.incoming::<Serde<String>>(Any, 1).collect().await;
        assert_eq!((items.len(), items.iter().flatten().filter(|item| item.0.0 == "good").count()), (4, 2));
        Ok(())
    });
}

#[test]
fn persistent_operations_start_in_any_order_and_keep_their_buffers() {
    job(3, async |mut world| {
        let me = world.rank();
        let mut sums = world.persistent(vec![0; 50_000], |comm, data| comm.allreduce(data, Sum))?;
        let mut to_root = world.persistent(([0], [0]), |comm, data| comm.reduce(1, data, Sum))?;
        let mut ring = world.cartesian(&[3], &[true])?;
        let mut halo = ring
            .persistent((Parts::new([0; 3], [1, 2]), vec![]), |ring, data| ring.neighbor_alltoallv(data))?;
        let mut refused = world.persistent([0u8], |comm, data| comm.broadcast(9, data))?;
        let address = sums.data()?.as_ptr() as usize;
        for round in 0..20 {
            sums.data()?.fill(round + me);
            to_root.data()?.0 = [round];
            *halo.data()?.0.get_mut() = [round + me; 3];
            for which in 0..3 {
                match (which + me + round) % 3 {
                    0 => sums.start()?,
                    1 => to_root.start()?,
                    _ => halo.start()?,
                }
            }
            assert_error(sums.start(), &["still active"]);
            tokio::try_join!(halo.finish(), to_root.finish(), sums.finish())?;
            assert!(
                *sums.data()? == vec![3 * round + 3; 50_000] && sums.data()?.as_ptr() as usize == address
            );
            assert_eq!(to_root.data()?.1, [if me == 1 { 3 * round } else { 0 }]);
            assert_eq!(halo.data()?.1, [(me + 2) % 3, (me + 2) % 3, (me + 1) % 3].map(|rank| rank + round));
        }
        refused.start()?;
        assert_error(refused.finish().await, &["`root` is 9"]);
        assert_eq!(refused.into_inner()?, [0]);
        Ok(())
    });
}

/// Writes down when it sees each call.
struct Trail(&'static str, Arc<Mutex<Vec<String>>>);

impl Layer for Trail {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        self.1.lock().unwrap().push(format!("{} {} {:?}", self.0, call.operation(), call.remote_size()));
        call.proceed().await?;
        self.1.lock().unwrap().push(format!("{} done", self.0));
        Ok(())
    }
}

#[test]
fn layers_stack_on_one_communicator_intra_or_inter() {
    job(3, async |mut world| {
        let trail = Arc::new(Mutex::default());
        let (server, clients) = (world.group().include([0])?, world.group().exclude([0])?);
        world.add_layer(Trail("inner", trail.clone()));
        world.add_layer(Trail("outer", trail.clone()));
        let mut inter = world.between(&server, &clients)?.unwrap();
        inter.barrier().await?;
        inter.add_layer(Trail("inter", trail.clone()));

        assert_eq!(world.allreduce(1, Sum).start().await?, 3);
        let root = if world.rank() == 0 { Root::Local(0) } else { Root::Remote(0) };
        let got = inter.scatter(root, Parts::new(&[5, 6, 7], [2, 1])).await?;
        assert_eq!(got, [None, Some(vec![5, 6]), Some(vec![7])][world.rank()]);
        let scatter = format!("inter scatter Some({})", inter.remote_size());
        let expected = [
            "outer allreduce None",
            "inner allreduce None",
            "inner done",
            "outer done",
            &scatter,
            "inter done",
        ];
        assert_eq!(*trail.lock().unwrap(), expected);
        Ok(())
    });
}

/// Stands in for every call with a wait for rank 0, which fails instead.
struct Broken;

impl Layer for Broken {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        if call.rank() == 0 {
            call.input::<f32>().map(drop)
        } else {
            call.private()?.recv::<u8>(0, 0).await.map(drop)
        }
    }
}

#[test]
fn an_error_in_a_layer_reaches_every_rank() {
    job(3, async |mut world| {
        let mut layered = world.duplicate()?;
        layered.add_layer(Broken);
        assert_error(layered.allreduce(1u8, Sum).await, &["rank 0", "`T` is `f32`", "1 x u8"]);
        world.barrier().await
    });
}

async fn sum_around_a_ring(mut ring: Comm, value: u64) -> Result<u64> {
    let (me, ranks, mut sum, mut passing) = (ring.rank(), ring.size(), value, value);
    for _ in 1..ranks {
        sleep(Duration::from_millis(1)).await;
        passing = ring.send_recv((me + 1) % ranks, 0, passing, Any, Any).await?.0;
        sum += passing;
    }
    ring.barrier().await.map(|()| sum)
}

#[test]
fn custom_collectives_have_their_own_messages_and_run_to_their_end() {
    job(4, async |mut world| {
        world.send((world.rank() + 1) % 4, 0, 1000u64).await?;
        let requests = [1, 10, 100]
            .map(|value| world.custom("ring", move |ring| sum_around_a_ring(ring, value)).start());
        while !requests.iter().all(|request| request.test()) {
            std::thread::sleep(MOMENT);
        }
        assert_eq!(futures::future::try_join_all(requests).await?, [4, 40, 400]);
        assert_eq!(world.recv::<u64>(Any, Any).await?.0, 1000);
        // Shutdown begins while this runs.
        drop(world.custom("ring", |ring| sum_around_a_ring(ring, 0)).start());
        Ok(())
    });
}

#[test]
fn a_custom_collective_that_one_rank_drops_fails_on_all() {
    job(3, async |mut world| {
        let waiting = world.custom("stuck", |private| private.recv::<u8>(Any, 0));
        if world.rank() == 2 {
            assert!(timeout(MOMENT, waiting).await.is_err());
        } else {
            assert!(matches!(waiting.await.unwrap_err().cause(), Cause::Cancelled { rank: 2, .. }));
        }
        Ok(())
    });
}

#[test]
fn a_forced_algorithm_is_used_and_must_be_the_same_everywhere() {
    assert_error(settings().force(Kind::Scan, "ring"), &["\"ring\"", "direct, doubling"]);
    job_with(settings().force(Kind::Allreduce, "slices").unwrap(), 2, async |mut world| {
        let mut made = world.duplicate()?;
        if world.rank() == 1 {
            made.force(Kind::Allreduce, "doubling")?;
        }
        assert_holds(
            &made.allreduce(1, Sum).await.unwrap_err().to_string(),
            &["algorithm slices", "algorithm doubling"],
        );
        Ok(())
    });
}

#[test]
fn a_job_runs_without_any_runtime_of_the_callers() {
    let sums = rankwise_tests::limited(|| {
        rankwise::block_on(rankwise::run(3, |mut world| async move {
            std::thread::spawn(move || world.allreduce(vec![1; 100_000], Sum).start().wait()).join().unwrap()
        }))
    });
    assert!(sums.unwrap() == vec![vec![3; 100_000]; 3]);
}

#[test]
fn send_recv_with_a_bad_receive_sends_nothing() {
    job_with(settings().budget(0), 1, async |world| {
        assert_error(world.send_recv::<u8, _, _, _>(0, 0, vec![0u8; 1 << 20], 9, 0).await, &["`from` is 9"]);
        assert_eq!(world.try_probe(0, 0)?, None);
        Ok(())
    });
}

/// Has all ranks meet before each call, unless its root is out of range.
struct Meet;

impl Layer for Meet {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        if call.root() < Some(call.size()) {
            call.private()?.barrier().await?;
        }
        call.proceed().await
    }
}

#[test]
fn a_refused_call_leaves_a_layered_communicator_usable() {
    job(4, async |mut world| {
        world.add_layer(Meet);
        for _ in 0..100 {
            assert_error(world.broadcast(if world.rank() == 0 { 9 } else { 0 }, 0u8).await, &["`root` is 9"]);
        }
        let trail = Arc::new(Mutex::default());
        world.add_layer(Trail("plan", trail.clone()));
        let mut plan = world.persistent([1], |comm, data| comm.allreduce(data, Sum))?;
        plan.start()?;
        plan.finish().await?;
        assert_eq!((*plan.data()?, trail.lock().unwrap().len()), ([4], 2));
        Ok(())
    });
}
