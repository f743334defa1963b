//! Measures the network when a job starts, so that its first collectives are already good.
//!
//! Round trips show which ranks share a site. Then one rank of each site sends to the next site's
//! until the path's rate shows. A job within one site measures nothing more.

use std::time::Duration;

use rankwise_collectives::{Location, Map};
use rankwise_net::{Assumption, PathKind, PathState, Roster};
use serde::{Deserialize, Serialize};

use crate::{Comm, Result, Serde, driver::Rank};

/// Ranks are at one site if their round trip is shorter than this.
const SITE: Duration = Duration::from_millis(2);
const SHORT: Duration = Duration::from_millis(30);
/// Each flight may be eight times the last, so this many reach any rate.
const MOST_FLIGHTS: usize = 5;
/// Rates that differ by more call for measuring the other way round too. That shows whose link is slow,
/// or that a reading was low, which would hold every exchange back.
const UNEVEN: f64 = 1.15;
const FLIGHT: u32 = 0;
const LANDED: u32 = 1;

/// What one site's first rank saw of the path to another's.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Reading {
    from: usize,
    to: usize,
    bandwidth: f64,
    room: Duration,
    packets: f64,
    lost: f64,
}

/// Gives the actor a map that is the same on every rank. `peers` are those that this rank is connected to.
pub(super) async fn survey(comm: &mut Comm, rank: &Rank, roster: &Roster, peers: &[usize]) -> Result<()> {
    let mut locations = locate(comm, rank, roster, peers).await?;
    let leaders: Vec<_> = (0..locations.len()).filter(|&peer| locations[peer].site == peer).collect();
    if leaders.len() == 1 {
        adopt(rank, locations, 1.0);
        return Ok(());
    }
    let mut readings = measure(comm, rank, &leaders, 1).await?;
    let rates = || readings.iter().map(|reading| reading.bandwidth);
    if leaders.len() > 2 && rates().fold(0.0, f64::max) > UNEVEN * rates().fold(f64::MAX, f64::min) {
        readings.extend(measure(comm, rank, &leaders, leaders.len() - 1).await?);
    }
    let best = |keep: &dyn Fn(&Reading) -> bool| {
        readings.iter().filter(|&r| keep(r)).map(|r| r.bandwidth).fold(1.0, f64::max)
    };
    let (up, down) =
        (|site| best(&|reading| reading.from == site), |site| best(&|reading| reading.to == site));
    let total = |part: fn(&Reading) -> f64| readings.iter().map(part).sum::<f64>();
    let (home, loss) =
        (locations[rank.me].site, loss_rate(total(|reading| reading.lost), total(|reading| reading.packets)));
    let at_home = readings.iter().filter(|reading| reading.from == home || reading.to == home);
    let room = at_home.map(|reading| reading.room).min().unwrap_or_default();
    for (peer, location) in locations.iter_mut().enumerate() {
        location.bandwidth = up(location.site).min(down(location.site));
        if location.site != home {
            let capacity = up(home).min(down(location.site));
            rank.lock().node.peers.network.assume(peer, Assumption { capacity, loss, room });
        }
    }
    adopt(rank, locations, (down(home) / up(home)).min(1.0));
    Ok(())
}

fn adopt(rank: &Rank, locations: Vec<Location>, asymmetry: f64) {
    tracing::debug!(rank = rank.me, "the network is {locations:?}");
    rank.lock().actor.set_atlas(Map::new(locations), asymmetry);
}

/// Parity starts after a path's first losses and hides the rest, so any real loss counts as at least 1%.
fn loss_rate(lost: f64, packets: f64) -> f64 {
    if lost < 2.0 { 0.0 } else { (lost / packets).max(0.01) }
}

