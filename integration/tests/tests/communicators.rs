//! Making communicators, intercommunicators and topologies, and their collectives against a model.

use std::time::Duration;

use fastrand::Rng;
use rankwise::{
    Any, Comm, InterComm, Kind, Layout, Parts, Result, Root, Serde, Topology, balanced_dims, op::Sum,
};
use rankwise_tests::{assert_error, job, job_with, link, settings};

/// What one rank of the world sends another, or with `to` as 99 what it sends to all.
fn data(from: usize, to: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (from * 1_000_000 + to * 10_000 + index % 9973) as u32).collect()
}

/// A length that both ends can work out, and that is often 0.
fn uneven(from: usize, to: usize, most: usize) -> usize {
    (from * 7 + to * 3) % 4 * most / 3
}

/// Composes maps `x -> a * x + b`, which is not commutative.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn parts(each: impl Iterator<Item = Vec<u32>>) -> Parts<Vec<u32>> {
    let each: Vec<_> = each.collect();
    Parts::new(each.concat(), each.iter().map(Vec::len))
}

/// The parts in reverse order in memory, each described by its own layout.
fn typed(each: &[Vec<u32>]) -> Parts<Vec<u32>> {
    let after = |index: usize| each[index + 1..].iter().map(Vec::len).sum::<usize>();
    let layouts = (0..each.len())
        .map(|index| (4 * after(index), Layout::of::<u32>().repeat(each[index].len()).unwrap()));
    Parts::typed(each.iter().rev().flatten().copied().collect(), layouts.collect::<Vec<_>>())
}

async fn rooted_between_groups(inter: &mut InterComm, me: usize, root_peer: usize, len: usize) -> Result<()> {
    let others: Vec<_> = inter.remote_group().members().collect();
    let root = match others.iter().position(|&peer| peer == root_peer) {
        Some(rank) => Root::Remote(rank),
        None => Root::Local(inter.group().members().position(|peer| peer == root_peer).unwrap()),
    };
    let (facing, at_root) = (matches!(root, Root::Remote(_)), me == root_peer);
    let from_all = |len: &dyn Fn(usize) -> usize| {
        others.iter().flat_map(|&from| data(from, 99, len(from))).collect::<Vec<_>>()
    };
    let to_each = |len: &dyn Fn(usize) -> usize| parts(others.iter().map(|&to| data(me, to, len(to))));

    let got = inter.broadcast(root, at_root.then(|| data(me, 99, len))).await?;
    assert!(got == facing.then(|| data(root_peer, 99, len)));
    let got = inter.scatter(root, at_root.then(|| to_each(&|_| len).into_inner())).await?;
    assert!(got == facing.then(|| data(root_peer, me, len)));
    let got = inter.scatter(root, at_root.then(|| to_each(&|to| uneven(me, to, len)))).await?;
    assert!(got == facing.then(|| data(root_peer, me, uneven(root_peer, me, len))));
    assert!(inter.gather(root, data(me, 99, len)).await? == at_root.then(|| from_all(&|_| len)));
    let got = inter.gatherv(root, data(me, 99, uneven(me, 0, len))).await?;
    assert!(got.map(|got| got.into_vec()) == at_root.then(|| from_all(&|from| uneven(from, 0, len))));
    let got = inter.reduce_with(root, maps(me, len), compose).await?;
    assert!(got == at_root.then(|| composed(&others, len)));
    let got = inter.broadcast(root, at_root.then(|| Serde(me.to_string()))).await?;
    assert_eq!(got, facing.then(|| root_peer.to_string()));
    Ok(())
}

fn maps(from: usize, len: usize) -> Vec<[u32; 2]> {
    data(from, 99, len).into_iter().map(|value| [value | 1, value]).collect()
}

fn composed(ranks: &[usize], len: usize) -> Vec<[u32; 2]> {
    let fold = |sum: Vec<_>, next: Vec<_>| sum.into_iter().zip(next).map(|(a, b)| compose(a, b)).collect();
    ranks.iter().map(|&from| maps(from, len)).reduce(fold).unwrap()
}

