//! Holds what each rank has seen against what really happened.

use std::collections::BTreeMap;

use super::{machine::Run, program::Script};
use crate::Cause;

/// How often each of the outcomes came about.
pub type Tally = BTreeMap<&'static str, usize>;

pub const OUTCOMES: [&str; 6] = ["cancelled", "lost", "minority", "revoked", "right", "shrunk"];

pub fn check(script: &Script, Run { diaries, killed, .. }: &Run) -> Tally {
    let is_gone = |rank: usize| killed[rank] || script.has_partition || diaries[rank].has_failed;
    // Without a kill or a partition, no rank has a reason to be the first to fail.
    let is_troubled = script.has_partition || killed.contains(&true);
    let (mut tally, story) = (Tally::new(), || format!("seed {}: {script:?}\n{diaries:#?}", script.seed));
    for (me, diary) in diaries.iter().enumerate() {
        *tally.entry("right").or_default() += diary.right_results;
        for error in &diary.errors {
            let (outcome, is_true) = match *error {
                Cause::PeerLost { rank, .. } => ("lost", is_troubled && is_gone(rank)),
                Cause::Cancelled { rank, .. } => ("cancelled", diaries[rank].has_cancelled),
                Cause::Revoked { rank, .. } => {
                    ("revoked", diaries[rank].has_revoked || diaries[rank].has_failed)
                }
                Cause::Minority { .. } => ("minority", is_troubled),
                _ => ("", false),
            };
            assert!(is_true, "rank {me} has the false error `{error}` in {}", story());
            *tally.entry(outcome).or_default() += 1;
        }
        for (round, agreed @ (members, agreement)) in diary.rounds.iter().enumerate() {
            let others = diaries.iter().filter_map(|other| other.rounds.get(round));
            assert!(
                others.into_iter().all(|other| other == agreed),
                "round {round} has two outcomes in {}",
                story()
            );
            for (rank, &member) in members.iter().enumerate() {
                let is_absent = agreement.absent.contains(&rank);
                assert_eq!(agreement.flags >> (rank + 1) & 1 == 1, is_absent, "wrong flags in {}", story());
                assert!(
                    !is_absent || is_troubled && is_gone(member),
                    "rank {member} was left out in {}",
                    story()
                );
            }
            if !agreement.absent.is_empty() {
                *tally.entry("shrunk").or_default() += 1;
            }
        }
        let living = killed.iter().filter(|&&killed| !killed).count();
        let must_go_on = !killed[me]
            && !script.has_partition
            && 2 * living > script.ranks
            && diaries.iter().all(|diary| diary.has_begun);
        assert!(
            !must_go_on || diary.rounds.len() == script.rounds.len(),
            "rank {me} has given up in {}",
            story()
        );
    }
    tally
}
