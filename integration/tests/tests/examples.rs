//! The examples, alone and under the launcher.

use std::process::Command;

use rankwise_tests::{assert_holds, finish, launcher, program};

fn launched(ranks: &str, example: &str) -> Command {
    let mut command = launcher(["-n", ranks]);
    command.arg(program(example));
    command
}

#[test]
fn tour_prints_what_each_rank_got() {
    let output = finish(&mut Command::new(program("examples/tour"))).success();
    assert_holds(
        &output,
        &["rank 3: [9, 10]", "rank 3: 55", "rank 1: [0, 2, 4, 100, ", "rank 3: [24, 28]", "each sum is 4"],
    );
    assert_holds(&finish(&mut launched("11", "examples/tour")).success(), &["rank 10: []", "each sum is 11"]);
}

#[test]
fn tour_runs_on_256_ranks_in_one_process_and_on_64_processes() {
    let run = |command: &mut Command| finish(command.env("RANKWISE_TRANSPORT", "auto")).success();
    assert_holds(&run(Command::new(program("examples/tour")).arg("256")), &["rank 255: each sum is 256"]);
    assert_holds(&run(&mut launched("64", "examples/tour")), &["rank 63: each sum is 64"]);
}

#[test]
#[cfg(unix)]
fn sort_gives_the_bytes_of_the_system_sort() {
    use rankwise_tests::{assert_sorts, real_text};
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..1 << 20).map(|_| random.u8(..)).collect();
    let (text, equal, long) = (real_text(5 << 20), b"same\n".repeat(100_000), [b'x'; 3000].repeat(300));
    let cases: [&[&[u8]]; 7] = [
        &[&text],
        &[b""],
        &[b"one line"],
        &[&equal],
        &[&noise],
        &[b"b\r\n\n\n\0a\nunended", b"", b"a\n\t\na\x01\n"],
        &[&long, b"x\n", &long[1..]],
    ];
    for files in cases {
        assert_sorts(Command::new(program("examples/sort")), files);
        assert_sorts(launched("5", "examples/sort"), files);
    }
}

#[test]
fn sort_names_a_missing_file() {
    let ended = finish(launched("3", "examples/sort").args(["nowhere.txt", "-o", "nothing.txt"]));
    assert_eq!(ended.status, Some(1));
    assert_holds(&ended.errors, &["cannot read nowhere.txt", "rank 0"]);
}

#[test]
fn the_examples_that_check_themselves_pass() {
    for (example, said) in
        [("transpose", "is right"), ("layer", "allreduce #"), ("work_queue", "20 requests")]
    {
        let example = format!("examples/{example}");
        assert_holds(&finish(&mut Command::new(program(&example))).success(), &[said]);
        assert_holds(&finish(&mut launched("3", &example)).success(), &[said]);
    }
}

#[test]
fn heat_gives_the_same_bits_on_1_to_9_ranks() {
    let alone = finish(&mut Command::new(program("examples/heat"))).success();
    assert_holds(&alone, &["same bits"]);
    for ranks in 1..=9 {
        assert_eq!(finish(&mut launched(&ranks.to_string(), "examples/heat")).success(), alone);
    }
}
