//! Ranks that leave and join while a job runs, and services whose replicas restart.
#![cfg(target_os = "linux")]

use std::{
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use futures::future::join_all;
use rankwise::{Cause, Comm, Reach, Result, Secret, Service, Ticket, op::Sum};
use rankwise_tests::{
    Running, assert_error, assert_holds, block_on, finish, job, launcher, program, settings,
};
use tokio::time::timeout;

async fn regroup_until(mut world: Comm, size: usize) -> Result<Comm> {
    while world.size() != size {
        world = world.regroup().await?;
    }
    Ok(world)
}

/// Loopback ports that are free now, below those that the system hands out.
fn names(first_port: u16, count: usize) -> Vec<String> {
    (first_port..)
        .map(|port| format!("127.0.0.1:{port}"))
        .filter(|name| UdpSocket::bind(name).is_ok())
        .take(count)
        .collect()
}

#[test]
fn any_rank_admits_newcomers_who_come_last_and_can_invite_in_turn() {
    async fn newcomer(ticket: Ticket, invites: bool) -> Result<Vec<usize>> {
        let world = rankwise::join(&ticket).await?;
        if invites {
            let ticket = world.invite(Reach::Host).await?;
            std::thread::spawn(move || rankwise::block_on(Box::pin(newcomer(ticket, false))).unwrap());
        }
        let mut world = regroup_until(world, 5).await?;
        let all = world.allgather(99).await?;
        world.shutdown().await.map(|()| all)
    }
    let seen = job(3, async |world| {
        let me = world.rank();
        if me == 0 {
            return world.leave().await.map(|()| None);
        }
        let ticket = world.invite(Reach::Host).await?;
        assert_eq!(ticket, world.invite(Reach::Host).await?);
        assert_error(world.invite(Reach::Network).await, &["argument `reach`"]);
        std::thread::spawn(move || rankwise::block_on(newcomer(ticket, me == 2)).unwrap());
        regroup_until(world, 5).await?.allgather(me).await.map(Some)
    });
    assert_eq!(seen, [None, Some(vec![1, 2, 99, 99, 99]), Some(vec![1, 2, 99, 99, 99])]);
}

#[test]
fn a_newcomer_that_gives_up_is_not_waited_for_and_a_rank_that_leaves_turns_its_own_away() {
    job(2, async |mut world| {
        let ticket = world.invite(Reach::Host).await?;
        assert!(timeout(Duration::from_millis(300), rankwise::join(&ticket)).await.is_err());
        world = world.regroup().await?;
        assert_eq!(world.allreduce(1, Sum).await?, 2);
        let leave = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            world.leave().await
        };
        let (joined, left) = tokio::join!(rankwise::join(&ticket), leave);
        assert_error(joined, &["that rank is leaving its job"]);
        left
    });
}

#[test]
fn a_service_needs_most_of_its_names_and_forms_again_when_they_are_back() {
    block_on(async {
        let (secret, names) = (Secret::generate().unwrap(), names(19_100, 3));
        let replica = async |me| settings().service(&secret, &names, me).await.unwrap();
        let hasty = settings().start_timeout(Duration::from_secs(1));
        let (mut lone, stranger) =
            (hasty.service(&secret, &names, 0).await.unwrap(), Secret::generate().unwrap());
        let stranger = hasty.service(&stranger, &names, 1).await.unwrap();
        assert_error(
            lone.join().await,
            &[
                &format!("{}: refused: it has another secret, or other names", names[1]),
                &format!("{}: no answer", names[2]),
            ],
        );
        drop((lone, stranger));
        tokio::time::sleep(Duration::from_millis(500)).await;

        let mut replicas = [replica(0).await, replica(1).await, replica(2).await];
        // Its door is open by then, and must not keep the others waiting.
        assert!(timeout(Duration::from_millis(600), replicas[0].join()).await.is_err());
        let pair = join_all(replicas[1..].iter_mut().map(Service::join)).await;
        assert_error(replicas[1].join().await, &["still in its job"]);
        let [mut last, other] = <[_; 2]>::try_from(pair).unwrap().map(Result::unwrap);
        other.leave().await.unwrap();
        assert_error(last.shrink().await, &["only 1 of the 3"]);
        drop(last);
        let form = async |service: &mut Service| regroup_until(service.join().await?, 3).await;
        for _ in 0..2 {
            let mut worlds = join_all(replicas.iter_mut().map(form)).await.into_iter().map(Result::unwrap);
            let last = worlds.next().unwrap();
            join_all(worlds.map(Comm::leave)).await.into_iter().for_each(Result::unwrap);
            assert_eq!(
                last.regroup().await.unwrap_err().cause(),
                &Cause::Minority { reachable: 1, members: 3 }
            );
        }
    });
}

