//! The results of collectives, over real QUIC.

use fastrand::Rng;
use futures::future::try_join_all;
use rankwise::{
    Comm, Layout, Parts, Result, Settings,
    op::{Located, Max, Min, MinLoc, Sum},
};
use rankwise_tests::{job, job_with, link, settings};

/// Every rank's input, which every rank can work out. The sums of these floats round.
fn inputs(random: &mut Rng, lens: impl IntoIterator<Item = usize>) -> Vec<Vec<f32>> {
    let mut value = || (random.f32() - 0.5) * 10f32.powi(random.i32(-3..4));
    lens.into_iter().map(|len| (0..len).map(|_| value()).collect()).collect()
}

fn add(left: Vec<f32>, right: &[f32]) -> Vec<f32> {
    left.iter().zip(right).map(|(a, b)| a + b).collect()
}

fn pairwise(operands: &[Vec<f32>]) -> Vec<f32> {
    match operands.split_at(operands.len().next_power_of_two() / 2) {
        ([], only) => only[0].clone(),
        (left, right) => add(pairwise(left), &pairwise(right)),
    }
}

fn part<'a>(all: &'a [f32], counts: &[usize], rank: usize) -> &'a [f32] {
    &all[counts[..rank].iter().sum()..][..counts[rank]]
}

async fn equal_counts(world: &mut Comm, random: &mut Rng, block: usize) -> Result<()> {
    let (me, ranks) = (world.rank(), world.size());
    let (all, root, counts) =
        (inputs(random, vec![block * ranks; ranks]), random.usize(..ranks), vec![block; ranks]);
    let (mine, sum, at_root) = (&all[me], pairwise(&all), me == root);
    let prefix = |count: usize| all[..count].iter().cloned().reduce(|sum, next| add(sum, &next));
    let firsts: Vec<_> = all.iter().flat_map(|input| &input[..block]).copied().collect();
    let swapped: Vec<_> = all.iter().flat_map(|input| part(input, &counts, me)).copied().collect();
    world.barrier().await?;
    assert!(world.broadcast(root, at_root.then_some(mine)).await? == all[root]);
    assert!(world.scatter(root, at_root.then_some(mine)).await? == part(&all[root], &counts, me));
    assert!(world.gather(root, &mine[..block]).await? == at_root.then(|| firsts.clone()));
    assert!(world.allgather(&mine[..block]).await? == firsts);
    assert!(world.alltoall(mine).await? == swapped && world.alltoall(mine.clone()).await? == swapped);
    assert!(world.reduce(root, mine, Sum).await? == at_root.then(|| sum.clone()));
    assert!(
        world.allreduce(mine, Sum).await? == sum && world.allreduce(mine.clone(), Sum).start().await? == sum
    );
    assert!(world.reduce_scatter(mine, Sum).await? == part(&sum, &counts, me));
    assert!(Some(world.scan(mine.clone(), Sum).await?) == prefix(me + 1));
    assert!(world.exscan(mine, Sum).await? == prefix(me));
    Ok(())
}

async fn uneven_counts(world: &mut Comm, random: &mut Rng, most: usize) -> Result<()> {
    let (me, ranks) = (world.rank(), world.size());
    let mut row = || (0..ranks).map(|_| random.usize(..=most) * random.usize(..2)).collect::<Vec<_>>();
    let counts: Vec<_> = (0..ranks).map(|_| row()).collect();
    let (all, root) = (inputs(random, counts.iter().map(|row| row.iter().sum())), random.usize(..ranks));
    let (mine, at_root) = (Parts::new(&all[me], &counts[me]), me == root);
    assert!(world.scatter(root, at_root.then_some(&mine)).await? == part(&all[root], &counts[root], me));
    assert!(world.gatherv(root, &all[me]).await?.map(|got| got.into_vec()) == at_root.then(|| all.concat()));
    assert!(world.allgatherv(&all[me]).await?.parts().eq(all.iter().map(|input| &input[..])));
    let room = Parts::new(vec![0.0; all.concat().len()], all.iter().map(Vec::len));
    assert!(world.allgatherv((&all[me], room)).await?.1.into_inner() == all.concat());
    assert!(world.alltoallv(&mine).await?.parts().eq((0..ranks).map(|from| part(
        &all[from],
        &counts[from],
        me
    ))));
    let layout = |count| Layout::of::<f32>().repeat(count).unwrap();
    let typed = (0..ranks).map(|to| (4 * counts[me][..to].iter().sum::<usize>(), layout(counts[me][to])));
    assert!(world.alltoallw(Parts::typed(&all[me], typed)).await? == world.alltoallv(&mine).await?);
    let operands = inputs(random, vec![all[0].len(); ranks]);
    let piece = world.reduce_scatter(Parts::new(&operands[me], &counts[0]), Sum).await?;
    assert!(piece == part(&pairwise(&operands), &counts[0], me));
    Ok(())
}