async fn unrooted_between_groups(inter: &mut InterComm, me: usize, len: usize) -> Result<()> {
    let others: Vec<_> = inter.remote_group().members().collect();
    let each = |make: &dyn Fn(usize) -> Vec<u32>| others.iter().map(|&peer| make(peer)).collect::<Vec<_>>();
    let (out, back) =
        (each(&|to| data(me, to, uneven(me, to, len))), each(&|from| data(from, me, uneven(from, me, len))));
    inter.barrier().await?;
    // The two groups need not send equally much.
    let got = inter.allgather(data(me, 99, len + inter.size())).await?;
    assert!(got == each(&|from| data(from, 99, len + others.len())).concat());
    let got = inter.allgatherv(data(me, 99, uneven(me, 0, len))).await?;
    assert!(got.parts().eq(&each(&|from| data(from, 99, uneven(from, 0, len)))));
    assert!(
        inter.alltoall(each(&|to| data(me, to, len)).concat()).await?
            == each(&|from| data(from, me, len)).concat()
    );
    assert!(inter.alltoallv(parts(out.iter().cloned())).await?.parts().eq(&back));
    let blank = typed(&back.iter().map(|part| vec![0; part.len()]).collect::<Vec<_>>());
    assert!(inter.alltoallw((typed(&out), blank)).await?.1.into_inner() == typed(&back).into_inner());
    assert!(inter.allreduce_with(maps(me, len), compose).await? == composed(&others, len));
    let piece = inter.reduce_scatter_with(maps(me, len * others.len()), compose).await?;
    assert!(piece == composed(&others, len * inter.size())[len * inter.rank()..][..len]);
    let joined = inter.allreduce_with(Serde(vec![me]), |a, b| [a, b].concat()).await?;
    assert_eq!(
        (joined, inter.alltoall(Serde(others.clone())).await?),
        (others.clone(), vec![me; others.len()])
    );
    Ok(())
}

#[test]
fn every_intercommunicator_collective_matches_the_model() {
    for ranks in 2..=8 {
        job_with(link("1%"), ranks, async move |mut world| {
            let mut random = Rng::with_seed(ranks as u64);
            for (len, algorithm) in
                [(0, "direct"), (1, "slices"), (5, "direct"), (9001, "slices"), (9001, "direct")]
            {
                let mut order = Vec::from_iter(0..ranks);
                random.shuffle(&mut order);
                let (one, other) = order.split_at(random.usize(1..ranks));
                let [one, other] = [one, other].map(|side| world.group().include(side.to_vec()).unwrap());
                let mut inter = world.between(&one, &other)?.unwrap();
                [Kind::Broadcast, Kind::Reduce, Kind::Allreduce]
                    .iter()
                    .try_for_each(|&kind| inter.force(kind, algorithm))?;
                rooted_between_groups(&mut inter, world.rank(), random.usize(..ranks), len).await?;
                unrooted_between_groups(&mut inter, world.rank(), len).await?;
            }
            Ok(())
        });
    }
}

#[test]
fn intercommunicators_connect_carry_messages_and_merge() {
    job(5, async |mut world| {
        let side = world.rank() % 2;
        let mut half = world.split(Some(side as u64), -(world.rank() as i64)).await?.unwrap();
        let bridge = (half.rank() == 0).then_some((&*world, 3 + side, 7));
        let mut inter = half.connect(0, bridge).await?;
        assert!(inter.remote_group().members().eq([vec![3, 1], vec![4, 2, 0]][side].clone()));
        for to in 0..inter.remote_size() {
            inter.send(to, 0, inter.rank()).await?;
        }
        for _ in 0..inter.remote_size() {
            let (sender, status) = inter.recv::<usize>(Any, 0).await?;
            assert_eq!(sender, status.source);
        }
        assert_error(inter.send(3, 0, 0u8).await, &["`to` is 3"]);
        assert_error(inter.broadcast(Root::Remote(3), 0u8).await, &["`root` is 3"]);
        assert_error(inter.allgather(&mut [0u8; 6]).await, &["in place"]);
        let mut merged = inter.duplicate()?.merge(side == 0).await?;
        assert_eq!(merged.allgather(world.rank()).await?, [3, 1, 4, 2, 0]);
        assert_error(world.between(&world.group(), &half.group()), &["ranks of its own"]);
        Ok(())
    });
}

