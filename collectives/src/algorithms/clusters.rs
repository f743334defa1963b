//! What the site-aware algorithms are made of.
//!
//! Each cluster of ranks behind one link has a leader, which alone uses that link. Within a cluster
//! and among the leaders, ordinary algorithms run, chosen by their cost there.

use std::{ops::Range, sync::Arc};

use super::{Load, Task, of};
use crate::{
    Forced, Kind,
    schedule::{Operand, Place, Plan},
    select::select,
};

/// Runs a broadcast or a reduction among `team`, if this rank is in it.
pub(super) fn nested(
    plan: &mut Plan,
    task: &Task,
    kind: Kind,
    team: &[usize],
    root: usize,
    [input, output]: [Place; 2],
) {
    let Some(root) = team.iter().position(|&rank| rank == root) else { unreachable!("a team has its root") };
    plan.within(team, |plan| {
        let map = Arc::new(task.map.subset(team.iter().copied()));
        let task = Task { root, input, output, map, ..task.clone() };
        let load = Load::new(kind, team.len(), Some((input.len, 0)), &task);
        (select(kind, of(kind), &load, &task.map, &Forced::default()).plan)(plan, &task);
    });
}

/// Each cluster's leader: `root` in its own, and elsewhere the first rank.
pub(super) fn leaders(task: &Task, root: usize) -> Vec<usize> {
    let leader = |cluster: &Vec<usize>| if cluster.contains(&root) { root } else { cluster[0] };
    task.map.clusters().iter().map(leader).collect()
}

/// Gives every rank of this rank's cluster what its leader has in `data`.
pub(super) fn spread(plan: &mut Plan, task: &Task, leaders: &[usize], data: [Place; 2]) {
    let cluster = task.map.cluster_of(plan.rank());
    nested(plan, task, Kind::Broadcast, &task.map.clusters()[cluster], leaders[cluster], data);
}

/// The sums that each cluster can form by itself: one if the order is free, and otherwise one for
/// each subtree of the fixed bracketing that lies within it.
pub(super) struct Partials {
    /// The ranks that each covers, its leader, and on that leader its place.
    sums: Vec<(Range<usize>, usize, Place)>,
}

impl Partials {
    /// Brings each cluster's sums to its leader.
    pub fn collect(plan: &mut Plan, task: &Task, leaders: &[usize]) -> Self {
        let (me, mut sums) = (plan.rank(), Vec::new());
        for (cluster, (members, &leader)) in task.map.clusters().iter().zip(leaders).enumerate() {
            let blocks = if task.reorder {
                Vec::from_iter(members.first().map(|&first| first..first + 1))
            } else {
                task.map.blocks(cluster)
            };
            for block in blocks {
                let team = if task.reorder { members.clone() } else { block.clone().collect() };
                let first = if team.contains(&leader) { leader } else { team[0] };
                let sum = plan.scratch(if me == first || me == leader { task.input.len } else { 0 });
                nested(plan, task, Kind::Reduce, &team, first, [task.input, sum]);
                if first != leader && me == first {
                    plan.send(leader, sum);
                } else if first != leader && me == leader {
                    plan.receive(first, sum);
                }
                sums.push((block, leader, sum));
            }
        }
        sums.sort_by_key(|(block, ..)| block.start);
        Self { sums }
    }

    /// Sends the bytes `range` of this rank's sums to another leader.
    pub fn send(&self, plan: &mut Plan, to: usize, range: Range<usize>) {
        let me = plan.rank();
        self.sums.iter().filter(|sum| sum.1 == me).for_each(|sum| plan.send(to, sum.2.slice(range.clone())));
    }

    /// Combines the bytes `range` of all sums, which the other leaders send.
    pub fn fold(&self, plan: &mut Plan, task: &Task, range: Range<usize>, into: Place) {
        let me = plan.rank();
        let operand = |&(_, leader, sum): &(_, usize, Place)| {
            if leader == me { Operand::Local(sum.slice(range.clone())) } else { Operand::Peer(leader) }
        };
        if task.reorder {
            plan.fold_left(self.sums.iter().map(operand), into);
        } else {
            plan.fold_tree(self.sums.iter().map(|sum| (sum.0.clone(), operand(sum))), into);
        }
    }
}
