//! Rank programs for the tests that need real processes. The first argument names one.

use std::{io::Write, time::Duration};

use rankwise::{Comm, Result, op::Sum};
use tokio::time::sleep;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut world = rankwise::init().await?;
    match arguments[0].as_str() {
        "sum" => {
            println!("{} of {}: {}", world.rank(), world.size(), world.allreduce(world.rank(), Sum).await?)
        }
        "last-message" => last_message(&world).await?,
        "no-shutdown" => return last_message(&world).await,
        "idle" => idle(&mut world).await?,
        "flood" => flood(&world).await?,
        "network" => network(&mut world).await?,
        "slowdown" => slowdown(&mut world).await?,
        "footprint" => footprint(&mut world).await?,
        "signal" => signal(&mut world, &arguments[1]).await?,
        "lines" => lines(&world),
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

/// Writes each line in two pieces, and does not end the last.
fn lines(world: &Comm) {
    let mut output = std::io::stdout();
    for number in 0..2000 {
        for piece in
            [format!("{} ", world.rank()), format!("{number}{}", if number < 1999 { "\n" } else { "" })]
        {
            output.write_all(piece.as_bytes()).and_then(|()| output.flush()).unwrap();
        }
    }
}

async fn fail(world: &mut Comm, how: &str) -> Result<()> {
    match how {
        _ if world.rank() != 1 => world.barrier().await,
        "exit" => std::process::exit(3),
        "abort" => std::process::abort(),
        _ => panic!("rank 1 gives up"),
    }
}

/// A field of a process's `stat` file, counted from 1.
fn stat(process: &str, field: usize) -> String {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(field - 3)).unwrap_or("0").into()
}

fn processor_seconds(process: &str) -> f64 {
    [14, 15].iter().map(|&field| stat(process, field).parse::<f64>().unwrap() / 100.0).sum()
}
