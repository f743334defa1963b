//! Random nested layouts against a model that lists every byte.

use fastrand::Rng;
use rankwise_collectives::{
    layout::{Layout, View, ViewMut},
    op::Located,
};

/// The offsets that a layout selects, in order, and its bounds.
#[derive(Clone, Default)]
struct Model {
    bytes: Vec<isize>,
    bounds: Option<(isize, isize)>,
}

impl Model {
    fn extent(&self) -> isize {
        self.bounds.map_or(0, |(start, end)| end - start)
    }

    fn joined<'a>(fields: impl IntoIterator<Item = (isize, &'a Self)>) -> Self {
        fields.into_iter().fold(Self::default(), |mut all, (offset, field)| {
            all.bytes.extend(field.bytes.iter().map(|byte| byte + offset));
            let bounds = field.bounds.map(|(start, end)| (start + offset, end + offset));
            all.bounds = all.bounds.into_iter().chain(bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            all
        })
    }

    /// Copies that start these many extents from the origin.
    fn copies(&self, starts: impl IntoIterator<Item = isize>) -> Self {
        Self::joined(starts.into_iter().map(|start| (start * self.extent(), self)))
    }
}

fn random(rng: &mut Rng, depth: u32) -> (Layout, Model) {
    if depth == 0 {
        let layout = rng.choice([Layout::of::<u8>(), Layout::of::<f64>(), Layout::of::<[u16; 3]>()]).unwrap();
        return (
            layout.clone(),
            Model { bytes: (0..layout.extent()).collect(), bounds: Some((0, layout.extent())) },
        );
    }
    let (inner, model) = random(rng, depth - 1);
    let (count, block, stride) = (rng.isize(1..20 / depth as isize), rng.isize(1..4), rng.isize(-5..6));
    let (layout, model) = match rng.u8(..7) {
        0 => (inner.repeat(count as usize), model.copies(0..count)),
        1 => (
            inner.strided(count as usize, block as usize, stride),
            model.copies((0..count).flat_map(|at| at * stride..at * stride + block)),
        ),
        2 => (
            inner.repeat_every(count as usize, 7 * stride),
            Model::joined((0..count).map(|at| (7 * stride * at, &model))),
        ),
        3 => {
            let blocks: Vec<_> =
                (0..count).map(|at| (rng.isize(-20..20), rng.usize(usize::from(at == 0)..3))).collect();
            let starts = blocks.iter().flat_map(|&(start, len)| start..start + len as isize);
            (inner.indexed(blocks.clone()), model.copies(starts))
        }
        4 => {
            let ((other, other_model), [a, b]) =
                (random(rng, depth - 1), [(); 2].map(|()| rng.isize(-99..99)));
            (Layout::fields([(a, inner), (b, other)]), Model::joined([(a, &model), (b, &other_model)]))
        }
        5 => {
            (inner.resized(stride, 4 * block), Model { bounds: Some((stride, stride + 4 * block)), ..model })
        }
        _ => {
            let (rows, columns, by_columns) = (1..1 + block, count % 3..5, rng.bool());
            let mut cells: Vec<_> =
                rows.clone().flat_map(|row| columns.clone().map(move |column| (row, column))).collect();
            cells.sort_by_key(|&(_, column)| by_columns.then_some(column));
            let part = [rows, columns].map(|range| range.start as usize..range.end as usize);
            let selected = model.copies(cells.iter().map(|(row, column)| 6 * row + column));
            let layout = inner.subarray_by(&[4, 6], &part, if by_columns { &[1, 0] } else { &[0, 1] });
            (layout, Model { bounds: Some((0, 24 * model.extent())), ..selected })
        }
    };
    (layout.unwrap(), model)
}