/// `out` and `back` have an entry for each edge: the peer, and a number that tells parallel edges apart.
async fn among_neighbors<S: 'static>(
    topology: &mut Topology<S>,
    out: &[Option<(usize, usize)>],
    back: &[Option<(usize, usize)>],
    len: usize,
) -> Result<()> {
    let me = topology.rank();
    let each = |edges: &[Option<(usize, usize)>],
                missing: usize,
                make: &dyn Fn(usize, usize) -> Vec<u32>|
     -> Vec<_> {
        edges.iter().map(|edge| edge.map_or(vec![0; missing], |(peer, edge)| make(peer, edge))).collect()
    };
    let got = topology.neighbor_allgather(data(me, 99, len)).await?;
    assert!(got == each(back, len, &|from, _| data(from, 99, len)).concat());
    let got = topology.neighbor_allgatherv(data(me, 99, uneven(me, 0, len))).await?;
    assert!(got.parts().eq(&each(back, 0, &|from, _| data(from, 99, uneven(from, 0, len)))));
    let sent = each(out, len, &|_, edge| data(me, edge, len)).concat();
    let expected = each(back, len, &|from, edge| data(from, edge, len)).concat();
    assert!(
        topology.neighbor_alltoall((&sent, vec![0; expected.len()].into_boxed_slice())).await?.1[..]
            == expected
    );
    assert!(topology.neighbor_alltoall(sent).start().await? == expected);
    let sent = each(out, 0, &|_, edge| data(me, edge, uneven(me, edge, len)));
    let expected = each(back, 0, &|from, edge| data(from, edge, uneven(from, edge, len)));
    assert!(topology.neighbor_alltoallv(parts(sent.iter().cloned())).await?.parts().eq(&expected));
    let blank = typed(&expected.iter().map(|part| vec![0; part.len()]).collect::<Vec<_>>());
    assert!(
        topology.neighbor_alltoallw((typed(&sent), blank)).await?.1.into_inner()
            == typed(&expected).into_inner()
    );
    Ok(())
}

#[test]
fn every_neighbour_collective_matches_the_model() {
    for ranks in [1, 2, 3, 4, 6, 8] {
        job_with(link("1%"), ranks, async move |mut world| {
            let (me, mut random) = (world.rank(), Rng::with_seed(ranks as u64));
            for len in [0, 1, 4, 7001] {
                let edges: Vec<_> = (0..random.usize(..4 * ranks))
                    .map(|_| (random.usize(..ranks), random.usize(..ranks)))
                    .collect();
                let out: Vec<_> =
                    (0..).zip(&edges).filter(|(_, e)| e.0 == me).map(|(id, e)| Some((e.1, id))).collect();
                let back: Vec<_> =
                    (0..).zip(&edges).filter(|(_, e)| e.1 == me).map(|(id, e)| Some((e.0, id))).collect();
                let [to, from] =
                    [&out, &back].map(|edges| edges.iter().flatten().map(|edge| edge.0).collect::<Vec<_>>());
                among_neighbors(&mut world.graph(&to, Some(&from)).await?, &out, &back, len).await?;

                let periodic: Vec<_> = (0..random.usize(1..4)).map(|_| random.bool()).collect();
                let mut grid = world.cartesian(&vec![0; periodic.len()], &periodic)?;
                let sides: Vec<_> =
                    (0..periodic.len()).flat_map(|axis| <[_; 2]>::from(grid.shift(axis, 1))).collect();
                let edges = |flip: usize| {
                    sides
                        .iter()
                        .enumerate()
                        .map(|(side, peer)| Some(((*peer)?, side ^ flip)))
                        .collect::<Vec<_>>()
                };
                among_neighbors(&mut grid, &edges(0), &edges(1), len).await?;
            }
            Ok(())
        });
    }
}

#[test]
fn r1_a_ring_tells_left_from_right_even_when_they_are_one_rank() {
    for ranks in 1..=3 {
        job(ranks, async move |mut world| {
            let (me, mut ring) = (world.rank(), world.cartesian(&[ranks], &[true])?);
            let expected = [10 * ((me + ranks - 1) % ranks) + 2, 10 * ((me + 1) % ranks) + 1];
            assert_eq!(ring.neighbor_alltoall([10 * me + 1, 10 * me + 2]).wait()?, expected);
            assert_eq!(ring.neighbor_alltoall([10 * me + 1, 10 * me + 2]).start().await?, expected);
            assert_eq!(ring.neighbor_alltoall(Serde(vec![10 * me + 1, 10 * me + 2])).await?, expected);
            Ok(())
        });
    }
}

