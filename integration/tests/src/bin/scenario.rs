//! Rank programs for the tests that need real processes. The first argument names one.

use std::{
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use rankwise::{Comm, Result, op::Sum};
use tokio::time::sleep;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments[0] == "early" && std::env::var("RANKWISE_RANK").unwrap() == "1" {
        end(&arguments[1]);
    }
    let mut world = match arguments[0].as_str() {
        "host" => host(&arguments[1]).await?,
        "join" => join(&arguments[1]).await?,
        _ => rankwise::init().await?,
    };
    match arguments[0].as_str() {
        "sum" | "host" | "join" | "early" => {
            println!("{} of {}: {}", world.rank(), world.size(), world.allreduce(world.rank(), Sum).await?)
        }
        "barrier" => world.barrier().await?,
        "survive" => world = survive(world, &arguments[1..]).await?,
        "mourn" => mourn(&mut world).await?,
        "stuck" => stuck(&mut world).await?,
        "last-message" => last_message(&world).await?,
        "no-shutdown" => return last_message(&world).await,
        "idle" => idle(&mut world).await?,
        "flood" => flood(&world).await?,
        "network" => network(&mut world).await?,
        "slowdown" => slowdown(&mut world).await?,
        "footprint" => footprint(&mut world).await?,
        "signal" => signal(&mut world, &arguments[1]).await?,
        "lines" => lines(&mut world).await?,
        "sleep" => sleep_or_wait(&mut world).await?,
        "input" => input(&world).await,
        "arguments" => println!("{:?} {:?}", &arguments[1..], std::env::var("VALUE").unwrap()),
        "paths" => paths(&mut world, arguments[1].as_ref()).await?,
        "fail" => fail(&mut world, &arguments[1]).await?,
        other => panic!("there is no scenario {other:?}"),
    }
    let (rank, before) = (world.rank(), processor_seconds("self"));
    world.shutdown().await?;
    if arguments[0] == "idle" && rank > 0 {
        println!("shutdown {}", processor_seconds("self") - before);
    }
    Ok(())
}

async fn last_message(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        world.send(1, 0, vec![7u8; 50_000]).await?;
    } else {
        sleep(Duration::from_secs(2)).await;
        println!(
            "got {}",
            world.recv::<Vec<u8>>(0, 0).await?.0.iter().map(|&byte| u32::from(byte)).sum::<u32>()
        );
    }
    Ok(())
}

/// Keeps the other ranks waiting 10 s in a receive, in a barrier and in shutdown.
async fn idle(world: &mut Comm) -> Result<()> {
    let nap = || sleep(Duration::from_secs(10));
    if world.rank() == 0 {
        // The agent is this process's parent, and the launcher is the agent's.
        let agent = stat("self", 4);
        let launch = || processor_seconds(&agent) + processor_seconds(&stat(&agent, 4));
        let before = launch();
        nap().await;
        println!("launcher {}", launch() - before);
        for to in 1..world.size() {
            world.send(to, 0, 1u8).await?;
        }
        nap().await;
        world.barrier().await?;
        nap().await;
    } else {
        let before = processor_seconds("self");
        world.recv::<u8>(0, 0).await?;
        let between = processor_seconds("self");
        world.barrier().await?;
        println!("recv {}\nbarrier {}", between - before, processor_seconds("self") - between);
    }
    Ok(())
}

async fn flood(world: &Comm) -> Result<()> {
    let began = std::time::Instant::now();
    if world.rank() == 1 {
        sleep(Duration::from_secs(10)).await;
    }
    for number in 0..1_000_000u64 {
        if world.rank() == 0 {
            world.send(1, 0, [number; 128]).await?;
        } else {
            assert_eq!(world.recv::<[u64; 128]>(0, 0).await?.0, [number; 128]);
        }
    }
    println!("{} {}", began.elapsed().as_secs(), kilobytes("VmHWM:"));
    Ok(())
}

/// Prints the kilobytes that the largest rank holds, once it has sent much to all others and is idle.
async fn footprint(world: &mut Comm) -> Result<()> {
    // The buffers stay and are left out, as the allocator might keep them if they were freed.
    let (mut parts, mut sum) = (vec![1u8; world.size() << 18], vec![1u8; 8 << 20]);
    world.alltoall(&mut parts[..]).await?;
    world.allreduce(&mut sum[..], Sum).await?;
    sleep(Duration::from_secs(3)).await;
    let held = kilobytes("VmRSS:") - (parts.len() + sum.len()) as u64 / 1024;
    world.reduce(0, held, rankwise::op::Max).await?.inspect(|most| println!("{most}"));
    Ok(())
}

