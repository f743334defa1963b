//! What other systems run, forced on Linux.
#![cfg(target_os = "linux")]

use std::process::Command;

use rankwise_tests::{assert_holds, assert_sorts, finish, launcher, program, real_text};

fn portable(options: &str) -> Command {
    let mut command = launcher(options.split(' '));
    command.env("RANKWISE_PORTABLE", "1");
    command
}

#[test]
fn processes_talk_over_quic() {
    let table = finish(portable("-n 2").arg(program("rankwise")).arg("doctor")).success();
    assert_holds(&table, &["direct"]);
    assert!(!table.contains("memory"), "{table}");
    for options in ["-n 3", "-n 3 --link 4ms,1%"] {
        let mut sort = portable(options);
        sort.arg(program("examples/sort"));
        assert_sorts(sort, &[&real_text(1 << 20)]);
    }
}

#[test]
fn ranks_in_one_process_work() {
    let output = finish(Command::new(program("examples/tour")).env("RANKWISE_PORTABLE", "1")).success();
    assert_holds(&output, &["each sum is 4"]);
}

#[test]
fn a_failure_ends_the_other_ranks() {
    let ended = finish(portable("-n 3").args(["sh", "-c", "[ $RANKWISE_RANK = 1 ] && exit 7; sleep 100"]));
    assert_eq!(ended.status, Some(7));
    ended.failure(20, &["rank 1"]);
}

#[test]
fn pinning_is_refused() {
    let mut tour = portable("-n 1");
    finish(tour.env("RANKWISE_ACTOR_CORES", "0").arg(program("examples/tour"))).failure(20, &["only Linux"]);
}