/// Finds each rank's host and site, named by their first ranks, and its latency.
async fn locate(comm: &mut Comm, rank: &Rank, roster: &Roster, peers: &[usize]) -> Result<Vec<Location>> {
    let times: Vec<_> =
        peers.iter().filter_map(|&peer| Some((rank.lock().node.peers.round_trip(peer)?, peer))).collect();
    let is_relayed =
        |peer: usize| rank.lock().node.peers.path(peer).is_some_and(|path| path.kind == PathKind::Relayed);
    let relayed = peers.iter().filter(|&&peer| is_relayed(peer)).count();
    // However short a relayed path is, its rate must be measured.
    let near: Vec<_> = times
        .iter()
        .filter(|&&(time, peer)| time < SITE && !is_relayed(peer))
        .map(|&(_, peer)| peer)
        .collect();
    let latency = times.iter().map(|(time, _)| time.as_secs_f64() / 2.0).fold(0.0, f64::max);
    let all = comm.allgather(Serde((near, latency, rank.crowding, relayed))).await?;
    let hosts = roster.hosts();
    // An emulated link puts ranks far apart even on one host.
    let mut sites = if rank.is_emulated { (0..all.len()).collect() } else { hosts.clone() };
    for (from, to) in
        all.iter().enumerate().flat_map(|(from, (near, ..))| near.iter().map(move |&to| (from, to)))
    {
        let (one, other) = (sites[from], sites.get(to).copied().unwrap_or(sites[from]));
        if one != other {
            sites.iter_mut().filter(|site| **site == one.max(other)).for_each(|site| *site = one.min(other));
        }
    }
    let host = |peer: usize| if sites[hosts[peer]] == sites[peer] { hosts[peer] } else { sites[peer] };
    // In a large job, most ranks have timed no far path themselves.
    let mut latencies = vec![0.0f64; all.len()];
    for (&site, (_, latency, ..)) in sites.iter().zip(&all) {
        latencies[site] = latencies[site].max(*latency);
    }
    let locate = |(peer, &site): (usize, &usize)| Location {
        host: host(peer),
        site,
        bandwidth: 0.0,
        latency: latencies[site],
        crowding: all[peer].2,
        relayed: all[peer].3,
    };
    Ok(sites.iter().enumerate().map(locate).collect())
}

/// Has each leader measure the path to the one `shift` places on, and gives all readings.
async fn measure(comm: &mut Comm, rank: &Rank, leaders: &[usize], shift: usize) -> Result<Vec<Reading>> {
    let mut reading = None;
    if let Some(at) = leaders.iter().position(|&leader| leader == rank.me) {
        let [to, from] = [shift, leaders.len() - shift].map(|shift| leaders[(at + shift) % leaders.len()]);
        reading = Some(
            futures::future::try_join(send_flights(comm, rank, to), answer_flights(comm, from)).await?.0,
        );
    }
    Ok(comm.allgather(Serde(reading)).await?.into_iter().flatten().collect())
}

async fn send_flights(comm: &Comm, rank: &Rank, to: usize) -> Result<Reading> {
    let state = || rank.lock().node.peers.network.path_state(to).unwrap_or_default();
    // The handshakes may still have filled a short path's queue when it was timed.
    let is_short = rank.lock().node.peers.round_trip(to) < Some(SHORT);
    for _ in 0..2 * usize::from(is_short) {
        comm.send(to, FLIGHT, [0u8]).await?;
        comm.recv::<[u8; 0]>(to, LANDED).await?;
    }
    // The flight that fills the path loses packets for that reason.
    let mut unfilled = state();
    for _ in 0..MOST_FLIGHTS {
        comm.send(to, FLIGHT, vec![0u8; unfilled.window.max(1)]).await?;
        comm.recv::<[u8; 0]>(to, LANDED).await?;
        match state() {
            PathState { is_measured: true, .. } => break,
            state => unfilled = state,
        }
    }
    comm.send(to, FLIGHT, [0u8; 0]).await?;
    let (PathState { capacity, room, .. }, PathState { packets, lost, .. }) = (state(), unfilled);
    Ok(Reading { from: rank.me, to, bandwidth: capacity, room, packets, lost })
}

async fn answer_flights(comm: &Comm, from: usize) -> Result<()> {
    // An empty flight is the last.
    while comm.recv::<Vec<u8>>(from, FLIGHT).await?.1.count > 0 {
        comm.send(from, LANDED, [0u8; 0]).await?;
    }
    Ok(())
}