/// Rank 1 sends itself a signal, and rank 0 prints what becomes of a wait for it.
async fn signal(world: &mut Comm, name: &str) -> Result<()> {
    world.allreduce(vec![1u8; 1 << 20], Sum).await?;
    let process = world.broadcast(1, std::process::id()).await?.to_string();
    let kill = |name| std::process::Command::new("kill").args(["-s", name, &process]).output().unwrap();
    if world.rank() == 1 {
        kill(name);
    } else {
        println!("{}", world.recv::<u8>(1, 0).await.unwrap_err());
    }
    if name == "STOP" {
        kill("CONT");
    }
    Ok(())
}

fn kilobytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Prints each rank's site, and the slowest and the fastest link in Mbit/s.
async fn network(world: &mut Comm) -> Result<()> {
    let (network, site) = (world.network(), world.split_by_site()?.allgather(world.rank()).await?);
    let rates = || network.iter().map(|location| (location.bandwidth * 8e-6) as usize);
    if world.rank() == 0 {
        println!("{site:?} {} {}", rates().min().unwrap(), rates().max().unwrap());
    }
    Ok(())
}

/// Reduces on two communicators until the map has followed a fall in every link's rate, and on.
async fn slowdown(world: &mut Comm) -> Result<()> {
    let (at_first, mut other, mut calls_since) = (world.network()[0].bandwidth, world.channel("other")?, 0);
    while calls_since < 5 {
        let sums = [
            world.allreduce(vec![1u8; 1 << 20], Sum).start(),
            other.allreduce(vec![1u8; 99_999], Sum).start(),
        ];
        for sum in sums {
            assert!(sum.await?.iter().all(|&sum| usize::from(sum) == world.size()));
        }
        let followed = world.network().iter().all(|location| location.bandwidth < at_first / 3.0);
        calls_since += usize::from(world.allreduce(followed, rankwise::op::And).await?);
    }
    Ok(())
}

/// Writes each line in two pieces, and does not end the last. Then rank 1 crashes.
async fn lines(world: &mut Comm) -> Result<()> {
    let mut output = std::io::stdout();
    for number in 0..10_000 {
        for piece in
            [format!("{} ", world.rank()), format!("{number}{}", if number < 9999 { "\n" } else { "" })]
        {
            output.write_all(piece.as_bytes()).and_then(|()| output.flush()).unwrap();
        }
    }
    world.barrier().await?;
    if world.rank() == 1 {
        eprint!("last words");
        end("abort");
    }
    world.barrier().await
}

async fn fail(world: &mut Comm, how: &str) -> Result<()> {
    if world.rank() == 1 { end(how) } else { world.barrier().await }
}

fn end(how: &str) -> ! {
    match how {
        "exit" => std::process::exit(3),
        "abort" => std::process::abort(),
        // Rust's own handler would let a signal that no fault has caused pass.
        #[cfg(unix)]
        "segv" => panic!(
            "{}",
            std::os::unix::process::CommandExt::exec(
                std::process::Command::new("sh").args(["-c", "kill -SEGV $$"])
            )
        ),
        _ => panic!("rank 1 gives up"),
    }
}

async fn sleep_or_wait(world: &mut Comm) -> Result<()> {
    println!("ready");
    if world.rank() == 0 {
        sleep(Duration::from_secs(100)).await;
    }
    world.barrier().await
}

/// Prints the length and the sum of standard input, which rank 0 reads late.
async fn input(world: &Comm) {
    if world.rank() == 0 {
        sleep(Duration::from_secs(2)).await;
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).unwrap();
    let sum = bytes.iter().zip(1u64..).fold(0u64, |sum, (&byte, at)| sum.wrapping_add(at * u64::from(byte)));
    println!("{} {} {sum}", world.rank(), bytes.len());
}

