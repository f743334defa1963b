//! Every algorithm against a sequential model, on the simulator.

use fastrand::Rng;
use rankwise_collectives::{
    Forced, Kind, Map, Split, algorithms,
    model::{ByteBuffers, Experiment},
    op::{AnyOrder, Closure, Elementwise, Operator, Sum},
};

const WAN: Map = Map { latency: 0.02, bandwidth: 24e6, overhead: 5e-6 };

/// Composes maps `x -> a * x + b`, which is associative and not commutative.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn within_one_group() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().take_while(|&kind| kind != Kind::NeighborAllgather)
}

struct Case<'a> {
    kind: Kind,
    ranks: usize,
    root: usize,
    in_place: bool,
    growable: bool,
    operator: &'a dyn Operator,
    /// `lens[from][to]` bytes, of which most operations use only a row or a column.
    lens: Vec<Vec<usize>>,
}

impl<'a> Case<'a> {
    fn random(kind: Kind, ranks: usize, operator: &'a dyn Operator, rng: &mut Rng) -> Self {
        let most = rng.choice([0, 1, 3, 40, 6000 / ranks]).unwrap();
        let may_vary = matches!(kind, Kind::Scatter | Kind::ReduceScatter) && rng.bool();
        let varies = may_vary || kind.name().ends_with(['v', 'w']);
        let in_place = rng.bool();
        let mut lens = vec![vec![8 * most; ranks]; ranks];
        for (from, to) in (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))).filter(|_| varies)
        {
            lens[from][to] = if in_place && to < from { lens[to][from] } else { 8 * rng.usize(..=most) };
        }
        Self {
            kind,
            ranks,
            root: rng.usize(..ranks),
            in_place,
            growable: !in_place && rng.bool(),
            operator,
            lens,
        }
    }

    fn is_reduction(&self) -> bool {
        matches!(self.kind, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Scan | Kind::Exscan)
    }

    fn sent(&self, rank: usize) -> Option<Split> {
        match self.kind {
            Kind::Scatter | Kind::ReduceScatter => Some(Split::listed(self.lens[0].clone())),
            Kind::Alltoall | Kind::Alltoallv | Kind::Alltoallw => {
                Some(Split::listed(self.lens[rank].clone()))
            }
            _ => None,
        }
    }

    fn received(&self, rank: usize) -> Option<Split> {
        let column = |to: usize| Some(Split::listed(self.lens.iter().map(|row| row[to])));
        match self.kind {
            Kind::Gather | Kind::Gatherv | Kind::Allgather | Kind::Allgatherv => column(0),
            Kind::Alltoall | Kind::Alltoallv | Kind::Alltoallw => column(rank),
            _ => None,
        }
    }

    /// Floats of very different sizes, so that every bracketing of their sum rounds differently.
    fn input(&self, rank: usize, rng: &mut Rng) -> Vec<u8> {
        let len = match (self.sent(rank), self.received(rank)) {
            _ if self.kind == Kind::Barrier => 0,
            (Some(sent), _) => sent.total(),
            (None, Some(received)) => received.part(rank).len(),
            (None, None) => self.lens[0][0] * (1 + self.ranks / 2),
        };
        (0..len / 4).flat_map(|_| ((rng.f32() - 0.5) * 10f32.powi(rng.i32(-3..4))).to_ne_bytes()).collect()
    }

    fn combine(&self, mut left: Vec<u8>, right: &[u8]) -> Vec<u8> {
        self.operator.apply(&mut left, right);
        left
    }

    fn pairwise(&self, operands: &[Vec<u8>]) -> Vec<u8> {
        if let [only] = operands {
            return only.clone();
        }
        let (left, right) = operands.split_at(operands.len().next_power_of_two() / 2);
        self.combine(self.pairwise(left), &self.pairwise(right))
    }

    fn expected(&self, rank: usize, inputs: &[Vec<u8>]) -> Option<Vec<u8>> {
        let part = |from: usize, data: &[u8]| data[self.sent(from).unwrap().part(rank)].to_vec();
        let fold =
            |count: usize| inputs[..count].iter().cloned().reduce(|sum, next| self.combine(sum, &next));
        let at_root = rank == self.root;
        match self.kind {
            Kind::Barrier => None,
            Kind::Broadcast => Some(inputs[self.root].clone()),
            Kind::Scatter => Some(part(self.root, &inputs[self.root])),
            Kind::Gather | Kind::Gatherv => at_root.then(|| inputs.concat()),
            Kind::Allgather | Kind::Allgatherv => Some(inputs.concat()),
            Kind::Reduce => at_root.then(|| self.pairwise(inputs)),
            Kind::Allreduce => Some(self.pairwise(inputs)),
            Kind::ReduceScatter => Some(part(0, &self.pairwise(inputs))),
            Kind::Scan => fold(rank + 1),
            Kind::Exscan => fold(rank),
            _ => Some((0..self.ranks).flat_map(|from| part(from, &inputs[from])).collect()),
        }
    }

    fn buffers(&self, rank: usize, input: &[u8], result_len: usize) -> ByteBuffers {
        let (sent, received) = (self.sent(rank), self.received(rank));
        if !self.in_place {
            let (output, received) =
                if self.growable { (vec![], None) } else { (vec![0xee; result_len], received) };
            return ByteBuffers {
                input: Some(input.to_vec()),
                output,
                sent,
                received,
                growable: self.growable,
            };
        }
        let mut output = input.to_vec();
        if let (None, Some(received)) = (&sent, &received) {
            output = vec![0xee; received.total()];
            output[received.part(rank)].copy_from_slice(input);
        }
        ByteBuffers { output, received: received.or(sent), ..ByteBuffers::default() }
    }

    fn check(&self, algorithm: &str, rng: &mut Rng) {
        let inputs: Vec<_> = (0..self.ranks).map(|rank| self.input(rank, rng)).collect();
        let expected: Vec<_> = (0..self.ranks).map(|rank| self.expected(rank, &inputs)).collect();
        let len = |rank: usize| expected[rank].as_ref().map_or(0, Vec::len);
        let mut buffers: Vec<_> =
            (0..self.ranks).map(|rank| self.buffers(rank, &inputs[rank], len(rank))).collect();
        let before = buffers.clone();
        let mut forced = Forced::default();
        forced.set(self.kind, algorithm).unwrap();
        let rooted = [Kind::Broadcast, Kind::Scatter, Kind::Gather, Kind::Gatherv, Kind::Reduce];
        let experiment = Experiment {
            kind: self.kind,
            root: rooted.contains(&self.kind).then_some(self.root),
            operator: self.is_reduction().then_some(self.operator),
            map: if rng.bool() { &WAN } else { &Map::NEAR },
            forced,
        };
        let Self { kind, ranks, root, in_place, .. } = self;
        let name = format!("{kind:?} {algorithm}, {ranks} ranks, root {root}, in place: {in_place}");
        let outcome = experiment.run(&mut buffers).unwrap_or_else(|fault| panic!("{name}: {fault}"));
        for (rank, expected) in expected.iter().enumerate() {
            let (output, result) = (&buffers[rank].output, outcome.results[rank].clone());
            match expected {
                Some(expected) => {
                    assert!(output[result] == expected[..], "{name}: wrong result on rank {rank}")
                }
                None => {
                    assert!(*output == before[rank].output, "{name}: rank {rank} has no result but wrote one")
                }
            }
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn every_algorithm_matches_the_sequential_model() {
    let operators: [&dyn Operator; 4] = [
        &Elementwise::<f32, _>::new(Sum),
        &Elementwise::<u64, _>::new(Sum),
        &Elementwise::new(Closure(compose)),
        &Elementwise::new(AnyOrder(Closure(u32::wrapping_mul))),
    ];
    let mut rng = Rng::with_seed(1);
    for kind in within_one_group() {
        for algorithm in algorithms::of(kind) {
            for ranks in 1..=17 {
                for operator in operators.iter().cycle().take(12) {
                    Case::random(kind, ranks, *operator, &mut rng).check(algorithm.name, &mut rng);
                }
            }
        }
    }
}

fn seconds(kind: Kind, ranks: usize, bytes: usize, map: &Map, forced: Forced) -> f64 {
    let input = match kind {
        Kind::Barrier => 0,
        Kind::Gather | Kind::Allgather => bytes / ranks,
        _ => bytes,
    };
    let buffers = ByteBuffers { input: Some(vec![0; input]), growable: true, ..ByteBuffers::default() };
    let sum = Elementwise::<u8, _>::new(Sum);
    let experiment = Experiment { kind, root: Some(0), operator: Some(&sum), map, forced };
    experiment.run(&mut vec![buffers; ranks]).unwrap().seconds
}

#[test]
#[ntest::timeout(60_000)]
fn the_chosen_algorithm_is_close_to_the_fastest() {
    for kind in within_one_group().filter(|kind| !kind.name().ends_with(['v', 'w'])) {
        for (map, ranks, part) in
            [(&WAN, 4, 4), (&WAN, 7, 100_000), (&Map::NEAR, 64, 1), (&Map::NEAR, 5, 200_000)]
        {
            let chosen = seconds(kind, ranks, ranks * part, map, Forced::default());
            for algorithm in algorithms::of(kind) {
                let mut forced = Forced::default();
                forced.set(kind, algorithm.name).unwrap();
                let other = seconds(kind, ranks, ranks * part, map, forced);
                assert!(
                    chosen <= 1.3 * other,
                    "{kind:?} on {ranks} ranks: {chosen} s, but {} takes {other} s",
                    algorithm.name
                );
            }
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn small_collectives_take_one_hop_on_long_links() {
    for kind in [Kind::Barrier, Kind::Broadcast, Kind::Allreduce, Kind::Scan, Kind::Alltoall] {
        let seconds = seconds(kind, 8, 16, &WAN, Forced::default());
        assert!((0.020..0.021).contains(&seconds), "{kind:?} takes {seconds} s");
    }
}