#[test]
fn grids_are_balanced_and_bad_topologies_are_refused() {
    for (ranks, dims) in [
        (1, [1, 1, 1]),
        (7, [7, 1, 1]),
        (12, [3, 2, 2]),
        (360, [10, 6, 6]),
        (5040, [21, 16, 15]),
        (4096, [16; 3]),
    ] {
        assert_eq!(balanced_dims(ranks, &[0; 3]).unwrap(), dims);
    }
    job(3, async |mut world| {
        assert_error(world.cartesian(&[2, 0], &[false; 2]), &["`dims` is [2, 0]", "3 ranks"]);
        assert_error(world.cartesian(&[3], &[]), &["`periodic` has 0 entries", "1 axes"]);
        let (me, next) = (world.rank(), [(world.rank() + 1) % 3]);
        assert_error(
            world.graph(&next, (me == 1).then_some(&[2])).await,
            &["`sources` is [2]", "[0] send here"],
        );
        assert_error(world.graph(&[5 * me], None).await, &["`destinations` is", "3 ranks"]);
        world.barrier().await
    });
}

#[test]
fn communicators_of_the_same_ranks_share_no_message() {
    job(4, async |mut world| {
        let everyone = world.group();
        let mut comms: Vec<Comm> = vec![world.duplicate()?, world.duplicate()?, world.channel("a")?];
        comms.extend([world.create(&everyone)?, world.split(Some(0), 0).await?].into_iter().flatten());
        comms.extend([world.channel_among(&everyone, "a")?, world.split_by_host()?, world.split_by_site()?]);
        let nested = comms[0].duplicate()?;
        comms.extend([nested, comms[0].channel("a")?, world]);
        for (index, comm) in comms.iter().enumerate() {
            comm.send((comm.rank() + 1) % comm.size(), 0, index).await?;
        }
        for (index, comm) in comms.iter().enumerate().rev() {
            assert_eq!(comm.recv::<usize>(Any, Any).await?.0, index);
        }
        Ok(())
    });
}

#[test]
fn duplicating_sends_no_message() {
    job(2, async |mut world| {
        // Rank 1 makes its duplicates only after rank 0 has made and used all of its own.
        if world.rank() == 1 {
            world.recv::<u8>(0, 0).await?;
        }
        for index in 0..3000 {
            assert_eq!(world.duplicate()?.broadcast(0, index).await?, index);
        }
        if world.rank() == 0 {
            world.send(1, 0, 0u8).await?;
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_splits_while_the_others_reduce_is_caught() {
    job(3, async |mut world| {
        let outcome = match world.rank() {
            0 => world.split(None, 0).await.map(drop),
            _ => world.allreduce(1u8, Sum).await.map(drop),
        };
        assert_error(outcome, &["rank 0 called split", "allreduce(1 x u8, Sum)"]);
        Ok(())
    });
}

#[test]
fn u5_a_thread_that_is_held_up_delays_no_other() {
    job_with(settings(), 2, async |mut world| {
        let ended = std::sync::atomic::AtomicUsize::new(0);
        let gathers = |index: usize, mut comm: Comm| {
            // It is held up for 5 s, and then for as long as the other seven still need.
            if index == 0 && comm.rank() == 1 {
                std::thread::sleep(Duration::from_secs(5));
                while ended.load(std::sync::atomic::Ordering::Relaxed) < 7 {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            for round in 0..1000 {
                let got = comm.gather(round % 2, [index, round, comm.rank()]).wait().unwrap();
                assert_eq!(got, (comm.rank() == round % 2).then(|| vec![index, round, 0, index, round, 1]));
            }
            ended.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        };
        let comms = (0..8).map(|_| world.duplicate()).collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            comms
                .into_iter()
                .enumerate()
                .for_each(|(index, comm)| drop(scope.spawn(move || gathers(index, comm))));
        });
        Ok(())
    });
}