fn check_against_the_model(settings: &Settings, ranks: usize, blocks: &'static [usize]) {
    job_with(settings.clone(), ranks, async move |mut world| {
        let mut random = Rng::with_seed(ranks as u64);
        for &block in blocks {
            equal_counts(&mut world, &mut random, block).await?;
            uneven_counts(&mut world, &mut random, block).await?;
        }
        Ok(())
    });
}

#[test]
fn every_collective_matches_the_model_on_a_near_link_with_loss() {
    (1..=17).for_each(|ranks| check_against_the_model(&link("3%,seed=1"), ranks, &[0, 1, 2001]));
}

#[test]
fn every_collective_matches_the_model_on_a_long_link_with_loss() {
    for ranks in [2, 3, 5] {
        check_against_the_model(&link("10ms,200mbit,2%,seed=2"), ranks, &[0, 3, 30_011]);
    }
}

#[test]
fn every_collective_matches_the_model_without_credit() {
    for ranks in [2, 4, 7] {
        check_against_the_model(&settings().budget(0), ranks, &[1, 100_003]);
    }
}

#[test]
fn every_collective_matches_the_model_in_a_job_that_connects_on_first_use() {
    check_against_the_model(&settings(), 37, &[1]);
}

#[test]
fn collectives_take_their_order_from_the_call_and_end_in_any() {
    job(3, async |mut world| {
        let mut calls: Vec<_> =
            (0..300usize).map(|index| world.allreduce(vec![index; index * 40], Sum)).collect();
        if world.rank() == 1 {
            calls.reverse();
        }
        assert!(
            try_join_all(calls).await?.iter().all(|sums| sums.iter().all(|&sum| sum * 40 == 3 * sums.len()))
        );
        Ok(())
    });
}

#[test]
fn r2_zero_counts_and_empty_types_complete() {
    job(4, async |mut world| {
        let me = world.rank();
        for counts in [[0, 2, 0, 1], [0; 4]] {
            let data = vec![me as i32 + 1; counts.iter().sum()];
            let from_each: Vec<_> = (1..=4).flat_map(|value| vec![value; counts[me]]).collect();
            assert_eq!(*world.alltoallv(Parts::new(&data, counts)).await?, from_each);
            assert_eq!(world.scatter(2, Parts::new(&data, counts)).await?, vec![3; counts[me]]);
            assert_eq!(world.reduce_scatter(Parts::new(&data, counts), Sum).await?, vec![10; counts[me]]);

            let integers = |count| Layout::of::<i32>().repeat(count).unwrap();
            let mut sent = counts.map(|count| (0, integers(count)));
            if me == 1 {
                sent[0].1 = Layout::of::<f64>().repeat(0)?.repeat(3)?;
            }
            let mut got = vec![0; 4 * counts[me]];
            let room =
                Parts::typed(&mut got, (0..4).map(|from| (4 * from * counts[me], integers(counts[me]))));
            world.alltoallw((Parts::typed(&data, sent), room)).await?;
            assert_eq!(got, from_each);
            assert_eq!(world.allreduce(me, Sum).await?, 6);
        }
        Ok(())
    });
}