#[test]
fn a_service_names_what_is_wrong_with_its_names() {
    block_on(async {
        let secret = Secret::generate().unwrap();
        assert_error(
            rankwise::service(&secret, &["localhost:1", "localhost"], 0).await,
            &["\"localhost\"", "HOST:PORT"],
        );
        assert_error(
            rankwise::service(&secret, &["localhost:1", " LocalHost:1"], 0).await,
            &["localhost:1 twice"],
        );
        assert_error(rankwise::service(&secret, &["localhost:1"], 1).await, &["`me` is 1"]);
    });
}

#[test]
fn resilient_loses_rank_0_takes_in_another_and_converges() {
    let folder = tempfile::tempdir().unwrap();
    let (example, ticket) = (program("examples/resilient"), folder.path().join("ticket"));
    let job = Running::start(launcher(["-n", "4", "--keep-going"]).args([&example, &ticket]));
    job.await_text("epoch 2 on 4 ranks", 1);
    let printed = job.printed();
    let victim = printed.lines().find_map(|line| line.strip_prefix("rank 0 is process ")).unwrap();
    finish(Command::new("kill").args(["-9", victim])).success();
    job.await_text(" on 3 ranks", 1);
    let joined = finish(
        Command::new(program("rankwise")).args(["join", "--ticket-file"]).args([&ticket, &example, &ticket]),
    );
    let converged = "converged on 4 ranks: [1.500, -2.000, 0.500, 3.000]";
    assert_holds(&joined.success(), &["rank 3 is process", converged]);
    assert_eq!(job.finish().success().matches(converged).count(), 3);
}

fn request(replica: &Running, method: &str) -> String {
    replica.await_text("serving on", 1);
    let printed = replica.printed();
    let mut stream =
        TcpStream::connect(printed.lines().find_map(|line| line.strip_prefix("serving on ")).unwrap())
            .unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    write!(stream, "{method} / HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

#[test]
fn service_keeps_its_sum_while_each_replica_restarts_or_is_killed() {
    let (folder, names) = (tempfile::tempdir().unwrap(), names(19_200, 4).join(","));
    let secret = folder.path().join("secret");
    Secret::create_file(&secret).unwrap();
    let start = |me: usize| {
        let mut command = Command::new(program("examples/service"));
        command
            .args(["--names", &names, "--me", &me.to_string(), "--http", "127.0.0.1:0", "--secret"])
            .arg(&secret);
        Running::start(command.env("RANKWISE_PEER_TIMEOUT", "3"))
    };
    let await_sum = |replicas: &[Running], sum: usize| {
        let (began, right) = (Instant::now(), format!("{sum} on 4 replicas\n"));
        while let Some(wrong) =
            replicas.iter().map(|replica| request(replica, "GET")).find(|got| *got != right)
        {
            assert!(began.elapsed() < Duration::from_secs(40), "{wrong:?} is not {right:?}");
            sleep(Duration::from_millis(50));
        }
    };
    let (mut replicas, mut sum): (Vec<_>, _) = ((0..4).map(start).collect(), 0);
    for (me, signal) in [(0, "INT"), (1, "INT"), (2, "INT"), (3, "INT"), (0, "KILL"), (2, "KILL")] {
        sum += replicas.iter().inspect(|replica| _ = request(replica, "POST")).count();
        await_sum(&replicas, sum);
        if signal == "INT" {
            request(&replicas[me], "POST");
            sum += 1;
        }
        replicas[me].signal(signal);
        assert_eq!(replicas.remove(me).finish().status, (signal == "INT").then_some(0));
        replicas.insert(me, start(me));
        await_sum(&replicas, sum);
    }
}
