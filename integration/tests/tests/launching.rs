//! What `rankwise run` does for its user. Other hosts are played by a remote shell that stays on this one.
#![cfg(unix)]

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use rankwise_tests::{Ended, Running, assert_holds, finish, launcher, limited, real_text, sorted_lines};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");
/// It prints a banner, and sets `HOST`.
const REMOTE_SHELL: &str = r#"sh -c 'echo welcome; HOST=$1 exec sh -c "$2"' sh"#;

fn run(options: &str) -> Command {
    let mut command = launcher(options.split_whitespace());
    command.args(["--rsh", REMOTE_SHELL]).stdin(Stdio::null());
    command
}

fn shell(options: &str, script: &str) -> Command {
    let mut command = run(options);
    command.args(["sh", "-c", script, SCENARIO]);
    command
}

/// Waits until no process has this mark among its variables.
#[cfg(target_os = "linux")]
fn assert_all_end(mark: &std::path::Path) {
    let mark = mark.as_os_str().as_encoded_bytes();
    let is_marked = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("environ"))
            .is_ok_and(|bytes| bytes.windows(mark.len()).any(|part| part == mark))
    };
    let began = std::time::Instant::now();
    while let Some(left) = fs::read_dir("/proc").unwrap().flatten().find(is_marked) {
        assert!(began.elapsed() < Duration::from_secs(10), "{left:?} is left");
        sleep(Duration::from_millis(50));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn l1_no_process_outlives_a_launcher_that_is_killed() {
    let stubborn = "trap '' TERM; setsid sleep 100 & \"$0\" sleep; sleep 100";
    for script in ["exec \"$0\" sleep", "\"$0\" sleep; true", stubborn] {
        let mark = tempfile::tempdir().unwrap();
        let job = Running::start(shell("--hosts 127.0.0.2:2,localhost:2", script).env("MARK", mark.path()));
        job.await_text("ready", 4);
        job.signal("KILL");
        assert_all_end(mark.path());
    }
}

#[test]
fn l2_rank_0_gets_all_input_and_the_others_none() {
    let (file, text) = (tempfile::NamedTempFile::new().unwrap(), real_text(10 << 20));
    fs::write(&file, &text).unwrap();
    let sum = text.iter().zip(1u64..).fold(0u64, |sum, (&byte, at)| sum.wrapping_add(at * u64::from(byte)));
    let mut job = run("--hosts 127.0.0.2:2,localhost");
    let output = finish(job.args([SCENARIO, "input"]).stdin(File::open(&file).unwrap())).success();
    assert_eq!(sorted_lines(&output), [&*format!("0 {} {sum}", text.len()), "1 0 0", "2 0 0"]);
    assert!(output.lines().last().unwrap().starts_with("0 "), "the others do not wait for rank 0");
}

#[test]
fn l3_lines_are_whole_ordered_and_labelled_up_to_a_crash() {
    let ended = finish(run("--label --hosts 127.0.0.2:4,localhost:4").args([SCENARIO, "lines"]));
    assert_eq!((ended.status, ended.output.lines().count()), (Some(134), 80_000));
    for rank in 0..8 {
        let lines = ended.output.lines().filter(|line| line.starts_with(&format!("[{rank}] ")));
        assert!(lines.eq((0..10_000).map(|number| format!("[{rank}] {rank} {number}"))), "rank {rank}");
    }
    assert_holds(&ended.errors, &["[1] last words\n", "rankwise: rank 1 on 127.0.0.2", "SIGABRT"]);
}

#[test]
fn l4_the_first_failure_ends_the_job_and_gives_the_status() {
    let cases = [("exit", 200, 3, "status 3"), ("segv", 200, 139, "SIGSEGV"), ("panic", 10, 101, "gives up")];
    for (how, runs, status, said) in cases {
        for when in ["fail", "fail", "fail", "early"].iter().cycle().take(runs) {
            let ended = finish(run("-n 2").args([SCENARIO, when, how]));
            assert_eq!(ended.status, Some(status), "{ended:?}");
            assert_holds(&ended.errors, &["rankwise: rank 1 on localhost", said]);
        }
    }
}

#[test]
fn l5_a_host_file_places_the_ranks_or_is_refused_by_line() {
    let folder = tempfile::tempdir().unwrap();
    let try_file = |text: &str| {
        fs::write(folder.path().join("hosts"), text).unwrap();
        finish(shell("--hostfile hosts", "echo $RANKWISE_RANK $HOST").current_dir(&folder))
    };
    let output = try_file("# rack 1\r\na slots=2\r\n\r\nb:2 # fat\r\n  \r\nc-d").success();
    assert_eq!(sorted_lines(&output), ["0 a", "1 a", "2 b", "3 b", "4 c-d"]);
    let refused = try_file("b\na slots=x\n");
    assert_eq!((&*refused.output, refused.errors.contains("welcome")), ("", false));
    refused.failure(5, &["hosts:2", "\"x\" is not a number"]);
}

#[test]
fn l6_arguments_and_variables_arrive_byte_for_byte() {
    let folder = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
    let program = folder.path().join("a program");
    fs::write(&program, format!("#!/bin/sh\npwd; exec '{SCENARIO}' arguments \"$@\"")).unwrap();
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let (arguments, value) = (["", "a b", "it's", "$HOME", "*", ":", "-n", "--", "--help"], "a \"b\" 'c'=d");
    // Like ssh, this shell passes no variable on.
    let mut job =
        launcher(["--hosts", "localhost,127.0.0.2", "--rsh", r#"sh -c 'exec env -i sh -c "$2"' sh"#]);
    job.args(["-x", "VALUE", "--directory"])
        .arg(folder.path())
        .arg(&program)
        .args(arguments)
        .env("VALUE", value);
    let (given, directory) =
        (format!("{arguments:?} {value:?}"), folder.path().canonicalize().unwrap().display().to_string());
    assert_eq!(sorted_lines(&finish(&mut job).success()), [&directory, &directory, &given, &given]);
    assert_eq!(finish(&mut shell("-n 1 -x VALUE=a=b", "echo $VALUE")).success(), "a=b\n");
}

#[test]
fn signals_are_passed_on_and_followed_by_a_kill_after_the_grace_period() {
    let script = "trap 'echo user' USR1; trap 'sleep 0.3; echo tidy; [ $RANKWISE_RANK = 1 ] || exit 0' INT; \
        echo ready; while :; do sleep 0.05; done";
    let job = Running::start(&mut shell("--grace 2 --hosts localhost,127.0.0.2", script));
    job.await_text("ready", 2);
    job.signal("USR1");
    job.await_text("user\n", 2);
    job.signal("INT");
    let ended = job.finish();
    assert_eq!((ended.status, ended.output.matches("tidy").count()), (Some(137), 2), "{ended:?}");
    assert_holds(&ended.errors, &["rank 1 on 127.0.0.2", "SIGKILL"]);
}

#[test]
fn a_timeout_ends_the_job() {
    let ended = finish(run("-n 2 --timeout 0.5").args([SCENARIO, "sleep"]));
    assert_eq!(ended.status, Some(124));
    ended.failure(10, &["timeout of 500ms"]);
}

#[test]
fn a_failure_ends_the_job_even_while_nobody_reads_its_output() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "[ $RANKWISE_RANK = 1 ] && { sleep 1; exit 3; }; trap 'touch stopped; exit' TERM; yes & wait";
    let mut job = shell("-n 2", script).current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
    let status = limited(move || {
        while !folder.path().join("stopped").exists() {
            sleep(Duration::from_millis(20));
        }
        assert!(job.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap() < 10 << 20);
        job.wait().unwrap()
    });
    assert_eq!(status.code(), Some(3));
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let check = |ended: Ended, expected, parts: &[&str]| {
        assert_eq!(ended.status, Some(expected), "{ended:?}");
        ended.failure(10, parts);
    };
    check(finish(&mut launcher(["-n", "2", "./nowhere"])), 127, &["cannot start ./nowhere"]);
    check(
        finish(&mut launcher(["--hosts", "127.0.0.2", "--rsh", "false", "true"])),
        255,
        &["host 127.0.0.2", "false"],
    );
    check(finish(&mut shell("--hosts a:x", "")), 2, &["\"x\" is not a number"]);
    check(finish(&mut shell("--directory /nowhere", "")), 126, &["no directory /nowhere"]);
    check(finish(&mut shell("-x NOT_SET", "")), 1, &["no variable \"NOT_SET\""]);
    check(finish(&mut shell("--ports 9-8", "")), 2, &["\"9-8\" is neither a port"]);
    let cases: [(_, &[_]); 5] = [
        ("test $RANKWISE_RANK = 1 || \"$0\" sum", &["rank 1 has exited without joining"]),
        ("RANKWISE_TICKET=${RANKWISE_TICKET%??} \"$0\" sum", &["RANKWISE_TICKET", "damaged"]),
        ("RANKWISE_RANK=0 \"$0\" sum", &["rankwise: refused", "two processes are rank 0"]),
        ("RANKWISE_RANK=7 \"$0\" sum", &["claims rank 7"]),
        ("RANKWISE_LINK=fast \"$0\" sum", &["RANKWISE_LINK", "\"fast\""]),
    ];
    cases.iter().for_each(|(script, parts)| check(finish(&mut shell("-n 2", script)), 1, parts));
}

#[test]
fn the_doctor_names_the_paths_on_one_host() {
    let output =
        finish(run("-n 3").args(["rankwise", "doctor"]).env("RANKWISE_TRANSPORT", "hosts:2")).success();
    let kinds: Vec<_> = output.lines().map(|line| line[..24].trim()).collect();
    let shared = if cfg!(target_os = "linux") { "0    1  shared memory" } else { "0    1  direct" };
    assert_eq!(kinds, ["rank rank  path", shared, "0    2  direct", "1    2  direct"]);
}

#[test]
fn a_lone_rank_s_output_passes_unchanged_even_through_a_filter_that_outlives_it() {
    let mut job = run("-n 1");
    assert_eq!(
        finish(job.args(["bash", "-c", "exec > >(sleep 0.2; cat); printf 'a\\nb'"])).success(),
        "a\nb"
    );
}

#[test]
fn a_timeout_ends_the_launcher_even_while_nobody_reads_its_output() {
    let mut job =
        shell("-n 2 --timeout 0.5", "yes").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _unread = job.stdout.take();
    assert_eq!(limited(move || job.wait().unwrap()).code(), Some(124));
}
