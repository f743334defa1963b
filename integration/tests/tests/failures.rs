//! Ranks that panic, stall or are killed, and what the others make of it.
#![cfg(target_os = "linux")]

use std::{
    collections::HashSet,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use rankwise::{Call, Cause, Comm, Layer, Result, op::Sum};
use rankwise_tests::{
    Running, assert_error, assert_holds, finish, job, job_with, lab::Lab, launcher, program, settings,
    try_job,
};
use tokio::time::timeout;

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

/// Checks that so many survivors print one and the same history, whose last group is this.
#[track_caller]
fn assert_agree(output: &str, last: &[usize]) {
    assert_eq!(
        (output.lines().count(), output.lines().collect::<HashSet<_>>().len()),
        (last.len(), 1),
        "{output}"
    );
    assert!(output.ends_with(&format!("{last:?})]\n")), "{output} does not end with {last:?}");
}

fn process_of(job: &Running, rank: usize) -> String {
    job.printed().lines().find_map(|line| line.strip_prefix(&format!("ready {rank} "))).unwrap().into()
}

fn signal_rank(job: &Running, rank: usize, name: &str) {
    finish(Command::new("kill").args(["-s", name, &process_of(job, rank)])).success();
}

#[test]
fn f2_ranks_that_wait_for_one_that_panics_or_returns_hear_of_it() {
    for (panics, said) in [(true, "lost rank 2: it panicked: out of luck"), (false, "rank 2 has shut down")] {
        let (heard, hearers) = std::sync::mpsc::channel();
        let outcome = std::panic::catch_unwind(move || {
            try_job(settings(), 4, async move |mut world| {
                let waited = match world.rank() {
                    2 if panics => panic!("out of luck"),
                    2 => return Ok(()),
                    0 => world.recv::<u8>(2, 0).await.map(drop),
                    _ => world.barrier().await,
                };
                heard.send(waited.clone().unwrap_err().to_string()).unwrap();
                waited
            })
        });
        assert!(outcome.map_or(panics, |outcome| outcome.is_err()));
        assert_eq!(hearers.try_iter().inspect(|error| assert_holds(error, &[said])).count(), 3);
    }
}

#[test]
fn f3_a_short_stall_does_no_harm_and_after_a_long_one_the_rank_cannot_come_back() {
    let job = Running::start(
        launcher(["-n", "4", "--keep-going", SCENARIO, "survive", "3"]).env("RANKWISE_PEER_TIMEOUT", "3"),
    );
    job.await_text("ready", 4);
    signal_rank(&job, 0, "STOP");
    sleep(Duration::from_secs(1));
    signal_rank(&job, 0, "CONT");
    sleep(Duration::from_secs(3));
    assert_eq!(job.printed().lines().count(), 4, "{}", job.printed());
    signal_rank(&job, 0, "STOP");
    job.await_text("[1, 2, 3])]", 3);
    signal_rank(&job, 0, "CONT");
    let ended = job.finish();
    // It may have had a report from before the others gave up on it.
    assert_holds(&ended.errors, &["failed on rank 0: only", "which is no majority"]);
    assert_agree(&ended.success(), &[1, 2, 3]);
}

/// `KILL_ROUNDS` sets how many.
#[test]
fn survivors_agree_whichever_ranks_are_killed_and_whenever() {
    let rounds = std::env::var("KILL_ROUNDS").map_or(45, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let (mut random, mut ranks) = (fastrand::Rng::with_seed(seed), Vec::from_iter(0..5));
        random.shuffle(&mut ranks);
        let (victims, survivors) = ranks.split_at_mut(random.usize(1..=3));
        survivors.sort_unstable();
        let mut command = launcher([
            "-n",
            "5",
            "--keep-going",
            "--timeout",
            "60",
            SCENARIO,
            "survive",
            &survivors.len().to_string(),
        ]);
        command.args(victims.iter().map(|victim| format!("{victim}:{}", random.u32(..30_000))));
        // No timeout helps, so each loss is seen by the launcher or a neighbour.
        command
            .env("RANKWISE_TRANSPORT", ["auto", "quic", "hosts:2"][seed as usize % 3])
            .env("RANKWISE_PEER_TIMEOUT", "off");
        let ended = finish(&mut command);
        for process in ended.errors.lines().filter_map(|line| line.strip_prefix("ready ")?.split(' ').nth(1))
        {
            assert!(!std::path::Path::new("/proc").join(process).exists(), "seed {seed} leaves a process");
        }
        assert_eq!(ended.status, Some(0), "seed {seed}: {ended:?}");
        assert_agree(&ended.output, survivors);
    }
}

#[test]
#[ignore = "needs root"]
fn f3_a_rank_that_is_cut_off_is_lost_and_no_partition_gives_two_jobs() {
    let lab = Lab::up("wan", 4);
    let start = |left: &str| {
        let mut command =
            lab.launcher(&format!("--keep-going -x RANKWISE_PEER_TIMEOUT=3 {}", lab.all_hosts()));
        let job = Running::start(command.args([SCENARIO, "survive", left]));
        job.await_text("ready", 4);
        job
    };
    let job = start("3");
    lab.filter(0, "input", "iifname eth0 drop");
    sleep(Duration::from_secs(1));
    lab.sh(0, "nft flush ruleset");
    sleep(Duration::from_secs(3));
    assert_eq!(job.printed().lines().count(), 4, "{}", job.printed());
    // The others still hear it, and must not believe that it has lost them all.
    lab.filter(0, "input", "iifname eth0 drop");
    let ended = job.finish();
    assert_agree(&ended.output, &[1, 2, 3]);
    assert_holds(&ended.errors, &["failed on rank 0: only", "which is no majority"]);

    lab.sh(0, "nft flush ruleset");
    let job = start("2");
    for (host, others) in [(0, "3, 10.77.0.4"), (1, "3, 10.77.0.4"), (2, "1, 10.77.0.2"), (3, "1, 10.77.0.2")]
    {
        lab.filter(host, "input", &format!("ip saddr {{ 10.77.0.{others} }} drop"));
    }
    let ended = job.finish();
    assert_eq!((&*ended.output, ended.errors.matches("which is no majority").count()), ("", 4), "{ended:?}");
}

#[test]
#[ignore = "needs root"]
fn a_kill_that_a_launcher_sees_needs_no_timeout_on_other_hosts() {
    let lab = Lab::up("nat", 3);
    let start = |host, words| {
        Running::start(lab.rankwise(host, words).args(["--ticket-file", "ticket", SCENARIO, "survive", "2"]))
    };
    let [host, first, second] = [start(0, "host -n 3"), start(1, "join"), start(2, "join")];
    first.await_text("ready", 1);
    let victim = if first.printed().contains("ready 1 ") { 1 } else { 2 };
    signal_rank(&first, victim, "KILL");
    let began = Instant::now();
    assert_agree(&(host.finish().success() + &second.finish().success()), &[0, 3 - victim]);
    assert!(began.elapsed() < Duration::from_secs(10));
}

#[test]
fn revoking_frees_every_kind_of_wait_and_spares_other_communicators() {
    job(4, async |mut world| {
        let mut other = world.duplicate()?;
        let outcome = match world.rank() {
            0 => {
                tokio::time::sleep(Duration::from_millis(50)).await;
                other.revoke();
                other.send(1, 0, 0u8).await.map(drop)
            }
            1 => other.recv::<u8>(2, 0).await.map(drop),
            2 => other.send_synchronous(3, 0, 0u8).await.map(drop),
            _ => other.barrier().await,
        };
        assert!(matches!(outcome.unwrap_err().cause(), Cause::Revoked { rank: 0, .. }));
        assert_eq!(world.allreduce(1, Sum).await?, 4);
        assert_eq!(other.agree(0b110 | world.rank() as u64).await?.flags, 0b110);
        assert_eq!(other.shrink().await?.allreduce(1, Sum).await?, 4);
        Ok(())
    });
}

#[test]
fn a_panic_in_an_operator_or_a_layer_is_an_error_on_the_peers_and_the_rank_goes_on() {
    struct Panicky;
    impl Layer for Panicky {
        async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
            assert_ne!(call.rank(), 1, "out of luck");
            call.proceed().await
        }
    }
    job(3, async |mut world| {
        let (me, [mut first, mut second]): (_, [Comm; 2]) =
            (world.rank(), [world.duplicate()?, world.duplicate()?]);
        second.add_layer(Panicky);
        first.force(rankwise::Kind::Allreduce, "direct")?;
        let operator = move |a: u8, b| if me == 1 { panic!("out of luck") } else { a + b };
        let reduced = first.allreduce_with(1, operator).start().await.map(drop);
        let outcomes = [reduced.and(first.barrier().await), second.barrier().start().await];
        outcomes.into_iter().for_each(|outcome| assert_error(outcome, &["rank 1"]));
        assert_eq!(world.allreduce(1, Sum).await?, 3);
        Ok(())
    });
}