/// Exchanges checked data until the file is there. After each round rank 1 prints its path to rank 2.
async fn paths(world: &mut Comm, stop: &Path) -> Result<()> {
    println!("relayed at first: {}", world.network()[world.rank()].relayed);
    for round in 0.. {
        let got = world.alltoall(vec![round + world.rank(); 10_000 * world.size()]).await?;
        assert!(got.iter().enumerate().all(|(index, &value)| value == round + index / 10_000));
        if world.rank() == 1 {
            println!("round {:?}", world.path(2).unwrap().kind);
        }
        if world.allreduce(stop.exists(), rankwise::op::Or).await? {
            break;
        }
    }
    Ok(())
}

/// Sums and recovers until this many ranks are left, and prints every group that it was in. The ranks in the
/// arguments that follow kill themselves, as `RANK:MICROSECONDS` says.
async fn survive(mut world: Comm, arguments: &[String]) -> Result<Comm> {
    let (me, left, mut groups) = (world.rank(), arguments[0].parse().unwrap(), Vec::new());
    world.barrier().await.ok();
    if let Some(delay) = arguments[1..].iter().find_map(|victim| victim.strip_prefix(&format!("{me}:"))) {
        let script = format!("sleep {}; kill -9 $PPID", delay.parse::<f64>().unwrap() / 1e6);
        let mut killer = std::process::Command::new("sh").args(["-c", &script]).spawn().unwrap();
        std::thread::spawn(move || killer.wait());
    }
    eprintln!("ready {me} {}", std::process::id());
    for round in 0.. {
        let sums = world.allreduce(vec![me + round; 1 << (round % 16)], Sum).await;
        let right: usize = world.group().members().map(|member| member + round).sum();
        assert!(sums.iter().flatten().all(|&sum| sum == right));
        if let Err(error) = &sums {
            eprintln!("{error}");
            world.revoke();
        }
        let agreement = world.agree(sums.is_ok().into()).await?;
        if agreement.flags == 0 || !agreement.absent.is_empty() {
            world = world.shrink().await?;
            groups.push((round, world.group()));
        } else if world.size() == left {
            break;
        }
    }
    println!("{groups:?}");
    Ok(world)
}

/// Rank 3 is killed at an agreed time, and the others print how many seconds later they know.
async fn mourn(world: &mut Comm) -> Result<()> {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap();
    let due = Duration::from_secs_f64(world.broadcast(0, now().as_secs_f64() + 0.3).await?);
    if world.rank() == 3 {
        sleep(due.saturating_sub(now())).await;
        std::process::Command::new("sh").args(["-c", "kill -9 $PPID"]).status().unwrap();
    }
    world.recv::<u8>(3, 0).await.unwrap_err();
    println!("{}", (now() - due).as_secs_f64());
    world.agree(0).await.map(drop)
}

/// Ranks wait for each other in several ways, until they give up.
async fn stuck(world: &mut Comm) -> Result<()> {
    let (mut other, time) = (world.channel("other")?, Duration::from_secs(4));
    match world.rank() {
        0 => drop(tokio::time::timeout(time, world.recv::<u8>(1, 7)).await),
        1 => {
            world.send(0, 8, [1.5f32; 3]).await?;
            let (_send, barrier) = (world.send(0, 7, 0u8), other.barrier());
            sleep(time).await;
            return barrier.await;
        }
        _ => {}
    }
    other.barrier().await
}

async fn host(ticket_file: &str) -> Result<Comm> {
    let lobby = rankwise::host(3).await?;
    std::fs::write(ticket_file, lobby.ticket().reveal()).unwrap();
    eprintln!("waiting");
    lobby.world().await
}

/// With `IMPATIENT`, it gives up once before it joins for good.
async fn join(ticket_file: &str) -> Result<Comm> {
    let ticket = std::fs::read_to_string(ticket_file).unwrap().parse()?;
    if std::env::var_os("IMPATIENT").is_some() {
        assert!(tokio::time::timeout(Duration::from_secs(1), rankwise::join(&ticket)).await.is_err());
        eprintln!("gave up");
    }
    rankwise::join(&ticket).await
}

/// A field of a process's `stat` file, counted from 1.
fn stat(process: &str, field: usize) -> String {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(field - 3)).unwrap_or("0").into()
}

fn processor_seconds(process: &str) -> f64 {
    [14, 15].iter().map(|&field| stat(process, field).parse::<f64>().unwrap() / 100.0).sum()
}
