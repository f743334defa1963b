//! Every algorithm against a sequential model, on the simulator.

use fastrand::Rng;
use rankwise_collectives::{
    Forced, Kind, Location, Map, Split,
    algorithms::{self, Load},
    model::{ByteBuffers, Experiment, Outcome},
    op::{AnyOrder, Closure, Elementwise, Operator, Sum},
};

fn wan(sites: impl IntoIterator<Item = usize>) -> Map {
    Map::wide(sites, 0.02, 24e6)
}

/// Ranks at random sites and hosts, of which some are slow.
fn random_map(ranks: usize, rng: &mut Rng) -> Map {
    let (sites, in_order) = (rng.usize(1..=ranks), rng.bool());
    let rates: Vec<_> = (0..sites).map(|_| rng.choice([24e6, 24e6, 1e6]).unwrap()).collect();
    let location = |rank: usize| {
        let site = if in_order { rank * sites / ranks } else { rng.usize(..sites) };
        Location {
            host: 3 * site + rng.usize(..3),
            site,
            bandwidth: rates[site],
            latency: 0.02,
            crowding: 3.0,
            relayed: 0,
        }
    };
    Map::new((0..ranks).map(location).collect())
}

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
            map: &random_map(self.ranks, rng),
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

fn simulate(kind: Kind, bytes: usize, map: &Map, forced: Forced) -> Outcome {
    let ranks = map.locations().len();
    let input = |rank| match kind {
        Kind::Barrier => 0,
        Kind::Broadcast | Kind::Scatter if rank > 0 => 0,
        Kind::Gather | Kind::Allgather | Kind::Allgatherv => bytes / ranks,
        _ => bytes,
    };
    let buffers =
        |rank| ByteBuffers { input: Some(vec![0; input(rank)]), growable: true, ..ByteBuffers::default() };
    let first = Elementwise::new(Closure(|left: u8, _| left));
    let experiment = Experiment { kind, root: Some(0), operator: Some(&first), map, forced };
    experiment.run(&mut (0..ranks).map(buffers).collect::<Vec<_>>()).unwrap()
}

fn seconds(kind: Kind, bytes: usize, map: &Map) -> f64 {
    simulate(kind, bytes, map, Forced::default()).seconds
}

fn with_equal_counts() -> impl Iterator<Item = Kind> {
    within_one_group().filter(|kind| !kind.name().ends_with(['v', 'w']))
}

#[test]
#[ntest::timeout(120_000)]
fn the_chosen_algorithm_is_close_to_the_fastest() {
    let cases = [
        (wan(0..4), 4),
        (wan(0..7), 100_000),
        (Map::local(64), 1),
        (Map::local(5), 200_000),
        (wan([0, 0, 1, 1]), 200_000),
        (wan([0, 0, 1, 1, 2, 2, 3, 3]), 200_000),
    ];
    for (kind, (map, part)) in with_equal_counts().flat_map(|kind| cases.iter().map(move |case| (kind, case)))
    {
        let bytes = map.locations().len() * part;
        let chosen = seconds(kind, bytes, map);
        for algorithm in algorithms::of(kind) {
            let mut forced = Forced::default();
            forced.set(kind, algorithm.name).unwrap();
            let other = simulate(kind, bytes, map, forced).seconds;
            assert!(
                chosen <= 1.3 * other,
                "{kind} of {bytes} bytes: {chosen} s, but {} takes {other} s",
                algorithm.name
            );
        }
    }
}

#[test]
#[ntest::timeout(60_000)]
fn small_collectives_take_one_hop_on_long_links() {
    for (kind, map) in
        with_equal_counts().flat_map(|kind| [(kind, wan(0..8)), (kind, wan([0, 1, 0, 2, 2, 0, 1, 0]))])
    {
        let seconds = seconds(kind, 16, &map);
        assert!((0.020..0.021).contains(&seconds), "{kind} takes {seconds} s");
    }
}

#[test]
#[ntest::timeout(60_000)]
fn large_data_crosses_between_two_sites_once() {
    const BYTES: usize = 4_800_000;
    let (even, scattered) = (wan([0, 0, 1, 1]), wan([0, 1, 1, 0, 1, 1]));
    let cases = [Kind::Broadcast, Kind::Reduce, Kind::Allreduce, Kind::Scan].map(|kind| (kind, &even, 1.0));
    let halves = [Kind::Allgather, Kind::ReduceScatter].map(|kind| (kind, &even, 0.5));
    let gathers = [Kind::Allgather, Kind::Allgatherv].map(|kind| (kind, &scattered, 4.0 / 6.0));
    let uneven = gathers.into_iter().chain([(Kind::Broadcast, &scattered, 1.0)]);
    for (kind, map, share) in cases.into_iter().chain(halves).chain(uneven) {
        let (seconds, limit) = (seconds(kind, BYTES, map), 0.02 + share * BYTES as f64 / 24e6);
        assert!(seconds < 1.03 * limit, "{kind} takes {seconds} s, against {limit} s");
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_slow_host_or_site_moves_the_data_only_once_each_way() {
    for per_site in [1, 2] {
        let mut locations = wan((0..5 * per_site).map(|rank| rank / per_site)).locations().to_vec();
        locations.iter_mut().filter(|at| at.site == 2).for_each(|at| at.bandwidth = 4e6);
        for kind in [Kind::Broadcast, Kind::Reduce, Kind::Allreduce] {
            let seconds = seconds(kind, 4_000_000, &Map::new(locations.clone()));
            assert!(seconds < 1.07, "{kind} with {per_site} to a site takes {seconds} s");
        }
    }
}

#[test]
#[ntest::timeout(300_000)]
fn time_and_messages_grow_no_faster_than_the_cost_up_to_4096_ranks() {
    // Across sites some operations send p * p messages, which is too many to simulate for 4096 ranks.
    let sites = |ranks| wan((0..ranks).map(|rank| 8 * rank / ranks));
    let maps = [[64, 4096].map(Map::local), [64, 512].map(sites)];
    for (kind, maps) in with_equal_counts().flat_map(|kind| maps.iter().map(move |maps| (kind, maps))) {
        let has_parts = !matches!(
            kind,
            Kind::Barrier | Kind::Broadcast | Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan
        );
        let [small, large] = maps.each_ref().map(|map| {
            let ranks = map.locations().len();
            let (p, bytes) = (ranks as f64, if has_parts { ranks } else { 1 });
            let load =
                Load { p, n: bytes as f64, part: bytes as f64 / p, sized: true, equal: true, reorder: false };
            let cost =
                algorithms::of(kind).iter().map(|known| (known.cost)(&load, map)).fold(f64::MAX, f64::min);
            let Outcome { seconds, messages, .. } = simulate(kind, bytes, map, Forced::default());
            assert!(
                map.is_wide() || messages <= 2 * ranks.ilog2() as usize,
                "{kind}: {messages} messages on one of {ranks} ranks"
            );
            seconds / cost
        });
        assert!(large <= 1.25 * small.max(1.0), "{kind}: time over cost goes from {small} to {large}");
    }
}