#[test]
fn r3_in_place_equals_separate_buffers() {
    for ranks in [1, 3] {
        job(ranks, async move |mut world| {
            let me = world.rank();
            let counts: Vec<_> = (0..ranks).map(|peer| me + peer + 1).collect();
            let data: Vec<_> = (0..10 * ranks as i32).map(|index| 100 * me as i32 + index).collect();
            let typed =
                || (0..ranks).map(|peer| (40 * peer, Layout::of::<i32>().repeat(counts[peer]).unwrap()));
            let ranges = || (0..ranks).map(|peer| 10 * peer..10 * peer + counts[peer]);
            let own = || (0..ranks).map(|peer| 10 * peer..11 * peer + 1);
            let (mut separate, mut in_place) =
                ([(); 4].map(|()| data.clone()), [(); 4].map(|()| data.clone()));

            let [w, v, gathered, sums] = &mut separate;
            world.alltoallw((Parts::typed(&data, typed()), Parts::typed(w, typed()))).await?;
            world.alltoallv((Parts::at(&data, ranges()), Parts::at(v, ranges()))).await?;
            world.allgatherv((&data[10 * me..=11 * me], Parts::at(gathered, own()))).await?;
            world.allreduce((&data, sums), Sum).await?;

            let [w, v, gathered, sums] = &mut in_place;
            rankwise::scope(|scope| {
                scope.start(world.alltoallw(Parts::typed(w, typed())));
                scope.start(world.alltoallv(Parts::at(v, ranges())));
                scope.start(world.allgatherv(Parts::at(gathered, own())));
                scope.start(world.allreduce(sums, Sum));
            })?;
            assert_eq!(in_place, separate);
            assert_eq!(in_place[0][10 * (ranks - 1)], (100 * (ranks - 1) + 10 * me) as i32);
            Ok(())
        });
    }
}

#[test]
fn in_place_a_rank_works_on_its_own_part_of_the_whole() {
    job(3, async |mut world| {
        let me = world.rank();
        let mut all = [0; 3];
        all[me] = me + 1;
        assert_eq!(world.gather(1, &mut all).await?.copied(), (me == 1).then_some([1, 2, 3]));
        let mut from_root = if me == 1 { [4, 5, 6] } else { [0; 3] };
        assert_eq!(world.scatter(1, &mut from_root).await?, me..me + 1);
        assert_eq!(from_root[me], 4 + me);
        assert_eq!(*world.allgather(&mut from_root).await?, [4, 5, 6]);
        assert_eq!(world.reduce_scatter(&mut from_root, Sum).await?, me..me + 1);
        assert_eq!(from_root[me], 3 * (4 + me));
        Ok(())
    });
}

type Matrix = [[u64; 2]; 2];

fn product(a: Matrix, b: Matrix) -> Matrix {
    a.map(|row| {
        [0, 1].map(|column| row[0].wrapping_mul(b[0][column]).wrapping_add(row[1].wrapping_mul(b[1][column])))
    })
}

#[test]
fn r4_matrix_products_are_taken_in_rank_order() {
    job(5, async |mut world| {
        let me = world.rank();
        for count in [1, 100_000] {
            let of = |rank: usize, index: usize| [[rank as u64 + 1, index as u64], [1, rank as u64]];
            let up_to = |ranks: usize| -> Vec<_> {
                (0..count)
                    .map(|index| (0..ranks).map(|rank| of(rank, index)).reduce(product).unwrap())
                    .collect()
            };
            let (mine, all): (Vec<_>, _) = ((0..count).map(|index| of(me, index)).collect(), up_to(5));
            assert!(world.reduce_with(3, &mine, product).await? == (me == 3).then(|| all.clone()));
            assert!(world.allreduce_with(&mine, product).await? == all);
            assert!(world.scan_with(&mine, product).await? == up_to(me + 1));
            let piece = world.reduce_scatter_with(&mine, product).await?;
            assert!(piece == all.chunks(count.div_ceil(5)).nth(me).unwrap_or_default());
        }
        Ok(())
    });
}

