//! Emulated links, traces, the controls of an experiment, and the overlap benchmark.
#![cfg(target_os = "linux")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use rankwise::{Kind, Progress, op::Sum};
use rankwise_tests::{
    Ended, assert_error, assert_holds, finish, job_with, launcher, link, program, settings, try_job,
};
use serde_json::Value;
use tempfile::TempDir;

const TRACED: &str = env!("CARGO_BIN_EXE_traced");

struct Trace {
    folder: TempDir,
    path: PathBuf,
    job: Ended,
}

impl Trace {
    fn of(options: &str, command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("job <1>.json");
        let job = finish(
            launcher(options.split(' ')).arg("--trace").arg(&path).args(command).env("TMPDIR", folder.path()),
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "something is left behind");
        Self { folder, path, job }
    }

    fn slices(&self, category: &str) -> Vec<Value> {
        let trace: Value = serde_json::from_slice(&fs::read(&self.path).unwrap()).unwrap();
        let is_wanted =
            |event: &&Value| event["ph"] == "X" && event["cat"].as_str().unwrap().starts_with(category);
        trace["traceEvents"].as_array().unwrap().iter().filter(is_wanted).cloned().collect()
    }
}

fn report(path: &Path) -> Command {
    let mut command = Command::new(program("rankwise"));
    command.arg("trace").arg(path);
    command
}

fn line_of<'a>(text: &'a str, first_word: &str) -> &'a str {
    text.lines()
        .find(|line| line.split(' ').next() == Some(first_word))
        .unwrap_or_else(|| panic!("no {first_word} in {text}"))
}

fn hidden_share(table: &str, operation: &str) -> i32 {
    line_of(table, operation).split(' ').find_map(|word| word.strip_suffix('%')).unwrap().parse().unwrap()
}

fn assert_shares(trace: &Trace) {
    let text = finish(&mut report(&trace.path)).success();
    for (operation, right) in [("allreduce", 0), ("allgather", 50), ("alltoall", 100)] {
        let share = hidden_share(&text, operation);
        assert!((share - right).abs() <= 5, "{text}");
    }
    assert_holds(line_of(&text, "barrier"), &["traced.rs:", "rank 1, by 1"]);
}

#[test]
#[ignore = "times the machine"]
fn the_report_is_within_5_points_and_names_the_late_rank() {
    assert_shares(&Trace::of("-n 3 --link 200ms", &[TRACED, "shares"]));
}

#[test]
#[ignore = "needs faketime, and times the machine"]
fn clocks_that_are_an_hour_apart_are_aligned_in_a_trace_and_in_bench() {
    let script = "exec faketime --exclude-monotonic -f +${RANKWISE_RANK}h \"$@\"";
    assert_shares(&Trace::of("-n 3 --link 200ms", &["sh", "-c", script, "sh", TRACED, "shares"]));
    let mut bench = launcher(["-n", "2", "--link", "200ms", "sh", "-c", script, "sh"]);
    let output = finish(bench.arg(program("rankwise")).args(["bench", "barrier", "8", "3"])).success();
    let micros: f64 = output.trim().rsplit_once('=').unwrap().1.parse().unwrap();
    assert!((100e3..110e3).contains(&micros), "{output}");
}

#[test]
fn slices_nest_in_their_lanes_and_say_what_each_operation_did() {
    let trace = Trace::of("-n 2 --link 20ms,50mbit", &[TRACED, "lanes"]);
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for slice in trace.slices("") {
        let [start, length] = ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1e3).round() as i64);
        lanes
            .entry((slice["pid"].as_u64(), slice["tid"].as_u64()))
            .or_default()
            .push((start, start + length));
    }
    for (one, other) in lanes
        .values()
        .flat_map(|lane| lane.iter().flat_map(move |one| lane.iter().map(move |other| (one, other))))
    {
        assert!(!(one.0 < other.0 && other.0 < one.1 && one.1 < other.1), "{one:?} and {other:?} cross");
    }
    let (operations, spans) = (trace.slices("operation"), trace.slices("span"));
    let named = |name: &str| {
        Vec::from_iter(operations.iter().filter(|slice| slice["pid"] == 0 && slice["name"] == name))
    };
    assert_eq!(BTreeSet::from_iter(named("allreduce").iter().map(|slice| slice["tid"].as_u64())).len(), 3);
    let (sum, send, receive) =
        (&named("allreduce")[0]["args"], &named("send")[0]["args"], &named("recv")[0]["args"]);
    assert!(
        sum["algorithm"].is_string()
            && sum["bytes_sent"] == 20_000
            && sum["bytes_received"] == 20_000
            && sum["messages_sent"].as_u64() > Some(0),
        "{sum}"
    );
    assert!(
        send["bytes_sent"] == 1234
            && send["peer"] == 1
            && receive["bytes_received"] == 1234
            && receive["tag"] == 7,
        "{send} {receive}"
    );
    assert_holds(send["site"].as_str().unwrap(), &["traced.rs:"]);
    assert_eq!((operations.len(), spans.len()), (12, 6));
    assert!(!finish(&mut report(&trace.path)).success().contains('\x1b'));
}

