//! `rankwise doctor`: tries the path between each two ranks.
//!
//! It makes no collective call, since some pairs may not connect.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use rankwise::{Comm, PathInfo, PathKind, Serde, Settings};

const GREETING: u32 = 0;
const FLIGHT: u32 = 1;
const PATH: u32 = 2;
const LINES: u32 = 3;
const PINGS: usize = 5;
/// Flights grow until one takes this many round trips and this long, or is this large.
const ENOUGH: (u32, Duration, usize) = (8, Duration::from_millis(100), 32 << 20);

/// A line of the table, and whether its pair works.
type Finding = (String, bool);

pub async fn run() -> Result<ExitCode> {
    Settings::from_env()?.diagnosing().run(2, examine).await?;
    Ok(ExitCode::SUCCESS)
}

async fn examine(world: Comm) -> Result<()> {
    let (me, mut findings) = (world.rank(), Vec::new());
    // All ranks take the pairs in one order, so none waits in a circle.
    for peer in 0..me {
        answer(&world, peer).await.ok();
    }
    for peer in me + 1..world.size() {
        let failed =
            |error: rankwise::Error| (format!("{me:>4} {peer:>4}  FAILED: {}", error.cause()), false);
        findings.push(measure(&world, peer).await.map_or_else(failed, |line| (line, true)));
    }
    if me == 0 {
        println!("rank rank  {:<13} {:>12} {:>15} {:>6}  hosts", "path", "round trip", "rate", "MTU");
        for peer in 1..world.size() {
            findings.extend(
                world.recv::<Serde<Vec<Finding>>>(peer, LINES).await.into_iter().flat_map(|(got, _)| got.0),
            );
        }
    }
    // A rank that cannot reach rank 0 speaks for itself.
    if me == 0 || world.send(0, LINES, Serde(&findings)).await.is_err() {
        findings.iter().for_each(|(line, _)| println!("{line}"));
    }
    // No rank may end the job before the others have printed.
    let parting = world.shutdown().await;
    let failures = findings.iter().filter(|(_, works)| !works).count();
    anyhow::ensure!(failures == 0, "pairs that cannot connect: {failures}");
    Ok(parting?)
}

async fn greet(world: &Comm, peer: usize) -> rankwise::Result<[String; 2]> {
    let own = gethostname::gethostname().to_string_lossy().into_owned();
    let (Serde(theirs), _) =
        world.send_recv::<Serde<String>, _, _, _>(peer, GREETING, Serde(&own), peer, GREETING).await?;
    Ok([own, theirs.escape_debug().to_string()])
}

async fn measure(world: &Comm, peer: usize) -> rankwise::Result<String> {
    let [own_host, their_host] = greet(world, peer).await?;
    let fly = async |len: usize| {
        let (data, began) = (vec![1u8; len], Instant::now());
        world.send(peer, FLIGHT, data).await?;
        world.recv::<[u8; 0]>(peer, FLIGHT).await.map(|_| began.elapsed())
    };
    let (mut round_trip, mut len, mut rate) = (Duration::MAX, 16 << 10, 0.0f64);
    for _ in 0..PINGS {
        round_trip = round_trip.min(fly(1).await?);
    }
    loop {
        let time = fly(len).await?;
        // A short flight's time is mostly its round trip, whose error would swamp the rest.
        rate = rate.max(len as f64 * 8e-6 / time.saturating_sub(round_trip).max(time / 2).as_secs_f64());
        if time > (round_trip * ENOUGH.0).max(ENOUGH.1) || len >= ENOUGH.2 {
            break;
        }
        len *= 2;
    }
    world.send(peer, FLIGHT, [0u8; 0]).await?;
    let (Serde(theirs), _) = world.recv::<Serde<Option<PathInfo>>>(peer, PATH).await?;
    let path = world.path(peer).into_iter().chain(theirs).max_by_key(|path| path.kind);
    let kind = match path.map(|path| path.kind) {
        Some(PathKind::SharedMemory) => "shared memory",
        Some(PathKind::Direct) => "direct",
        Some(PathKind::Punched) => "punched",
        Some(PathKind::Relayed) => "relayed",
        _ => "unknown",
    };
    let mtu = path.and_then(|path| path.mtu).map_or("-".into(), |mtu| mtu.to_string());
    let (me, time) = (world.rank(), round_trip.as_secs_f64() * 1e3);
    Ok(format!(
        "{me:>4} {peer:>4}  {kind:<13} {time:>9.3} ms {rate:>8.1} Mbit/s {mtu:>6}  {own_host}, {their_host}"
    ))
}

async fn answer(world: &Comm, peer: usize) -> rankwise::Result<()> {
    greet(world, peer).await?;
    // An empty flight is the last.
    while world.recv::<Vec<u8>>(peer, FLIGHT).await?.1.count > 0 {
        world.send(peer, FLIGHT, [0u8; 0]).await?;
    }
    world.send(peer, PATH, Serde(world.path(peer))).await.map(drop)
}
