//! The network, as far as the choice of an algorithm depends on it.

/// A rank whose link has less than this share of the usual bandwidth is spared all work that it can be.
const SLOW: f64 = 0.6;

/// One rank holds a star's messages to or from all others, so it serves none that are longer.
const LONGEST_IN_STAR: f64 = (1 << 20) as f64;

/// The bytes that a message adds to its data on the wire.
pub(crate) const HEADERS: f64 = 100.0;

/// What a kind of link costs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cost {
    /// Seconds from sending a byte to its arrival.
    pub latency: f64,
    /// Bytes per second that one end can send, and at the same time receive.
    pub bandwidth: f64,
    /// Seconds that a rank spends on each message, whatever its length.
    pub overhead: f64,
}

impl Cost {
    /// Between hosts on one switch. Processors, not wires, set these, so they are not measured.
    pub const LOCAL: Self = Self { latency: 10e-6, bandwidth: 1.5e9, overhead: 5e-6 };
    /// Between ranks on one host.
    pub const SHARED: Self = Self { latency: 0.8e-6, bandwidth: 10e9, overhead: 0.3e-6 };
}

/// Where a rank is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Location {
    /// Equal for ranks on one host.
    pub host: usize,
    /// Equal for ranks that share one link to all others.
    pub site: usize,
    /// Bytes per second on that link, in its slower direction.
    pub bandwidth: f64,
    /// Seconds from there to the farthest other site.
    pub latency: f64,
    /// How many more ranks than cores its machine has, for each core.
    pub crowding: f64,
    /// How many of its paths led through a relay at the start. The link's figures include them.
    pub relayed: usize,
}

/// The network between some ranks. All of them hold the same map.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Map {
    /// How often the job's map had changed before this one.
    pub version: u32,
    locations: Vec<Location>,
    /// The longest links among the ranks, with their usual bandwidth.
    link: Cost,
    least_bandwidth: f64,
    is_wide: bool,
    /// On one host, the ranks that take turns on each core.
    turns: f64,
    /// The links within a cluster.
    inner: Cost,
    /// The ranks that share each of those links, in order.
    clusters: Vec<Vec<usize>>,
    cluster_of: Vec<usize>,
    /// The most ranks on one link.
    crowd: usize,
    /// The most subtrees that one cluster's ranks fall into, and how often the next rank is in another.
    most_blocks: usize,
    crossings: usize,
    spared: usize,
}

impl Map {
    /// The map of ranks at these locations.
    pub fn new(locations: Vec<Location>) -> Self {
        let is_wide = locations.iter().any(|location| location.site != locations[0].site);
        let is_one_host = locations.iter().all(|location| location.host == locations[0].host);
        let (mut clusters, mut numbers) = (Vec::<Vec<usize>>::new(), rustc_hash::FxHashMap::default());
        let mut cluster_of = Vec::with_capacity(locations.len());
        for (rank, location) in locations.iter().enumerate() {
            let key = if is_wide {
                location.site
            } else if is_one_host {
                rank
            } else {
                location.host
            };
            cluster_of
                .push(*numbers.entry(key).or_insert_with(|| (clusters.len(), clusters.push(Vec::new())).0));
            clusters[cluster_of[rank]].push(rank);
        }
        let mut link = if is_one_host && !is_wide { Cost::SHARED } else { Cost::LOCAL };
        let mut least_bandwidth = link.bandwidth;
        let is_host = |cluster: &Vec<usize>| {
            cluster.iter().all(|&rank| locations[rank].host == locations[cluster[0]].host)
        };
        let inner = if clusters.iter().all(is_host) { Cost::SHARED } else { Cost::LOCAL };
        if is_wide {
            let mut rates: Vec<_> = clusters.iter().map(|cluster| locations[cluster[0]].bandwidth).collect();
            rates.sort_by(f64::total_cmp);
            link.latency = locations.iter().map(|location| location.latency).fold(0.0, f64::max);
            link.bandwidth = rates[rates.len() / 2];
            // Smaller differences are as likely to be errors of measurement.
            least_bandwidth = if rates[0] < SLOW * link.bandwidth { rates[0] } else { link.bandwidth };
        }
        let crowd = clusters.iter().map(Vec::len).max().unwrap_or(1);
        let crossings = cluster_of.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let turns =
            1.0 + locations.first().filter(|_| link == Cost::SHARED).map_or(0.0, |first| first.crowding);
        let mut map = Self {
            version: 0,
            locations,
            link,
            least_bandwidth,
            is_wide,
            turns,
            inner,
            clusters,
            cluster_of,
            crowd,
            most_blocks: 0,
            crossings,
            spared: 0,
        };
        map.most_blocks = (0..map.clusters.len()).map(|cluster| map.blocks(cluster).len()).max().unwrap_or(0);
        map.spared = (0..map.locations.len()).filter(|&rank| map.is_slow(rank)).count();
        map
    }

    /// `ranks` hosts on one switch.
    pub fn local(ranks: usize) -> Self {
        Self::new((0..ranks).map(|host| Location { host, ..Location::default() }).collect())
    }

    /// A host for each entry of `sites`, at the site that it names. All sites have the same link.
    pub fn wide(sites: impl IntoIterator<Item = usize>, latency: f64, bandwidth: f64) -> Self {
        Self::new(
            sites
                .into_iter()
                .enumerate()
                .map(|(host, site)| Location { host, site, bandwidth, latency, ..Location::default() })
                .collect(),
        )
    }

    /// The map of these ranks alone, in this order.
    pub fn subset(&self, ranks: impl IntoIterator<Item = usize>) -> Self {
        Self {
            version: self.version,
            ..Self::new(ranks.into_iter().map(|rank| self.locations[rank]).collect())
        }
    }

