//! Jobs of real processes, under `rankwise run`.
#![cfg(unix)]

use std::{process::Command, thread};

use rankwise_tests::{assert_holds, finish, launcher, program, sorted_lines};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

fn scenario(ranks: usize, arguments: &[&str]) -> Command {
    let mut command = launcher(["-n", &ranks.to_string(), SCENARIO]);
    command.args(arguments);
    command
}

#[test]
fn a_program_is_one_rank_alone_and_one_of_many_under_the_launcher() {
    assert_eq!(finish(Command::new(SCENARIO).arg("sum")).success(), "0 of 1: 0\n");
    assert_eq!(
        sorted_lines(&finish(&mut scenario(3, &["sum"])).success()),
        ["0 of 3: 3", "1 of 3: 3", "2 of 3: 3"]
    );
    let twice =
        finish(&mut launcher(["-n", "2", "sh", "-c", "\"$0\" sum && \"$0\" sum", SCENARIO])).success();
    assert_eq!(twice.lines().count(), 4);
}

#[test]
fn f4_a_last_message_arrives_over_a_long_lossy_link() {
    let run = |seed: usize| {
        let mut command = scenario(2, &[if seed.is_multiple_of(4) { "no-shutdown" } else { "last-message" }]);
        assert_eq!(
            finish(command.env("RANKWISE_LINK", format!("200ms,2%,seed={seed}"))).success(),
            "got 350000\n"
        );
    };
    for batch in [0..25, 25..50, 50..75, 75..100] {
        thread::scope(|scope| batch.for_each(|seed| drop(scope.spawn(move || run(seed)))));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn u2_waiting_ranks_and_the_launcher_use_under_2_percent_of_a_core() {
    // With a core for each rank, waiters spin at first; with more ranks they yield.
    let outputs = thread::scope(|scope| {
        [2, 4]
            .map(|ranks| scope.spawn(move || finish(&mut scenario(ranks, &["idle"])).success()))
            .map(|job| job.join().unwrap())
    });
    assert_eq!(outputs.each_ref().map(|output| output.lines().count()), [4, 10]);
    for line in outputs.concat().lines() {
        assert!(line.split_once(' ').unwrap().1.parse::<f64>().unwrap() < 0.2, "{line} s in 10 s");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn u3_a_flood_slows_its_sender_and_stays_within_the_budget() {
    let output = finish(&mut scenario(2, &["flood"])).success();
    assert_eq!(output.lines().count(), 2);
    for line in output.lines() {
        let (seconds, peak_kib) = line.split_once(' ').unwrap();
        assert!(seconds.parse::<u64>().unwrap() >= 9, "{line}");
        assert!(peak_kib.parse::<u64>().unwrap() < 128 << 10, "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_neighbour_that_is_killed_or_stopped_is_lost() {
    for (signal, timeout, said) in [("KILL", "off", "its process has ended"), ("STOP", "1", "silent for 1s")]
    {
        // The shell keeps the launcher from ending the job first.
        let mut command = launcher(["-n", "2", "sh", "-c", "\"$0\" signal $1; true", SCENARIO, signal]);
        command.env("RANKWISE_TRANSPORT", "auto").env("RANKWISE_PEER_TIMEOUT", timeout);
        assert_holds(&finish(&mut command).success(), &["lost rank 1", said]);
    }
}

#[test]
fn ranks_that_share_no_memory_with_the_others_fall_back_on_quic() {
    let script =
        "test $RANKWISE_RANK = 1 && export RANKWISE_TRANSPORT=quic; exec \"$0\" bench allreduce 1000000 2";
    assert_holds(
        &finish(launcher(["-n", "3", "sh", "-c", script]).arg(program("rankwise"))).success(),
        &["ranks=3"],
    );
    for limit in ["ulimit -f 1000", "ulimit -v 1000000"].into_iter().filter(|_| cfg!(target_os = "linux")) {
        let script = format!("{limit}; exec \"$0\" sum");
        assert_eq!(
            finish(&mut launcher(["-n", "24", "sh", "-c", &script, SCENARIO])).success().lines().count(),
            24
        );
    }
    let ended = finish(scenario(1, &["sum"]).env("RANKWISE_TRANSPORT", "hosts:0"));
    assert_holds(&ended.errors, &["RANKWISE_TRANSPORT", "hosts:N"]);
}

#[test]
fn bench_checks_and_prints_every_operation() {
    let operations = "pingpong burst barrier bcast scatterv allgather alltoallw allreduce reduce_scatter scan \
        strided subarray dup split serde_bcast serde_allgather beside_bulk overlap buckets";
    for (operation, mode) in
        operations.split(' ').flat_map(|operation| [(operation, None), (operation, Some("-c"))])
    {
        let mut command = launcher(["-n", "3"]);
        let output = finish(
            command.arg(program("rankwise")).arg("bench").args(mode).args([operation, "1,100000", "3"]),
        )
        .success();
        let heads: Vec<_> = output.lines().map(|line| line.split_once(" us=").unwrap().0).collect();
        assert_eq!(heads, [12, 99996].map(|bytes| format!("{operation} ranks=3 bytes={bytes}")));
    }
}