#[test]
fn one_notice_explains_a_long_wait_and_another_what_was_never_received() {
    let ended = finish(launcher(["-n", "4", SCENARIO, "stuck"]).env("RANKWISE_WAIT_NOTICE", "1"));
    assert_eq!((ended.status, ended.errors.matches("has waited long").count()), (Some(0), 1), "{ended:?}");
    let parts = [
        "rank 0 waits for rank 1 to send tag 7 on \"world\", and holds unmatched 3 x f32 from rank 1 with tag 8",
        "rank 1 has never polled collective #0 on \"world/other\", made at integration/tests/src/bin/scenario.rs:",
        "has made sends or receives and never polled them: 1",
        "in collective #0 on \"world/other\", barrier() at integration/tests/src/bin/scenario.rs:",
        "rank 0 has shut down and never received 3 x f32 from rank 1 with tag 8 on \"world\"",
    ];
    assert_holds(&ended.errors, &parts);
}

#[test]
fn status_shows_a_running_job_even_if_a_rank_is_stopped() {
    let script = "echo ready $RANKWISE_RANK $$ >&2; exec \"$0\" sleep >&2";
    let job = Running::start(&mut launcher(["-n", "3", "sh", "-c", script, SCENARIO]));
    job.await_text("ready\n", 3);
    let status = |process: &str| finish(Command::new(program("rankwise")).args(["status", process]));
    signal_rank(&job, 2, "STOP");
    let shown = status(&process_of(&job, 1)).success();
    signal_rank(&job, 2, "CONT");
    assert_holds(
        &shown,
        &[
            "a job of 3 ranks",
            "rank 0 is in no call",
            "rank 1 waits for rank 0",
            "barrier() at",
            "rank 2 does not answer",
        ],
    );
    assert_eq!(shown.lines().count(), 4, "{shown}");
    status("1").failure(10, &["no such job"]);
}

