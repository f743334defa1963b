//! Layouts, element types and serde values, over real QUIC.

use std::{collections::BTreeMap, mem::offset_of};

use half::{bf16, f16};
use ndarray::{Array2, s};
use num_complex::Complex;
use rankwise::{
    Element, Laid, Layout, Mixed, Parts, Serde,
    op::{Max, Prod, Sum},
};
use rankwise_tests::{assert_error, job, job_with, link};

#[test]
fn t3_columns_scatter_and_gather_through_a_resized_layout() {
    job(4, async |mut world| {
        let (me, matrix) = (world.rank() as i32, Vec::from_iter(0..16));
        let columns = Layout::of::<i32>().strided(4, 1, 4)?.resized(0, 4)?.repeat(4)?;
        let mine = world.scatter(0, (me == 0).then(|| Laid::new(&matrix, &columns))).await?;
        assert_eq!(mine, [me, me + 4, me + 8, me + 12]);
        let gathered = world.gather(0, (mine, Laid::new([0; 16], &columns))).await?;
        assert_eq!(gathered.map(|(_, all)| all.into_inner().to_vec()), (me == 0).then_some(matrix));
        Ok(())
    });
}

#[test]
fn t4_strides_and_displacements_may_be_negative() {
    job(3, async |mut world| {
        let (me, integer) = (world.rank(), Layout::of::<i32>());
        let backwards = integer.strided(64, 1, -1)?.at(63 * 4)?;
        world.send((me + 1) % 3, 0, Laid::new(Vec::from_iter(0..64), &backwards)).await?;
        assert!(world.recv::<Vec<i32>>((me + 2) % 3, 0).await?.0.into_iter().eq((0..64).rev()));

        let (mut array, base) = ([0; 10], 5 * 4);
        let blocks = [-2, 3, -5].map(|displacement| (base, integer.indexed([(displacement, 2)]).unwrap()));
        world.gatherv(1, ([me as i32 + 1; 2], Parts::typed(&mut array, blocks))).await?;
        assert_eq!(array, if me == 1 { [3, 3, 0, 1, 1, 0, 0, 0, 2, 2] } else { [0; 10] });
        Ok(())
    });
}

#[test]
fn each_rank_may_lay_out_the_same_elements_its_own_way_in_every_collective() {
    const LEN: usize = 3 * 20_001;
    job_with(link("2ms,1%"), 3, async |mut world| {
        let (me, stride) = (world.rank(), [1, -2, 3][world.rank()]);
        let place = |index: usize| if stride < 0 { 2 * (LEN - 1 - index) } else { stride as usize * index };
        let layout =
            |len| Layout::of::<u64>().strided(len, 1, stride).unwrap().at(8 * place(0) as isize).unwrap();
        let laid = |values: &[u64]| {
            let mut memory = vec![7; 3 * LEN];
            values.iter().enumerate().for_each(|(index, &value)| memory[place(index)] = value);
            Laid::new(memory, &layout(values.len()))
        };
        let (plain, blank): (Vec<_>, _) =
            ((0..LEN as u64).map(|index| index * 3 + me as u64).collect(), |len| laid(&vec![0; len]));
        let same = |got: Laid<Vec<u64>, u64>, expected: Vec<u64>| {
            assert!(got.into_inner() == laid(&expected).into_inner())
        };
        let part = &plain[..LEN / 3];

        same(world.broadcast(1, laid(&plain)).await?, world.broadcast(1, &plain).await?);
        same(world.allreduce(laid(&plain), Sum).await?, world.allreduce(&plain, Sum).await?);
        same(world.scan(laid(&plain), Sum).await?, world.scan(&plain, Sum).await?);
        same(world.alltoall(laid(&plain)).await?, world.alltoall(&plain).await?);
        same(world.allgather((laid(part), blank(LEN))).await?.1, world.allgather(part).await?);
        same(world.scatter(2, (laid(&plain), blank(LEN / 3))).await?.1, world.scatter(2, &plain).await?);
        same(
            world.reduce_scatter((laid(&plain), blank(LEN / 3)), Max).await?.1,
            world.reduce_scatter(&plain, Max).await?,
        );
        let reduced = world.reduce(1, laid(&plain), Sum).await?.zip(world.reduce(1, &plain, Sum).await?);
        reduced.into_iter().for_each(|(got, expected)| same(got, expected));
        Ok(())
    });
}

