//! Runs a random mix of operations for a long time, checks every result, and fails if anything leaks.
//!
//! usage: soak SECONDS
//!
//! Rank 0 prints the most that any rank holds, ten times. Flat means that the last third has no more threads or
//! descriptors than the first, and at most a tenth more memory. It reads those from Linux's `/proc`.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use rankwise::{
    Any, Comm, Laid, Layout, Parts, Serde, block_on,
    op::{Max, Or, Sum},
};

const SAMPLES: usize = 10;
const KINDS: usize = 12;

/// Resident kilobytes, threads and descriptors.
fn holdings() -> Result<[usize; 3]> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |name| {
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
    };
    Ok([
        field("VmRSS:").context("no VmRSS")?,
        field("Threads:").context("no Threads")?,
        fs::read_dir("/proc/self/fd")?.count(),
    ])
}

/// All ranks make the same choices, from the round's number.
fn step(world: &mut Comm, round: u64) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(round);
    let (me, size) = (world.rank(), world.size());
    let (next, before, root) = ((me + 1) % size, (me + size - 1) % size, random.usize(..size));
    let magnitude = random.u32(1..=17);
    let len = random.usize(1..1 << magnitude);
    let of = |rank: usize| (0..len as u64).map(|index| round + index * (rank as u64 + 1)).collect::<Vec<_>>();
    let sum = |ranks: &mut dyn Iterator<Item = usize>| {
        ranks
            .map(of)
            .fold(vec![0; len], |sum, next| sum.iter().zip(next).map(|(sum, next)| sum + next).collect())
    };
    Ok(match random.usize(..KINDS) {
        0 => world.allreduce(of(me), Sum).wait()? == sum(&mut (0..size)),
        1 => world.broadcast(root, (me == root).then(|| of(root))).wait()? == of(root),
        2 => world.scan(of(me), Sum).start().wait()? == sum(&mut (0..=me)),
        3 => world.allgather(Serde(of(me))).wait()? == (0..size).map(of).collect::<Vec<_>>(),
        4 => {
            let parts = Parts::new(of(me).repeat(size), vec![len; size]);
            world.alltoallv(parts).wait()?.into_vec() == (0..size).flat_map(of).collect::<Vec<_>>()
        }
        5 => world.send_recv::<Vec<u64>, _, _, _>(next, 1, of(me), before, 1).wait()?.0 == of(before),
        6 => {
            let mut half = world.split(Some(me as u64 % 2), 0).wait()?.context("no communicator")?;
            half.allreduce(of(me), Sum).wait()? == sum(&mut (me % 2..size).step_by(2))
        }
        7 => {
            let requests: Vec<_> = (0..8).map(|_| world.reduce(root, of(me), Sum).start()).collect();
            let right = (me == root).then(|| sum(&mut (0..size)));
            requests
                .into_iter()
                .try_fold(true, |all, request| request.wait().map(|got| all && got == right))?
        }
        8 => {
            let mut plan =
                world.persistent((of(me), vec![0; len]), |comm, data| comm.allreduce(data, Sum))?;
            (0..2).try_for_each(|_| plan.start().and_then(|()| block_on(plan.finish())))?;
            plan.into_inner()?.1 == sum(&mut (0..size))
        }
        9 => {
            let (every_other, mut data) = (Layout::of::<u64>().strided(len.div_ceil(2), 1, 2)?, of(me));
            world.broadcast(root, Laid::new(&mut data[..], &every_other)).wait()?;
            let both = [of(root), of(me)];
            data.iter().enumerate().all(|(index, &value)| value == both[index % 2][index])
        }
        10 => {
            world.recv::<Vec<u64>>(Any, 2).start().cancel();
            let receive = world.recv::<Vec<u64>>(before, 2).start();
            world.send_synchronous(next, 2, of(me)).wait()?;
            receive.wait()?.0 == of(before)
        }
        _ => {
            let joined = world.allreduce_with(Serde(me.to_string()), |left, right| left + &right).start();
            joined.wait()? == (0..size).map(|rank| rank.to_string()).collect::<String>()
        }
    })
}

fn main() -> Result<()> {
    let seconds: f64 = std::env::args().nth(1).context("usage: soak SECONDS")?.parse()?;
    let (mut world, began, mut samples) = (block_on(rankwise::init())?, Instant::now(), Vec::new());
    for round in 0.. {
        ensure!(step(&mut world, round)?, "round {round} gave rank {} a wrong result", world.rank());
        let is_due = began.elapsed().as_secs_f64() > seconds * (samples.len() + 1) as f64 / SAMPLES as f64;
        if round % 8 == 0 && world.allreduce(is_due, Or).wait()? {
            let most @ [memory, threads, descriptors] = world.allreduce(holdings()?, Max).wait()?;
            if world.rank() == 0 {
                println!("{round} rounds: {memory} kB, {threads} threads, {descriptors} descriptors");
            }
            samples.push(most);
        }
        if samples.len() == SAMPLES {
            break;
        }
    }
    block_on(world.shutdown())?;
    let most =
        |samples: &[[usize; 3]], what: usize| samples.iter().map(|sample| sample[what]).max().unwrap_or(0);
    for (what, (name, tenths)) in
        [("memory", 11), ("threads", 10), ("descriptors", 10)].into_iter().enumerate()
    {
        let (first, last) =
            (most(&samples[..SAMPLES / 3], what), most(&samples[SAMPLES - SAMPLES / 3..], what));
        ensure!(last * 10 <= first * tenths, "{name} grew from {first} to {last}");
    }
    Ok(())
}