/// Cuts `0..len` into pieces that begin and end anywhere.
fn pieces(rng: &mut Rng, len: usize) -> Vec<std::ops::Range<usize>> {
    let mut cuts: Vec<_> = (0..rng.usize(..6)).map(|_| rng.usize(..=len)).chain([0, len]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

#[test]
#[ntest::timeout(60_000)]
fn nested_layouts_pack_unpack_and_overlap_as_the_model_does() {
    let (mut rng, mut disjoint) = (Rng::with_seed(1), 0);
    for case in 0..3000 {
        let (layout, model) = random(&mut rng, 1 + case % 3);
        assert_eq!(
            (layout.extent(), layout.packed_len()),
            (model.extent(), model.bytes.len()),
            "case {case}"
        );
        let low = *model.bytes.iter().min().unwrap();
        let (placed, bytes) =
            (layout.at(-low).unwrap(), model.bytes.iter().map(|byte| (byte - low) as usize));
        let memory: Vec<u8> = (0..=bytes.clone().max().unwrap()).map(|_| rng.u8(1..)).collect();
        assert!(placed.pack(&memory[1..]).is_err() && placed.at(-1).unwrap().pack(&memory).is_err());

        let (view, mut packed) = (View::new(&memory).through(&placed).unwrap(), vec![0; model.bytes.len()]);
        pieces(&mut rng, packed.len())
            .into_iter()
            .for_each(|piece| view.read(piece.start, &mut packed[piece]));
        assert!(packed.iter().copied().eq(bytes.clone().map(|byte| memory[byte])), "case {case}");

        let (mut expected, mut unpacked) = (vec![0; memory.len()], vec![0u8; memory.len()]);
        let overlaps =
            bytes.filter(|&byte| std::mem::replace(&mut expected[byte], memory[byte]) != 0).count() > 0;
        let view = ViewMut::new(&mut unpacked).through(&placed);
        assert_eq!(view.is_err(), overlaps, "case {case}");
        if let Ok(mut view) = view {
            pieces(&mut rng, packed.len())
                .into_iter()
                .for_each(|piece| view.write(piece.start, &packed[piece]));
            assert!(unpacked == expected, "case {case}");
            disjoint += 1;
        }
    }
    assert!((500..2500).contains(&disjoint), "{disjoint} cases were disjoint");
}

#[test]
#[ntest::timeout(60_000)]
fn a_layout_that_overflows_is_refused() {
    let number = Layout::of::<u64>();
    let huge = number.repeat(1 << 59).unwrap();
    let attempts = [
        number.repeat(usize::MAX),
        number.strided(2, 1, isize::MAX),
        number.repeat_every(usize::MAX, 0),
        number.indexed([(isize::MIN, 1)]),
        number.subarray(&[1 << 40, 1 << 40], &[0..1, 0..1]),
        number.resized(isize::MAX, 1),
        number.at(isize::MAX),
        Layout::fields([(0, huge.clone()), (0, huge)]),
    ];
    assert!(attempts.into_iter().all(|attempt| attempt.unwrap_err().to_string().contains("overflows")));
    let endless = number.repeat_every(1 << 59, 0).unwrap();
    assert!(ViewMut::new(&mut [0u64]).through(&endless).is_err(), "and it is found out quickly");
}

#[test]
#[ntest::timeout(60_000)]
fn no_layout_reaches_padding_or_writes_any_byte_to_a_bool() {
    type Padded = Located<u8>;
    let values = [Padded { value: 1, index: 2 }; 3];
    assert_eq!(Layout::of::<Padded>().strided(2, 1, 2).unwrap().pack(&values).unwrap().len(), 18);
    assert!(Layout::of::<u64>().pack(&values).is_err());
    assert!(Layout::of::<Padded>().repeat_every(2, 8).unwrap().pack(&values).is_err());
    assert!(Layout::field::<Padded, u16>(0).is_err() && Layout::field::<Padded, u64>(9).is_err());
    assert!(
        Layout::field::<[bool; 2], u8>(1).is_err() && Layout::of::<u8>().unpack(&[2], &mut [true]).is_err()
    );
}

#[test]
#[ntest::timeout(60_000)]
fn nesting_has_a_limit() {
    let byte = Layout::of::<u8>();
    let nested =
        (1..50_000).try_fold(byte.clone(), |inner, at| Layout::fields([(0, inner), (2 * at, byte.clone())]));
    assert!(nested.unwrap_err().to_string().contains("256 deep"));
}