#[test]
fn a_bad_layout_is_refused_before_anything_is_sent() {
    job(1, async |world| {
        let (number, mut four) = (Layout::of::<u32>(), [0u32; 4]);
        assert_error(
            world.send(0, 0, Laid::new(four, &number.repeat(5)?)).await,
            &["bytes 0..20", "has 16 bytes"],
        );
        assert_error(world.send(0, 0, Laid::new(four, &number.at(-4)?)).await, &["bytes -4..0"]);
        assert_error(world.send(0, 0, Laid::new(four, &number).of::<f32>()).await, &["1 x u32", "`f32`"]);
        let twice = number.indexed([(0, 2), (1, 2)])?;
        assert_error(world.recv_into(0, 0, Laid::new(&mut four, &twice)).await, &["overlap at element 1"]);
        assert_eq!(world.try_probe(0, 0)?, None);
        Ok(())
    });
}

#[derive(Debug, Clone, Copy, PartialEq, Element)]
struct Sample<T, const N: usize = 2>
where
    T: PartialEq,
{
    valid: bool,
    values: [T; N],
    place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Element)]
struct Place(u8, u32);

#[test]
fn derived_structs_travel_without_their_padding() {
    job(2, async |mut world| {
        let sample = |index: u32| Sample {
            valid: index.is_multiple_of(3),
            values: [f64::from(index); 2],
            place: Place(9, index),
        };
        let (peer, samples) = (1 - world.rank(), Vec::from_iter((0..50_000).map(sample)));
        world.send(peer, 0, &samples).await?;
        assert_eq!(world.probe(peer, 0).await?.count, 50_000 * (1 + 16 + 5));
        assert_error(world.recv::<Vec<Sample<i64>>>(peer, 0).await, &["elements of type struct"]);
        assert!(world.recv::<Vec<Sample<f64>>>(peer, 0).await?.0 == samples);

        let mut farthest = Place(world.rank() as u8, 5);
        world.allreduce_with(&mut farthest, |a, b| Place(a.0.max(b.0), a.1 + b.1)).await?;
        assert_eq!(farthest, Place(1, 10));
        let places = Layout::field::<Sample<f64>, Place>(offset_of!(Sample<f64>, place))?.repeat(2)?;
        let got = world.allgather(Laid::new(&samples, &places).of::<Place>()).await?;
        assert_eq!(got, [Place(9, 0), Place(9, 1)].repeat(2));
        Ok(())
    });
}

#[test]
fn half_floats_and_complex_numbers_reduce() {
    job(3, async |mut world| {
        assert_eq!(world.allreduce(f16::from_f32(1.5), Sum).await?, f16::from_f32(4.5));
        assert_eq!(world.allreduce(bf16::from_f32(world.rank() as f32), Max).await?, bf16::from_f32(2.0));
        assert_eq!(world.allreduce(Complex::new(0.0, 2.0f64), Prod).await?, Complex::new(0.0, -8.0));
        world.send(world.rank(), 0, f16::ONE).await?;
        assert_error(world.recv::<bf16>(world.rank(), 0).await, &["type f16", "holds bf16"]);
        Ok(())
    });
}

#[test]
fn ndarray_views_are_buffers_in_their_logical_order() {
    job(2, async |mut world| {
        let mut array = Array2::from_shape_fn((40, 30), |(row, column)| 100 * row + column);
        let original = array.clone();
        let turned = world.broadcast(0, original.t()).await?;
        assert!(turned.iter().eq(original.t()));
        world.allreduce(array.slice_mut(s![..;-3, 5..7]), Sum).await?;
        let factor = |(row, column)| if row % 3 == 0 && (5..7).contains(&column) { 2 } else { 1 };
        assert!(array.indexed_iter().all(|(at, &value)| value == factor(at) * original[at]));
        assert_eq!(world.allreduce(original.clone(), Sum).start().await?, &original * 2);
        Ok(())
    });
}

#[test]
fn alltoallw_takes_a_type_for_each_peer() {
    job(3, async |mut world| {
        let me = world.rank();
        let sent = Mixed::default().with(vec![0.5f64; me])?.with(Place(me as u8, 1))?.with(b"abc")?;
        let got = world.alltoallw(&sent).await?;
        match me {
            0 => assert_eq!(got.typed::<f64>(2)?, [0.5; 2]),
            1 => assert_eq!(got.typed::<Place>(2)?, [Place(2, 1)]),
            _ => assert!(got.typed::<i8>(0).unwrap_err().to_string().contains("3 x u8")),
        }
        assert_eq!(*world.alltoallw(got).await?, *sent);
        Ok(())
    });
}

