//! Every way in which ranks can disagree on every collective.

use std::time::Duration;

use futures::future::join_all;
use rankwise::{
    Cause, Comm, Element, Kind, Parts, Result, Root,
    op::{Max, Reduce, Sum},
};
use rankwise_tests::{assert_error, assert_holds, job, settings, try_job};

const RANKS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Difference {
    None,
    Operation,
    /// The odd rank takes itself for the root.
    TwoRoots,
    /// The root takes another for it.
    NoRoot,
    Operator,
    Type,
    Count,
    ZeroCount,
    Algorithm,
}

#[derive(Debug, Clone, Copy)]
struct Case {
    kind: Kind,
    is_inter: bool,
    is_on_ring: bool,
    difference: Difference,
}

/// Each collective, and the differences that it can have besides its operation.
fn cases() -> Vec<Case> {
    use {Difference::*, Kind::*};
    let mut cases = Vec::new();
    let all = [
        Barrier,
        Broadcast,
        Scatter,
        Gather,
        Gatherv,
        Allgather,
        Allgatherv,
        Alltoall,
        Alltoallv,
        Alltoallw,
        Reduce,
        Allreduce,
        ReduceScatter,
        Scan,
        Exscan,
        NeighborAllgather,
        NeighborAllgatherv,
        NeighborAlltoall,
        NeighborAlltoallv,
        NeighborAlltoallw,
    ];
    for (kind, is_inter) in all.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let has = |difference: &Difference| match difference {
            _ if is_inter && (matches!(kind, Scan | Exscan) || kind.is_among_neighbors()) => false,
            TwoRoots | NoRoot => matches!(kind, Broadcast | Scatter | Gather | Gatherv | Reduce),
            Operator => matches!(kind, Reduce | Allreduce | ReduceScatter | Scan | Exscan),
            Type | Count | ZeroCount => kind != Barrier,
            Algorithm if kind.is_among_neighbors() => false,
            // Where the root chooses, the others follow whatever they were told to use.
            Algorithm => !is_inter && !matches!(kind, Broadcast | Scatter | Gatherv | Alltoallv | Alltoallw),
            None | Operation => true,
        };
        let differences = [None, Operation, TwoRoots, NoRoot, Operator, Type, Count, ZeroCount, Algorithm];
        cases.extend(differences.into_iter().filter(has).map(|difference| Case {
            kind,
            is_inter,
            is_on_ring: kind.is_among_neighbors(),
            difference,
        }));
    }
    cases
}

/// Makes a call with `count` elements for each rank, and an output of the size that follows from that.
macro_rules! call {
    ($comm:expr, $kind:expr, $root:expr, $count:expr, $peers:expr, $op:expr, $($more:tt)*) => {{
        let (part, all) = (|| vec![T::default(); $count], || vec![T::default(); $count * $peers]);
        let parts = || Parts::new(all(), vec![$count; $peers]);
        match $kind {
            Kind::Barrier => $comm.barrier().await,
            Kind::Broadcast => $comm.broadcast($root, &mut part()[..]).await.map(drop),
            Kind::Scatter => $comm.scatter($root, (all(), &mut part()[..])).await.map(drop),
            Kind::Gather => $comm.gather($root, (part(), &mut all()[..])).await.map(drop),
            Kind::Gatherv => $comm.gatherv($root, (part(), parts())).await.map(drop),
            Kind::Allgather => $comm.allgather((part(), &mut all()[..])).await.map(drop),
            Kind::Allgatherv => $comm.allgatherv((part(), parts())).await.map(drop),
            Kind::Alltoall => $comm.alltoall((all(), &mut all()[..])).await.map(drop),
            Kind::Alltoallv => $comm.alltoallv((parts(), parts())).await.map(drop),
            Kind::Alltoallw => $comm.alltoallw((parts(), parts())).await.map(drop),
            Kind::Reduce => $comm.reduce($root, (part(), &mut part()[..]), $op).await.map(drop),
            Kind::Allreduce => $comm.allreduce((part(), &mut part()[..]), $op).await.map(drop),
            Kind::ReduceScatter => $comm.reduce_scatter((all(), &mut part()[..]), $op).await.map(drop),
            $($more)*
        }
    }};
}

/// `root` counts in the world. Between groups, ranks 0 and 1 are one group.
async fn call<T: Element + Default>(
    comm: &mut Comm,
    Case { kind, is_inter, is_on_ring, .. }: Case,
    (root, count): (usize, usize),
    op: impl Reduce<T>,
) -> Result<()> {
    if is_on_ring {
        let mut ring = comm.cartesian(&[RANKS], &[true])?;
        let (part, both) = (vec![T::default(); count], || vec![T::default(); 2 * count]);
        let parts = || Parts::new(both(), [count; 2]);
        let outcome = match kind {
            Kind::NeighborAllgather => ring.neighbor_allgather((part, &mut both()[..])).await.map(drop),
            Kind::NeighborAllgatherv => ring.neighbor_allgatherv((part, parts())).await.map(drop),
            Kind::NeighborAlltoall => ring.neighbor_alltoall((both(), &mut both()[..])).await.map(drop),
            Kind::NeighborAlltoallv => ring.neighbor_alltoallv((parts(), parts())).await.map(drop),
            Kind::NeighborAlltoallw => ring.neighbor_alltoallw((parts(), parts())).await.map(drop),
            _ => ring.gather(root, part).await.map(drop),
        };
        return outcome.and(ring.barrier().await);
    } else if !is_inter {
        let data = vec![T::default(); count];
        let outcome = call!(comm, kind, root, count, RANKS, op,
            Kind::Scan => comm.scan(data, op).await.map(drop),
            _ => comm.exscan(data, op).await.map(drop));
        return outcome.and(comm.barrier().await);
    }
    let (front, back) = (comm.group().include(0..2)?, comm.group().include(2..4)?);
    let root = if root / 2 == comm.rank() / 2 { Root::Local(root % 2) } else { Root::Remote(root % 2) };
    let mut inter = comm.between(&front, &back)?.unwrap();
    let outcome = call!(inter, kind, root, count, 2, op, _ => unreachable!());
    // A rank hears only from the other group, so news from its own takes two calls.
    outcome.and(inter.barrier().await).and(inter.barrier().await)
}