    /// The next map, in which the link of this rank's site is as given.
    pub fn changed(&self, rank: usize, bandwidth: f64, latency: f64) -> Self {
        let site = self.locations[rank].site;
        let update =
            |&at: &Location| if at.site == site { Location { bandwidth, latency, ..at } } else { at };
        Self { version: self.version + 1, ..Self::new(self.locations.iter().map(update).collect()) }
    }

    /// Whether the ranks are at more than one site.
    pub fn is_wide(&self) -> bool {
        self.is_wide
    }

    /// The number of sites.
    pub fn sites(&self) -> usize {
        if self.is_wide() { self.clusters.len() } else { 1 }
    }

    /// Where each rank is.
    pub fn locations(&self) -> &[Location] {
        &self.locations
    }

    /// The time of a schedule that takes no notice of clusters, whose longest chain has `hops`
    /// messages, and whose busiest rank moves `messages` messages with `bytes` bytes in one direction.
    pub(crate) fn time(&self, hops: f64, messages: f64, bytes: f64) -> f64 {
        let others = (self.crowd - 1) as f64;
        self.time_on_link(hops, messages, bytes + others * (bytes + messages * HEADERS))
    }

    /// The same, given the `bytes` on the busiest link.
    pub(crate) fn time_on_link(&self, hops: f64, messages: f64, bytes: f64) -> f64 {
        hops * self.link.latency
            + self.turns
                * (messages * self.link.overhead + (bytes + messages * HEADERS) / self.least_bandwidth)
    }

    /// The `time` of a tree or a chain with `hops` hops, in which all ranks but one get `bytes` once.
    /// Where ranks take turns on the cores, that average counts more than the busiest.
    pub(crate) fn time_of_tree(&self, time: f64, hops: f64, bytes: f64) -> f64 {
        let bytes = bytes - bytes / self.locations.len() as f64;
        let waiting = hops * self.link.latency;
        if self.turns > 1.0 {
            (waiting + (time - waiting) / self.turns).max(self.time(hops, 1.0, bytes))
        } else {
            time
        }
    }

    /// The time for one rank to take `inward` bytes from each other, and then send each `outward`.
    pub(crate) fn time_of_star(&self, ranks: f64, inward: f64, outward: f64) -> f64 {
        let others = ranks - 1.0;
        if inward.max(outward) > LONGEST_IN_STAR {
            return f64::INFINITY;
        }
        self.time_of_tree(self.time(2.0, 2.0 * others, others * inward.max(outward)), 2.0, inward + outward)
    }

    /// [`time`](Self::time), where a slow rank moves only `spared` bytes.
    pub(crate) fn time_sparing(&self, hops: f64, messages: f64, bytes: f64, spared: f64) -> f64 {
        self.time(hops, messages, self.sparing(bytes, spared))
    }

    /// What keeps the slowest link busy as long as `bytes` on the usual one, or `spared` on itself.
    pub(crate) fn sparing(&self, bytes: f64, spared: f64) -> f64 {
        spared.max(bytes * self.least_bandwidth / self.link.bandwidth)
    }

    /// The time for ranks in one cluster to pass `bytes` to its leader and back, as the rest goes on.
    pub(crate) fn time_within(&self, bytes: f64) -> f64 {
        let Cost { latency, bandwidth, overhead } = self.inner;
        2.0 * (self.crowd as f64).log2() * (latency + overhead) + bytes / bandwidth
    }

    /// Whether `bytes` from every rank of this one's site would keep its link busy for a round trip.
    pub(crate) fn fills_link(&self, rank: usize, bytes: usize) -> bool {
        self.is_wide()
            && (bytes * self.clusters[self.cluster_of[rank]].len()) as f64
                > 2.0 * self.link.latency * self.link.bandwidth
    }

    pub(crate) fn is_slow(&self, rank: usize) -> bool {
        self.least_bandwidth < self.link.bandwidth
            && self.locations[rank].bandwidth < SLOW * self.link.bandwidth
    }

    /// The number of ranks that are not slow.
    pub(crate) fn workers(&self) -> f64 {
        (self.locations.len() - self.spared) as f64
    }

    /// The number of clusters, if some ranks share their link and so have something to gain.
    pub(crate) fn shared_links(&self) -> Option<f64> {
        (self.crowd > 1).then_some(self.clusters.len() as f64)
    }

    pub(crate) fn crowd(&self) -> f64 {
        self.crowd as f64
    }

    pub(crate) fn clusters(&self) -> &[Vec<usize>] {
        &self.clusters
    }

    pub(crate) fn cluster_of(&self, rank: usize) -> usize {
        self.cluster_of[rank]
    }

    /// The most partial results that one cluster has to send.
    pub(crate) fn most_partials(&self, reorder: bool) -> f64 {
        if reorder { 1.0 } else { self.most_blocks as f64 }
    }

    /// The long hops on the way through all ranks in order, and how often that uses the busiest link.
    pub(crate) fn chain(&self) -> (f64, f64) {
        (self.crossings as f64, self.crossings.div_ceil(self.clusters.len().max(1)).max(1) as f64)
    }

    /// The largest subtrees of the pairwise tree that lie within a cluster.
    pub(crate) fn blocks(&self, cluster: usize) -> Vec<std::ops::Range<usize>> {
        let (ranks, mut blocks) = (self.locations.len(), Vec::<std::ops::Range<usize>>::new());
        for &rank in &self.clusters[cluster] {
            let mut right = rank..rank + 1;
            while let Some(left) = blocks
                .pop_if(|left| left.end == right.start && crate::schedule::are_siblings(left, &right, ranks))
            {
                right.start = left.start;
            }
            blocks.push(right);
        }
        blocks
    }
}
