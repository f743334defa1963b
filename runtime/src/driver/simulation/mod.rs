//! Whole jobs from a seed: the real operations, actor and QUIC, on one thread and a virtual clock.
//!
//! `SEEDS=0..100000 cargo test --release -p rankwise --lib simulation` runs any range of them.

mod judge;
mod machine;
mod program;
mod wire;

use std::{ops::Range, panic::catch_unwind};

use machine::Run;
use program::Script;

/// These reach what few seeds do: a goodbye during a short outage, a leader that must take up an earlier proposal, and a
/// lost rank's whole message behind one that is not.
const RARE: [u64; 4] = [1322, 1250, 2854, 86631];

fn simulate(seed: u64) -> (Script, Run) {
    let script = Script::new(seed);
    let run = machine::run(&script);
    (script, run)
}

fn seeds() -> Range<u64> {
    let range = std::env::var("SEEDS").unwrap_or("0..400".into());
    let (first, end) = range.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// A job that hangs runs into its virtual time limit.
#[test]
#[ntest::timeout(7_200_000)]
fn every_operation_gives_the_right_result_or_a_true_error_and_survivors_agree() {
    let (mut failed, mut tally) = (Vec::new(), judge::Tally::default());
    for seed in seeds().chain(RARE) {
        match catch_unwind(|| {
            let (script, run) = simulate(seed);
            judge::check(&script, &run)
        }) {
            Ok(seen) => seen.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count),
            Err(_) => failed.push(seed),
        }
        assert!(failed.len() < 5, "these seeds fail: {failed:?}");
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    if seeds().count() >= 400 {
        assert_eq!(
            Vec::from_iter(tally.into_keys()),
            judge::OUTCOMES,
            "the seeds no longer reach every outcome"
        );
    }
}

#[test]
#[ntest::timeout(300_000)]
fn a_seed_gives_the_same_packets_at_the_same_times() {
    for seed in 0..40 {
        let [first, second] = [(); 2].map(|()| simulate(seed).1);
        assert_eq!((first.digest, first.diaries), (second.digest, second.diaries), "seed {seed}");
    }
}