#[test]
fn r5_nan_wins_min_and_max_whichever_rank_holds_it() {
    job(4, async |mut world| {
        for holder in 0..4 {
            let mut values = [world.rank() as f64; 37];
            values[20] = if world.rank() == holder { f64::NAN } else { values[20] };
            for (result, rest) in
                [(world.allreduce(values, Min).await?, 0.0), (world.allreduce(values, Max).await?, 3.0)]
            {
                assert!(result.iter().enumerate().all(|(at, &value)| if at == 20 {
                    value.is_nan()
                } else {
                    value == rest
                }));
            }
        }
        Ok(())
    });
}

#[test]
fn r6_exscan_gives_rank_0_no_value() {
    let scans = async |mut world: Comm| {
        let mine = [7, 5, 9, 3][world.rank()];
        Ok((world.exscan(mine, Min).await?, world.exscan(mine, Sum).await?))
    };
    assert_eq!(job(4, scans), [(None, None), (Some(7), Some(7)), (Some(5), Some(12)), (Some(5), Some(21))]);
    assert_eq!(job(1, scans), [(None, None)]);
}

#[test]
fn elements_with_padding_reduce_field_by_field() {
    job(3, async |mut world| {
        let (me, at) = (world.rank(), |value: usize, index| Located { value: value as u8, index });
        let mine: Vec<_> = (0..30_000).map(|place| at((place + me) % 3, me)).collect();
        let least = world.allreduce(mine, MinLoc).await?;
        assert!(least.iter().enumerate().all(|(place, &found)| found == at(0, (3 - place % 3) % 3)));
        Ok(())
    });
}

#[test]
fn u6_channels_opened_in_any_order_keep_their_data_apart() {
    job(4, async |world| {
        let mut names: Vec<u64> = (0..8).collect();
        Rng::with_seed(world.rank() as u64).shuffle(&mut names);
        let tasks = names.into_iter().map(|name| {
            let mut channel = world.channel(&format!("task {name}")).unwrap();
            tokio::spawn(async move {
                for _ in 0..20 {
                    assert_eq!(
                        channel.allreduce([1u64 << (8 * name); 4], Sum).await.unwrap(),
                        [4 << (8 * name); 4]
                    );
                }
            })
        });
        try_join_all(tasks).await.unwrap();
        Ok(())
    });
}

#[test]
fn floats_whose_sums_round_give_the_same_bits_from_every_algorithm_on_every_network() {
    use rankwise_collectives::{Kind, algorithms};
    let hosts = |text: &str| text.parse().unwrap();
    let (pairs, sites) = (settings().transport(hosts("hosts:2")), link("6ms").transport(hosts("hosts:3")));
    for settings in [settings(), pairs, sites, link("6ms,500mbit"), link("10ms,100mbit,1%")] {
        job_with(settings, 6, async |mut world| {
            let (me, all) = (world.rank(), inputs(&mut Rng::with_seed(9), [6000; 6]));
            let (sum, prefix) =
                (pairwise(&all), all[..=me].iter().cloned().reduce(|sum, next| add(sum, &next)));
            assert!(me < 5 || Some(&sum) != prefix.as_ref(), "the bracketing matters");
            for kind in [Kind::Allreduce, Kind::Reduce, Kind::ReduceScatter, Kind::Scan] {
                for algorithm in algorithms::of(kind) {
                    world.force(kind, algorithm.name)?;
                    let is_right = match kind {
                        Kind::Allreduce => world.allreduce(&all[me], Sum).await? == sum,
                        Kind::Reduce => world.reduce(4, &all[me], Sum).await?.is_none_or(|got| got == sum),
                        Kind::Scan => Some(world.scan(&all[me], Sum).await?) == prefix,
                        _ => world.reduce_scatter(&all[me], Sum).await? == sum[1000 * me..][..1000],
                    };
                    assert!(is_right, "{kind} {}", algorithm.name);
                }
            }
            Ok(())
        });
    }
}