#[test]
fn a_programs_own_subscriber_still_gets_its_log() {
    for name in ["log-before", "log-after"] {
        let trace = Trace::of("-n 2", &[TRACED, name]);
        // Its filter leaves out one of each rank's three.
        assert_eq!(trace.slices("span").len(), 4);
        assert_eq!(trace.job.success().matches("a line of the log").count(), 2, "{name}");
    }
}

#[test]
fn beside_a_subscriber_a_parent_span_ends_and_a_filtered_one_may_cross_threads() {
    let trace = Trace::of("-n 1", &[TRACED, "log-nested"]);
    let spans = trace.slices("span");
    trace.job.success();
    let time = |name: &str, key: &str| {
        spans.iter().find(|span| span["name"] == name).unwrap()[key].as_f64().unwrap()
    };
    assert!(time("step", "ts") + time("step", "dur") < time("next", "ts"), "{spans:?}");
}

#[test]
fn a_job_that_never_starts_leaves_the_old_file_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "precious").unwrap();
    finish(launcher(["--trace"]).arg(file.path()).arg("no-such-program")).failure(10, &["no-such-program"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
}

#[test]
fn a_job_that_fails_leaves_its_trace_with_what_never_ended() {
    let trace = Trace::of("-n 3 -x RANKWISE_TRANSPORT=quic", &[TRACED, "die"]);
    assert_eq!(trace.job.status, Some(134));
    assert!(trace.slices("span")[0]["dur"].as_f64() > Some(290e3));
    let ended = finish(&mut report(&trace.path));
    assert_holds(
        &ended.errors,
        &["2 of 2 calls of barrier at", "it never ended", "rank 1 never came to the barrier"],
    );
    assert_eq!(ended.errors.matches("never came").count(), 1);
    assert_eq!(ended.success().matches("barrier").count(), 2);
}

#[test]
fn a_long_job_stops_recording_and_holds_no_more_memory() {
    let folder = tempfile::tempdir().unwrap();
    let peak = |calls: &str| {
        let mut command = Command::new(TRACED);
        let output =
            finish(command.args(["many", calls]).env("RANKWISE_TRACE_FOLDER", folder.path())).success();
        output.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    assert!(peak("2000000") < peak("10") + 2000);
    assert_eq!(
        fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).max(),
        Some(64 << 20)
    );
}

#[test]
fn a_file_that_is_cut_or_not_ours_is_named_and_what_is_whole_is_shown() {
    let trace = Trace::of("-n 2", &[TRACED, "many", "100"]);
    let (whole, other) = (fs::read(&trace.path).unwrap(), trace.folder.path().join("other"));
    let with = |bytes: &[u8]| {
        finish(
            report(fs::write(&other, bytes).map(|()| &other).unwrap())
                .arg("--html")
                .arg(other.with_extension("html")),
        )
    };
    let cut = with(&whole[..whole.len() / 4]);
    assert_holds(&cut.errors, &["the trace is truncated after"]);
    assert_holds(&cut.success(), &["1 rank over", "allreduce"]);
    with(b"").failure(10, &["empty"]);
    with(b"\x7fELF").failure(10, &["not a trace"]);
    with(br#"{"traceEvents":[]}"#).failure(10, &["JSON, but not a trace"]);
    with(br#"{"rankwise":2}"#).failure(10, &["format 2"]);
    assert_holds(&with(br#"{"rankwise":1,"traceEvents":[]}"#).success(), &["no operation"]);
    finish(report(&trace.path).arg("--html").arg(&trace.path)).failure(10, &["would overwrite"]);
    finish(&mut launcher(["--trace", "/nowhere/trace", "true"])).failure(10, &["/nowhere/trace"]);
    finish(&mut launcher(["--link", "40ms,fast", "true"]))
        .failure(10, &["\"fast\" is no part of a link", "satellite"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_keeps_names_as_text_and_fits_a_narrow_window() {
    let trace = Trace::of("-n 2 --link 20ms,50mbit", &[TRACED, "lanes"]);
    let (page, probe) = (trace.folder.path().join("page.html"), trace.folder.path().join("probe.html"));
    finish(report(&trace.path).arg("--html").arg(&page)).success();
    // The page allows no script, so one beside it looks into it.
    let script = r#"<iframe src="page.html" width="360" onload="
        const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
        document.body.textContent = [
            'foreign', all('script, img, link').length, 'rows', all('.track').length,
            'drawn', all('path').filter(path => path.getBBox().height > 0).length,
            'spills', page.documentElement.scrollWidth > 360, 'title', page.title,
            'literal', all('td, .spans b').filter(cell => cell.textContent.includes('onerror=alert(1)>')).length,
        ].join(' ')"></iframe>"#;
    fs::write(&probe, script).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom".split(' '));
    chromium.args((fs::metadata("/proc/self").unwrap().uid() == 0).then_some("--no-sandbox"));
    let seen = finish(
        chromium.arg(format!("--user-data-dir={}/profile", trace.folder.path().display())).arg(&probe),
    )
    .success();
    assert_holds(
        &seen,
        &["foreign 0 rows 2 drawn 4 spills false title job &lt;1&gt;.json: rankwise trace literal 3"],
    );
}

#[test]
fn the_ranks_of_an_emulated_site_are_near_and_share_one_link() {
    let times = job_with(link("20ms,40mbit,sites=2"), 4, async |mut world| {
        assert_eq!(Vec::from_iter(world.network().iter().map(|location| location.site)), [0, 0, 2, 2]);
        let clock = world.clock().await?;
        let (began, across) =
            (world.allreduce(clock.now().as_secs_f64(), rankwise::op::Min).await?, (world.rank() + 2) % 4);
        world.send_recv::<Vec<u8>, _, _, _>(across, 0, vec![0u8; 1_000_000], across, 0).await?;
        Ok(clock.now().as_secs_f64() - began)
    });
    assert!(times.iter().any(|&seconds| seconds > 0.4), "two megabytes have crossed in {times:?}");
    let apart = link("sites").transport(rankwise::Transport::Quic);
    assert_error(try_job(apart, 4, async |_| Ok(())), &["emulated site must share memory"]);
}

#[test]
#[ignore = "times the machine"]
fn a_link_that_the_processors_cannot_fill_gets_one_notice() {
    let errors = |link, bytes| {
        finish(launcher(["-n", "2", "--link", link]).arg(program("rankwise")).args([
            "bench",
            "-c",
            "allreduce",
            bytes,
            "5",
        ]))
        .errors
    };
    assert_eq!(
        errors("2ms,100gbit", "50000000").matches("the CPU, not the emulated link, is the limit").count(),
        1
    );
    assert_eq!(errors("40ms,50mbit", "1000000"), "");
}

#[test]
fn started_work_advances_as_the_setting_says_and_gives_its_times() {
    for progress in [Progress::Both, Progress::Background, Progress::Waiter] {
        job_with(settings().progress(progress), 3, async move |mut world| {
            let (clock, next) = (world.clock().await?, (world.rank() + 1) % 3);
            let mut sum = world.allreduce(vec![1u8; 4 << 20], Sum).start();
            let (began, pause) =
                (clock.now(), Duration::from_millis(if progress == Progress::Waiter { 500 } else { 20_000 }));
            while sum.times().is_none() && clock.now() < began + pause {
                std::thread::sleep(Duration::from_millis(5));
            }
            assert_eq!(sum.times().is_none(), progress == Progress::Waiter);
            assert_eq!((&mut sum).await?[0], 3);
            let times = sum.times().unwrap();
            assert!(
                clock.at(times.start) <= began
                    && times.start < times.end
                    && clock.at(times.end) <= clock.now()
            );
            // Any wait advances all started work, or these would wait for each other.
            let send = world.send_synchronous(next, 0, vec![0u8; 1 << 20]).start();
            world.recv::<Vec<u8>>((next + 1) % 3, 0).await?;
            while !send.test() {}
            rankwise::scope(|scope| drop(scope.start(world.barrier())))
        });
    }
}

#[test]
fn the_librarys_threads_keep_to_their_core_and_a_waiter_spins_as_long_as_it_is_told() {
    let own = |file: &str, field: &str| {
        let status = fs::read_to_string(file).unwrap_or_default();
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned())).unwrap_or_default()
    };
    let core: usize =
        own("/proc/self/status", "Cpus_allowed_list:").split([',', '-']).next().unwrap().parse().unwrap();
    job_with(settings().actor_cores([core]), 1, async move |mut world| {
        let place = world
            .custom("look", async move |_| Ok(own("/proc/thread-self/status", "Cpus_allowed_list:")))
            .start();
        while !place.test() {}
        place.await.map(|place| assert_eq!(place, core.to_string()))
    });
    assert_error(try_job(settings().actor_cores([5000]), 1, async |_| Ok(())), &["cannot use core 5000"]);
    let sleeps = |spin| {
        job_with(link("20ms").spin(spin), 1, async move |world| {
            let count =
                || own("/proc/thread-self/status", "voluntary_ctxt_switches:").parse::<u64>().unwrap();
            let before = count();
            for _ in 0..20 {
                tokio::time::timeout(Duration::from_millis(10), world.recv::<u8>(0, 0)).await.unwrap_err();
            }
            Ok(count() - before)
        })[0]
    };
    assert!(sleeps(Duration::from_secs(1)) < 15 && sleeps(Duration::ZERO) >= 20);
}

#[test]
fn overlap_covers_every_collective_and_algorithm_in_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let overlap = |words: &str| {
        finish(
            launcher(["-n", "3"])
                .arg(program("rankwise"))
                .arg("overlap")
                .args(words.split(' '))
                .current_dir(folder.path()),
        )
    };
    let table = overlap(
        "--bytes 100,30000 --compute 1 --algorithms all --repeats 1 --csv a.csv --json a.json --plot a.svg",
    )
    .success();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let rows: Vec<Value> = serde_json::from_str(&read("a.json")).unwrap();
    assert_eq!([table.lines().count(), read("a.csv").lines().count()], [rows.len() + 1; 2]);
    let seen = |key: &str, operation: Option<&str>| {
        BTreeSet::from_iter(
            rows.iter()
                .filter(|row| operation.is_none_or(|name| row["operation"] == name))
                .map(|row| row[key].as_str().unwrap()),
        )
    };
    assert_eq!((seen("operation", None).len(), seen("work", None).len()), (Kind::ALL.len() - 2, 2));
    assert!(
        seen("algorithm", Some("allreduce"))
            .is_superset(&["direct", "slices", "doubling", "binomial"].into())
    );
    assert_holds(&read("a.svg"), &["allreduce: slices", "busy 1x"]);
    overlap("allreduce --algorithms ring").failure(20, &["\"ring\"", "slices"]);
    overlap("allreduce --compute soon").failure(20, &["\"soon\""]);
    overlap("allreduce --csv a.csv --json a.csv").failure(20, &["a file each"]);
    overlap("allreduce --csv a.csv --json nowhere/a.json").failure(20, &["nowhere/a.json"]);
    assert_eq!(read("a.csv").lines().count(), rows.len() + 1);
    overlap("allreduce --csv nowhere/a.csv").failure(20, &["nowhere/a.csv"]);
}

#[test]
#[ignore = "times the machine"]
fn overlap_finds_all_hidden_in_the_background_and_little_without_it() {
    let share = |progress: &str| {
        let mut command = launcher(["-n", "2", "--link", "20ms,50mbit"]);
        command
            .arg(program("rankwise"))
            .args("overlap allreduce --bytes 2000000 --compute 1.2 --work sleep --repeats 3".split(' '));
        let table = finish(command.env("RANKWISE_PROGRESS", progress)).success();
        hidden_share(&table, "allreduce")
    };
    let shares = [share("both"), share("waiter")];
    assert!(shares[0] >= 95 && shares[1] <= 40, "{shares:?}");
}

fn demo(name: &str, ranks: &str, arguments: &[&str]) -> String {
    finish(
        launcher(["-n", ranks, "--link", "2ms,sites=2"])
            .arg(program(&format!("examples/{name}")))
            .args(arguments),
    )
    .success()
}

#[test]
fn mandelbrot_and_overlap_give_what_one_rank_does() {
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("set.png").display().to_string();
    let checksums = |text: &str| {
        Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once("checksum")?.1.to_owned())))
    };
    let [alone, shared] =
        ["1", "3"].map(|ranks| demo("mandelbrot", ranks, &[&picture]) + &demo("overlap", ranks, &[]));
    assert_eq!((checksums(&shared).len(), checksums(&shared)), (4, checksums(&alone)));
    assert_holds(&shared, &["in blue at 70%", "in orange at 100%", "alltoallw  blocking"]);
    assert!(fs::read(picture).unwrap().starts_with(b"\x89PNG"));
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn train_learns_what_one_rank_does() {
    let loss = |ranks| {
        demo("train", ranks, &["/usr/share/datasets/fashion-mnist", "8"]).split("loss ").nth(1).unwrap()[..6]
            .parse::<f64>()
            .unwrap()
    };
    let (alone, shared) = (loss("1"), loss("3"));
    assert!(alone < 1.8 && (alone - shared).abs() < 0.002, "{alone} and {shared}");
}