#[test]
fn serde_values_of_any_size_go_through_every_collective() {
    for ranks in [1, 2, 5] {
        job_with(link("1ms,1%"), ranks, async move |mut world| {
            let (me, root) = (world.rank(), ranks / 2);
            let word =
                |from: usize, to: usize| format!("{from}>{to}{}", ".".repeat(30_000 * (from * to % 3)));
            let (row, column) = (
                |from| (0..ranks).map(|to| word(from, to)).collect::<Vec<_>>(),
                |to| (0..ranks).map(|from| word(from, to)).collect::<Vec<_>>(),
            );
            let (join, mine) = (|left: String, right: String| left + &right, || Serde(word(me, 1)));
            assert!(world.broadcast(root, (me == root).then(|| Serde(row(me)))).await? == row(root));
            assert!(world.scatter(root, (me == root).then(|| Serde(row(me)))).await? == word(root, me));
            assert!(world.gather(root, mine()).await? == (me == root).then(|| column(1)));
            assert!(world.allgather(mine()).start().await? == column(1));
            assert!(world.alltoall(Serde(row(me))).await? == column(me));
            assert!(world.reduce_with(root, mine(), join).await? == (me == root).then(|| column(1).concat()));
            assert!(world.allreduce_with(mine(), join).await? == column(1).concat());
            assert!(world.reduce_scatter_with(Serde(row(me)), join).await? == column(me).concat());
            assert!(world.scan_with(mine(), join).await? == column(1)[..=me].concat());
            assert!(world.exscan_with(mine(), join).await? == (me > 0).then(|| column(1)[..me].concat()));
            let rounds = [1e16, 1.0, -1e16, 1.0, 3.0][me];
            assert_eq!(world.allreduce(Serde(rounds), Sum).await?, world.allreduce(rounds, Sum).await?);
            Ok(())
        });
    }
}

#[test]
fn a_value_that_does_not_decode_or_encode_leaves_the_communicator_usable() {
    job(2, async |mut world| {
        let peer = 1 - world.rank();
        world.send(peer, 0, Serde(vec![200u8; 3])).await?;
        world.send(peer, 0, Serde("fine")).await?;
        assert_error(world.recv::<Serde<String>>(peer, 0).await, &[&format!("from rank {peer}"), "String"]);
        assert_eq!(world.recv::<Serde<String>>(peer, 0).await?.0.0, "fine");
        if world.rank() == 0 {
            world.broadcast(0, Serde(5u8)).await?;
        } else {
            assert_error(
                world.broadcast(0, None::<Serde<BTreeMap<u8, u8>>>).await,
                &["from rank 0", "BTreeMap"],
            );
        }
        #[cfg(unix)]
        {
            let path: std::ffi::OsString =
                std::os::unix::ffi::OsStringExt::from_vec(vec![b'a' + 150 * peer as u8]);
            assert_error(
                world.allgather(Serde(std::path::PathBuf::from(path))).await,
                &["rank 0", "PathBuf", "cannot be encoded"],
            );
        }
        world.barrier().await
    });
}

#[test]
fn parts_of_another_type_are_refused_where_the_senders_give_the_counts() {
    job(2, async |mut world| {
        let outcome = match world.rank() {
            0 => world.alltoallw(Parts::new(&[0u8; 6], [3, 3])).await.map(drop),
            _ => world.alltoallw(Parts::new(&[0u32; 2], [1, 1])).await.map(drop),
        };
        assert_error(outcome, &["u8", "u32"]);
        Ok(())
    });
}

#[test]
fn serde_values_come_only_from_the_neighbours_that_exist() {
    job(3, async |mut world| {
        let mut line = world.cartesian(&[3], &[false])?;
        assert_eq!(
            line.neighbor_allgather(Serde(world.rank())).await?,
            [&[1][..], &[0, 2], &[1]][world.rank()]
        );
        match world.rank() {
            0 => _ = line.neighbor_allgather(Serde(false)).await?,
            1 => assert_error(line.neighbor_allgather(Serde(true)).await, &["from rank 2", "`bool`"]),
            _ => _ = line.neighbor_allgather(Serde(7u8)).await?,
        }
        Ok(())
    });
}
