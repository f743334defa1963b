//! The figures of a trace, for each operation and call site.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    chrome::{NEXT_PROGRAM, Trace},
    timeline::{Coverage, Interval, extent, length, union},
};
use crate::table::{percent, time};

#[derive(Default)]
pub struct Row {
    operation: String,
    site: String,
    ranks: BTreeSet<u64>,
    calls: usize,
    in_flight: f64,
    exposed: f64,
    /// For each rank: from the first rank's start to its own, in the calls in which it was the last.
    lateness: BTreeMap<u64, Vec<Interval>>,
}

pub struct Summary {
    pub headline: String,
    /// The most exposed comes first.
    pub rows: Vec<Row>,
    pub remarks: Vec<String>,
}

/// The first and the last rank to start each collective, with their times.
type Arrivals = HashMap<(u64, u64), [(f64, u64); 2]>;

impl Summary {
    pub fn of(trace: &Trace) -> Self {
        let operations = || {
            trace.processes.iter().flat_map(|(&pid, process)| {
                process.operations.iter().map(move |operation| (pid % NEXT_PROGRAM, operation))
            })
        };
        let (mut rows, mut arrivals) =
            (Vec::from_iter(trace.sites.iter().map(|_| Row::default())), Arrivals::new());
        trace.sites.iter().for_each(|(names, &site)| (rows[site].operation, rows[site].site) = names.clone());
        for (rank, operation) in operations() {
            let row = &mut rows[operation.site];
            row.ranks.insert(rank);
            row.calls += 1;
            if let Some(collective) = operation.collective {
                let arrival = (operation.start, rank);
                let [first, last] = arrivals.entry(collective).or_insert([arrival; 2]);
                (*first, *last) = (
                    if arrival < *first { arrival } else { *first },
                    if arrival > *last { arrival } else { *last },
                );
            }
        }
        let mut totals = (0.0, 0.0);
        for process in trace.processes.values() {
            let (coverage, mut by_site) = (Coverage::of(process), BTreeMap::<_, Vec<_>>::new());
            totals = (totals.0 + length(&coverage.in_flight), totals.1 + length(&coverage.exposed));
            process.operations.iter().for_each(|operation| {
                by_site.entry(operation.site).or_default().push((operation.start, operation.end))
            });
            for (site, in_flight) in by_site.into_iter().map(|(site, all)| (site, union(all.into_iter()))) {
                rows[site].in_flight += length(&in_flight);
                rows[site].exposed += coverage.exposed_within(&in_flight);
            }
        }
        // Ranks may make one collective from different sites, and each of those counts it once.
        let mut places: Vec<_> =
            operations().filter_map(|(_, operation)| Some((operation.site, operation.collective?))).collect();
        places.sort_unstable();
        places.dedup();
        for (site, collective) in places {
            let [(first, _), (last, rank)] = arrivals[&collective];
            if last > first {
                rows[site].lateness.entry(rank).or_default().push((first, last));
            }
        }
        let failure = |(&site, (count, first)): (&usize, &(usize, String))| {
            format!(
                "{count} of {} calls of {} at {} did not succeed; the first: {first}",
                rows[site].calls, rows[site].operation, rows[site].site
            )
        };
        let mut remarks =
            Vec::from_iter(trace.remarks.iter().cloned().chain(trace.failures.iter().map(failure)));
        // Where a trace has gaps, a rank may have come unseen.
        if trace.remarks.is_empty() {
            remarks.extend(absences(trace).into_iter().map(|(site, rank)| {
                format!("rank {rank} never came to the {} at {}", rows[site].operation, rows[site].site)
            }));
        }
        rows.sort_by(|one, other| {
            other
                .each(other.exposed)
                .total_cmp(&one.each(one.exposed))
                .then_with(|| one.site.cmp(&other.site))
        });
        Self { headline: headline(trace, totals), rows, remarks }
    }

    /// A head, and then the rows.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let head =
            ["operation", "call site", "ranks", "calls", "in flight", "exposed", "hidden", "came last"];
        [head.map(String::from).into()].into_iter().chain(self.rows.iter().map(Row::cells)).collect()
    }
}

pub fn is_number(column: usize) -> bool {
    (2..7).contains(&column)
}

/// Each site of a failed collective, with the ranks whose last call on its communicator was the one before.
fn absences(trace: &Trace) -> BTreeSet<(usize, u64)> {
    let (mut latest, mut failed) = (BTreeMap::new(), HashMap::new());
    for (pid, process) in &trace.processes {
        for operation in &process.operations {
            let Some((key, number)) = operation.collective else { continue };
            let last = latest.entry((key, pid % NEXT_PROGRAM)).or_insert(number);
            *last = number.max(*last);
            if trace.failures.contains_key(&operation.site) {
                failed.insert((key, number), operation.site);
            }
        }
    }
    let absent = |((key, rank), last): (_, u64)| Some((*failed.get(&(key, last.checked_add(1)?))?, rank));
    latest.into_iter().filter_map(absent).collect()
}

fn headline(trace: &Trace, (in_flight, exposed): (f64, f64)) -> String {
    let ranks = BTreeSet::from_iter(trace.processes.keys().map(|pid| pid % NEXT_PROGRAM)).len();
    let (from, to) = extent(trace);
    let [length, in_flight_each, exposed_each] =
        [to - from, in_flight / ranks as f64, exposed / ranks as f64].map(time);
    let who = if ranks == 1 { "1 rank".into() } else { format!("{ranks} ranks") };
    if trace.sites.is_empty() {
        return format!("{who}, and no operation");
    }
    format!(
        "{who} over {length}. A rank had something in flight for {in_flight_each} and waited for {exposed_each}: {} hidden",
        percent(hidden(in_flight, exposed))
    )
}

fn hidden(in_flight: f64, exposed: f64) -> f64 {
    if in_flight > 0.0 { (1.0 - exposed / in_flight).max(0.0) } else { 0.0 }
}

impl Row {
    fn each(&self, total: f64) -> f64 {
        total / self.ranks.len() as f64
    }

    pub fn hidden(&self) -> f64 {
        hidden(self.in_flight, self.exposed)
    }

    fn cells(&self) -> Vec<String> {
        let last = self.lateness.iter().map(|(rank, late)| (rank, length(&union(late.iter().copied()))));
        let last = last.max_by(|one, other| one.1.total_cmp(&other.1));
        vec![
            self.operation.clone(),
            self.site.clone(),
            self.ranks.len().to_string(),
            self.calls.div_ceil(self.ranks.len()).to_string(),
            time(self.each(self.in_flight)),
            time(self.each(self.exposed)),
            percent(self.hidden()),
            last.map_or("-".into(), |(rank, late)| format!("rank {rank}, by {}", time(late))),
        ]
    }
}