async fn take_part(mut comm: Comm, mut case: Case) -> Result<()> {
    let odd = if case.difference == Difference::NoRoot { 0 } else { 3 };
    let difference = if comm.rank() == odd { case.difference } else { Difference::None };
    if case.difference == Difference::Algorithm {
        let other = match case.kind {
            Kind::Barrier | Kind::Allgather | Kind::Allgatherv => "dissemination",
            Kind::Alltoall => "bruck",
            Kind::ReduceScatter => "doubling",
            _ => "binomial",
        };
        comm.force(case.kind, if comm.rank() == odd { other } else { "direct" })?;
    }
    let (mut root, mut count) = (0, 2);
    match difference {
        Difference::Operation => {
            case.kind = if case.kind == Kind::Gather { Kind::Broadcast } else { Kind::Gather }
        }
        Difference::TwoRoots | Difference::NoRoot => root = 3,
        Difference::Count => count = 3,
        Difference::ZeroCount => count = 0,
        Difference::Type => return call::<i32>(&mut comm, case, (root, count), Sum).await,
        Difference::Operator => return call::<f32>(&mut comm, case, (root, count), Max).await,
        Difference::None | Difference::Algorithm => {}
    }
    call::<f32>(&mut comm, case, (root, count), Sum).await
}

#[test]
fn f1_every_difference_in_every_collective_is_an_error_that_shows_it() {
    let outcomes = job(RANKS, async |mut world| {
        let comms =
            cases().into_iter().map(|case| Ok((world.duplicate()?, case))).collect::<Result<Vec<_>>>()?;
        Ok(join_all(comms.into_iter().map(|(comm, case)| take_part(comm, case))).await)
    });
    for (index, case) in cases().into_iter().enumerate() {
        let errors: Vec<_> = outcomes.iter().filter_map(|rank| rank[index].as_ref().err()).collect();
        assert_eq!(errors.is_empty(), case.difference == Difference::None, "{case:?}: {errors:?}");
        for error in &errors {
            match error.cause() {
                Cause::Mismatch { calls, .. } => {
                    assert_eq!(errors.len(), RANKS, "{case:?}: {error}");
                    calls
                        .iter()
                        .for_each(|call| assert_holds(call, &[" at integration/tests/tests/contracts.rs:"]));
                }
                // Only its two ends know the size of a part, and their error gives both sizes.
                Cause::Invalid(fault) | Cause::Refused { fault, .. } => {
                    assert!(
                        matches!(
                            case.difference,
                            Difference::Type | Difference::Count | Difference::ZeroCount
                        ),
                        "{case:?}: {error}"
                    );
                    assert_eq!(
                        fault.to_string().matches(" at integration/tests/tests/contracts.rs:").count(),
                        2,
                        "{case:?}: {error}"
                    );
                }
                _ => panic!("{case:?}: {error}"),
            }
        }
    }
}

#[test]
fn a_disagreement_that_no_call_has_shown_is_an_error_at_shutdown() {
    let two_roots = try_job(settings(), 2, async |mut world| world.broadcast(world.rank(), 1u8).await);
    assert_error(two_roots, &["broadcast(root 0", "broadcast(root 1", "contracts.rs:"]);
    let skipped = try_job(settings(), 2, async |mut world| match world.rank() {
        0 => world.broadcast(0, 1u8).await.map(drop),
        _ => {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(())
        }
    });
    assert_error(
        skipped,
        &["shutdown failed", "rank 0 called broadcast(root 0", "rank 1 called nothing more"],
    );
    // Each shows its call to a rank that has not made its own yet, or that agrees.
    let silent = try_job(settings(), 3, async |mut world| {
        tokio::time::sleep(Duration::from_millis([100, 200, 0][world.rank()])).await;
        if world.rank() == 0 { world.split_by_host().map(drop) } else { world.duplicate().map(drop) }
    });
    assert_error(silent, &["shutdown failed", "called duplicate at", "called split_by_host at"]);
}

#[test]
fn ranks_that_wait_long_in_calls_that_agree_get_no_error() {
    job(RANKS, async |mut world| {
        let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
        let mut inter = world.between(&front, &back)?.unwrap();
        let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
        if world.rank() == 3 {
            tokio::time::sleep(Duration::from_millis(1600)).await;
        }
        // Rank 1 takes no part, so its buffer may be anything.
        let data = vec![1u32; if world.rank() == 1 { 0 } else { 100_000 }];
        inter.reduce(root, data.clone(), Sum).and(inter.broadcast(root, data)).await.map(drop)
    });
}

#[test]
fn a_call_that_a_revocation_replaces_is_no_mismatch() {
    job(2, async |mut world| {
        let mut other = world.duplicate()?;
        if world.rank() == 0 {
            other.broadcast(0, 1u8).await?;
            drop(other);
            return world.barrier().await;
        }
        world.barrier().await?;
        other.revoke();
        Ok(())
    });
}
