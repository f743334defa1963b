//! When a rank had something in flight, and when it waited.

use super::chrome::{Process, Trace};

pub type Interval = (f64, f64);

/// Both are in order, and operations that overlap count once.
pub struct Coverage {
    pub in_flight: Vec<Interval>,
    pub exposed: Vec<Interval>,
}

impl Coverage {
    pub fn of(process: &Process) -> Self {
        let operations = || process.operations.iter();
        Self {
            in_flight: union(operations().map(|operation| (operation.start, operation.end))),
            exposed: union(operations().flat_map(|operation| operation.exposed())),
        }
    }

    /// For how long in these intervals, which are apart, the rank waited for anything.
    pub fn exposed_within(&self, intervals: &[Interval]) -> f64 {
        let within = |&(from, to): &Interval| {
            let waits = self.exposed[self.exposed.partition_point(|wait| wait.1 <= from)..].iter();
            waits.take_while(|wait| wait.0 < to).map(|wait| wait.1.min(to) - wait.0.max(from)).sum::<f64>()
        };
        intervals.iter().map(within).sum()
    }
}

pub fn length(intervals: &[Interval]) -> f64 {
    intervals.iter().map(|(from, to)| to - from).sum()
}

pub fn union(intervals: impl Iterator<Item = Interval>) -> Vec<Interval> {
    let mut all: Vec<_> = intervals.filter(|(from, to)| from < to).collect();
    all.sort_by(|one, other| one.0.total_cmp(&other.0));
    all.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
        overlaps
    });
    all
}

/// From the first operation or span to the last.
pub fn extent(trace: &Trace) -> Interval {
    let operations = trace
        .processes
        .values()
        .flat_map(|process| &process.operations)
        .map(|operation| (operation.start, operation.end));
    let spans = trace.processes.values().flat_map(|process| &process.spans).map(|&(from, to, _)| (from, to));
    operations.chain(spans).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or_default()
}

/// The share of each of `columns` equal parts of `within` that the intervals cover.
pub fn shares(intervals: &[Interval], within: Interval, columns: usize) -> Vec<f64> {
    let (mut shares, scale) = (vec![0.0; columns], columns as f64 / (within.1 - within.0));
    for (from, to) in intervals.iter().map(|(from, to)| ((from - within.0) * scale, (to - within.0) * scale))
    {
        for (column, share) in shares.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            *share += to.min(column as f64 + 1.0) - from.max(column as f64);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn overlapping_intervals_count_once_in_each_column() {
        let all = union([(5.0, 25.0), (0.0, 0.0), (10.0, 15.0), (37.5, 40.0), (20.0, 27.5)].into_iter());
        assert_eq!(all, [(5.0, 27.5), (37.5, 40.0)]);
        let coverage = Coverage { in_flight: Vec::new(), exposed: all.clone() };
        assert_eq!(coverage.exposed_within(&[(0.0, 6.0), (7.0, 8.0), (27.0, 38.0)]), 3.0);
        assert_eq!(shares(&all, (0.0, 40.0), 4), [0.5, 1.0, 0.75, 0.25]);
    }
}