#[test]
fn agreeing_needs_no_credit_and_revoking_frees_what_was_never_received() {
    job_with(settings().budget(0), 3, async |mut world| {
        let others = [1, 2].map(|step| (world.rank() + step) % 3);
        for _ in 0..3 {
            let mut full = world.duplicate()?;
            for to in others {
                while let Ok(sent) = timeout(Duration::from_millis(30), full.send(to, 0, [0u8; 100])).await {
                    sent?;
                }
            }
            assert_eq!(full.agree(1).await?.flags, 1);
            world.barrier().await?;
            full.revoke();
        }
        // Without credit, these would wait for each other.
        world.barrier().await?;
        world.barrier().await?;
        world.send(others[0], 0, 1u8).await?;
        world.recv::<u8>(others[1], 0).await.map(drop)
    });
}

#[test]
fn a_rank_that_agrees_where_the_others_shrink_is_a_mismatch() {
    job(3, async |mut world| {
        let outcome =
            if world.rank() == 2 { world.agree(1).await.map(drop) } else { world.shrink().await.map(drop) };
        assert_error(outcome, &["rank 0 called shrink", "rank 2 called agree"]);
        Ok(())
    });
}

#[test]
fn a_kill_is_known_to_every_rank_within_a_second() {
    for transport in ["auto", "quic", "hosts:2"] {
        let mut command = launcher(["-n", "4", "--keep-going", SCENARIO, "mourn"]);
        let output = finish(command.env("RANKWISE_TRANSPORT", transport).env("RANKWISE_PEER_TIMEOUT", "off"))
            .success();
        let times: Vec<f64> = output.lines().map(|line| line.parse().unwrap()).collect();
        assert!(times.len() == 3 && times.iter().all(|&seconds| seconds < 1.0), "{transport}: {times:?}");
    }
}

#[test]
fn a_failed_operation_hands_its_owned_buffers_back() {
    job(2, async |mut world| {
        let (data, mut layered) = (|value: u8| vec![value; 100_000], world.duplicate()?);
        if world.rank() == 1 {
            return Ok(());
        }
        layered.add_layer(rankwise::Log);
        let errors = [
            world.recv_into(1, 0, data(1)).start().await.unwrap_err(),
            world.send(1, 0, data(2)).await.unwrap_err(),
            world.allreduce(data(3), Sum).start().await.unwrap_err(),
            world.alltoallv(rankwise::Parts::new(data(4), [0, 100_000])).await.unwrap_err(),
            layered.allgather((data(5), data(6))).await.unwrap_err(),
            world.recv::<Vec<u8>>(1, 0).await.unwrap_err(),
        ];
        let back = errors.iter().flat_map(|error| std::iter::from_fn(|| error.take_buffer::<Vec<u8>>()));
        assert_eq!(
            Vec::from_iter(back.map(|buffer| (buffer[0], buffer.len()))),
            [1, 2, 3, 4, 5, 6].map(|first| (first, 100_000))
        );
        world.revoke();
        layered.revoke();
        Ok(())
    });
}

#[test]
fn a_size_past_the_limit_is_refused_before_a_buffer_grows_and_the_message_stays() {
    job_with(settings().receive_limit(1000), 2, async |mut world| {
        let (other, parts) =
            (1 - world.rank(), ["would grow to the 1001 bytes", "RANKWISE_RECEIVE_LIMIT_MIB allows 1000"]);
        world.send(other, 0, [7u8; 1001]).await?;
        assert_error(world.recv::<Vec<u8>>(other, 0).await, &parts);
        assert_eq!(world.recv::<[u8; 1001]>(other, 0).await?.0, [7; 1001]);
        assert_error(world.allgatherv(vec![0u8; 500 + other]).await, &parts);
        let sent = world.broadcast(0, (other == 1).then(|| vec![0u8; 1001])).await;
        if other == 0 {
            assert_error(sent, &parts);
        }
        assert_eq!(world.allgather([0u8; 600]).await?.len(), 1200);
        Ok(())
    });
}
