//! A random program, the same on all ranks, and the troubles that befall it.

use std::{cell::RefCell, pin::pin, sync::Arc, time::Duration};

use fastrand::Rng;
use futures::future::{Either, join, select};

use super::{machine::sleep, wire::Weather};
use crate::{
    Agreement, Cause, Comm, Kind, Operation, Parts, Result, Settings, Work, op::Sum, start::Session,
};

const KINDS: [Kind; 12] = {
    use Kind::*;
    [
        Barrier,
        Broadcast,
        Scatter,
        Gather,
        Allgather,
        Allgatherv,
        Alltoall,
        Alltoallv,
        Reduce,
        Allreduce,
        ReduceScatter,
        Scan,
    ]
};

#[derive(Debug, Clone)]
pub enum Trouble {
    Kill(usize),
    /// Its launcher tells those whom it can reach.
    Obituary(usize),
    /// For each rank, a bit for each that it no longer hears.
    Cut(Vec<u32>),
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// A collective, or else a message to the rank `root` places on.
    kind: Option<Kind>,
    algorithm: usize,
    root: usize,
    count: usize,
    is_started: bool,
    /// The rank that drops a collective after this time. Sends and receives are dropped, and tried again, by all.
    pub impatience: Option<(usize, Duration)>,
}

#[derive(Debug)]
pub struct Script {
    pub seed: u64,
    pub ranks: usize,
    pub settings: Settings,
    pub weather: Weather,
    /// Each round ends with an agreement.
    pub rounds: Vec<Vec<Step>>,
    /// In the order of their times.
    pub troubles: Vec<(Duration, Trouble)>,
    pub troubles_start: bool,
    /// Whether a cut lasts long enough that ranks may be lost to it.
    pub has_partition: bool,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(!seed);
        let (ranks, delay) =
            (random.usize(2..=5), Duration::from_micros(pick(random, [100, 600, 600, 3000])));
        let bytes_per_second = if delay.as_micros() < 1000 { 1e8 } else { 1e6 };
        let [loss, duplication, reordering] = [(); 3].map(|()| pick(random, [0.0, 0.0, 0.01, 0.08]));
        let step = |random: &mut Rng| Step {
            kind: KINDS.get(random.usize(..KINDS.len() + 5)).copied(),
            algorithm: random.usize(..12),
            root: random.usize(..60),
            count: pick(random, [0, 1, 1, 7, 7, 300, 2500]),
            is_started: random.bool(),
            impatience: (random.u8(..6) == 0)
                .then(|| (random.usize(..ranks), delay.mul_f64(3.0 * random.f64()))),
        };
        let rounds = (0..3).map(|_| (0..random.usize(1..=4)).map(|_| step(random)).collect()).collect();
        let (mut troubles, mut has_partition) = (Vec::new(), false);
        let moment = |random: &mut Rng| {
            delay.mul_f64(40.0 * random.f64()) + Duration::from_secs(pick(random, [0, 0, 0, 15]))
        };
        for _ in 0..pick(random, [0, 0, 1, 1, 2, 3]) {
            let (rank, time) = (random.usize(..ranks), moment(random));
            troubles.push((time, Trouble::Kill(rank)));
            troubles.extend(random.bool().then(|| (time + delay * random.u32(..8), Trouble::Obituary(rank))));
        }
        if random.u8(..3) == 0 {
            let (side, time, seconds) =
                (random.u32(1..(1 << ranks) - 1), moment(random), pick(random, [0.1, 3.0, 15.2, 1e4]));
            // The side is deaf to the others, who may still hear it.
            let outside = if random.u8(..4) == 0 { 0 } else { side };
            let cut = (0..ranks).map(|rank| if side >> rank & 1 == 1 { !side } else { outside }).collect();
            troubles.extend([
                (time, Trouble::Cut(cut)),
                (time + Duration::from_secs_f64(seconds), Trouble::Cut(vec![0; ranks])),
            ]);
            has_partition = seconds > 5.0;
        }
        troubles.sort_by_key(|&(time, _)| time);
        Self {
            seed,
            ranks,
            settings: Settings::default().budget(pick(random, [0, 1 << 20])).wait_notice(None),
            weather: Weather { delay, bytes_per_second, loss, duplication, reordering },
            rounds,
            troubles,
            troubles_start: random.u8(..10) == 0,
            has_partition,
        }
    }
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// What one rank has seen.
#[derive(Debug, Default, PartialEq)]
pub struct Diary {
    pub has_begun: bool,
    pub right_results: usize,
    pub errors: Vec<Cause>,
    /// Each round's members, and what they agreed on.
    pub rounds: Vec<(Vec<usize>, Agreement)>,
    pub has_cancelled: bool,
    pub has_revoked: bool,
    pub has_failed: bool,
}

pub async fn run(script: &Script, session: Arc<Session>, diary: &RefCell<Diary>) {
    let outcome = async {
        let mut world = session.open_world().await?;
        diary.borrow_mut().has_begun = true;
        for (round, steps) in (0..).zip(&script.rounds) {
            world = play(world, round, steps, diary).await?;
        }
        world.shutdown().await
    };
    if let Err(error) = outcome.await {
        diary.borrow_mut().errors.push(error.cause().clone());
        diary.borrow_mut().has_failed = true;
        session.depart(Some("it ended with an error"), false).await.ok();
    }
}

async fn play(mut world: Comm, round: u64, steps: &[Step], diary: &RefCell<Diary>) -> Result<Comm> {
    let mut outcome = Ok(());
    for (index, step) in (0..).zip(steps) {
        let turn = Turn {
            step: *step,
            salt: 10 * round + index,
            members: world.group().members().collect(),
            me: world.rank(),
            diary,
        };
        outcome = if let Some(kind) = step.kind {
            turn.collective(&mut world, kind).await
        } else {
            turn.messages(&world).await
        };
        if let Err(error) = &outcome {
            diary.borrow_mut().errors.push(error.cause().clone());
            diary.borrow_mut().has_revoked = true;
            world.revoke();
            break;
        }
    }
    // Each rank clears a bit of its own, which shows whose flags count.
    let flags = !(2 << world.rank()) & !u64::from(outcome.is_err());
    let (next, agreement) = world.survivors("shrink", flags).await?;
    assert!(outcome.is_ok() || agreement.flags & 1 == 0);
    diary.borrow_mut().rounds.push((world.group().members().collect(), agreement));
    Ok(next)
}

/// One rank's part in one step.
struct Turn<'a> {
    step: Step,
    salt: u64,
    members: Vec<usize>,
    me: usize,
    diary: &'a RefCell<Diary>,
}

impl Turn<'_> {
    /// The model: what `rank` has as its part for `to`.
    fn part(&self, rank: usize, to: usize, count: usize) -> Vec<u64> {
        let key = ((self.salt * 8 + self.members[rank] as u64) * 8 + to as u64 + 1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (0..count as u64).map(|index| key.rotate_left(index as u32) ^ index).collect()
    }

    fn check(&self, got: &[u64], right: &[u64]) {
        assert!(
            got == right,
            "rank {} has a wrong result in step {}: {:?}",
            self.members[self.me],
            self.salt,
            self.step
        );
        self.diary.borrow_mut().right_results += 1;
    }

    async fn collective(&self, world: &mut Comm, kind: Kind) -> Result<()> {
        let (me, ranks, count, root) =
            (self.me, self.members.len(), self.step.count, self.step.root % self.members.len());
        world.context_mut().forced = Default::default();
        if let Some(algorithm) = kind.algorithms().nth(self.step.algorithm) {
            world.force(kind, algorithm)?;
        }
        let uneven = |from: usize, to: usize| count * ((from + 2 * to) % 3) / 2;
        let each = |part: &dyn Fn(usize) -> Vec<u64>| (0..ranks).flat_map(part).collect::<Vec<_>>();
        let (own, for_each) = (self.part(me, 0, count), each(&|to| self.part(me, to, count)));
        let from_each = |to| each(&|from| self.part(from, to, count));
        let sum = |below: usize, to| {
            let add = |sum: Vec<u64>, from| {
                sum.iter().zip(self.part(from, to, count)).map(|(a, b)| a.wrapping_add(b)).collect()
            };
            (0..below).fold(vec![0; count], add)
        };
        let at_root = |right: Vec<u64>| if me == root { right } else { Vec::new() };
        match kind {
            Kind::Barrier => self.expect(world.barrier().map(|()| Vec::new()), Vec::new()).await,
            Kind::Broadcast => {
                self.expect(world.broadcast(root, (me == root).then_some(own)), self.part(root, 0, count))
                    .await
            }
            Kind::Scatter => {
                self.expect(world.scatter(root, (me == root).then_some(for_each)), self.part(root, me, count))
                    .await
            }
            Kind::Gather => {
                self.expect(world.gather(root, own).map(Option::unwrap_or_default), at_root(from_each(0)))
                    .await
            }
            Kind::Allgather => self.expect(world.allgather(own), from_each(0)).await,
            Kind::Allgatherv => {
                let right = each(&|from| self.part(from, 0, uneven(from, 0)));
                self.expect(
                    world.allgatherv(self.part(me, 0, uneven(me, 0))).map(|all| all.into_vec()),
                    right,
                )
                .await
            }
            Kind::Alltoall => self.expect(world.alltoall(for_each), from_each(me)).await,
            Kind::Alltoallv => {
                let parts = Parts::new(
                    each(&|to| self.part(me, to, uneven(me, to))),
                    (0..ranks).map(|to| uneven(me, to)),
                );
                self.expect(
                    world.alltoallv(parts).map(|all| all.into_vec()),
                    each(&|from| self.part(from, me, uneven(from, me))),
                )
                .await
            }
            Kind::Reduce => {
                self.expect(
                    world.reduce(root, own, Sum).map(Option::unwrap_or_default),
                    at_root(sum(ranks, 0)),
                )
                .await
            }
            Kind::Allreduce => self.expect(world.allreduce(own, Sum), sum(ranks, 0)).await,
            Kind::ReduceScatter => self.expect(world.reduce_scatter(for_each, Sum), sum(ranks, me)).await,
            _ => self.expect(world.scan(own, Sum), sum(me + 1, 0)).await,
        }
    }

    async fn expect(
        &self,
        operation: Operation<impl Work<Output = Vec<u64>> + 'static>,
        right: Vec<u64>,
    ) -> Result<()> {
        let patience =
            self.step.impatience.filter(|&(rank, _)| rank == self.members[self.me]).map(|(_, time)| time);
        let got = if self.step.is_started {
            within(patience, operation.start()).await
        } else {
            within(patience, operation).await
        };
        match got {
            Some(got) => self.check(&got?, &right),
            None => self.diary.borrow_mut().has_cancelled |= !self.step.is_started,
        }
        Ok(())
    }

    /// Sends two messages and receives two, each of which must come once and in its turn.
    async fn messages(&self, world: &Comm) -> Result<()> {
        let (ranks, lens) = (self.members.len(), [4 * self.step.count, self.step.count / 2]);
        let (to, from) =
            ((self.me + self.step.root) % ranks, (self.me + ranks - self.step.root % ranks) % ranks);
        let patience = |tries: u32| self.step.impatience.filter(|_| tries < 4).map(|(_, time)| time * tries);
        let sends = async {
            for (index, len) in lens.into_iter().enumerate() {
                let (data, mut tries) = (self.part(self.me, index, len), 0);
                let send = || match self.step.algorithm % 2 {
                    0 => Either::Left(world.send(to, 0, &data)),
                    _ => Either::Right(world.send_synchronous(to, 0, &data)),
                };
                while within(patience(tries), send()).await.transpose()?.is_none() {
                    tries += 1;
                }
            }
            Ok(())
        };
        let receives = async {
            for (index, len) in lens.into_iter().enumerate() {
                for tries in 0.. {
                    let receive = world.recv::<Vec<u64>>(from, 0);
                    let got = if self.step.is_started {
                        // It may end in the background before it is dropped.
                        let request = receive.start();
                        match patience(tries) {
                            Some(time) if tries < 2 => (sleep(time).await, None).1,
                            time => within(time, request).await,
                        }
                    } else {
                        within(patience(tries), receive).await
                    };
                    if let Some((got, _)) = got.transpose()? {
                        self.check(&got, &self.part(from, index, len));
                        break;
                    }
                }
            }
            Ok(())
        };
        // Either may wait for a rank that has failed, and only the other knows.
        let revoking = |outcome: Result<()>| {
            self.diary.borrow_mut().has_revoked |= outcome.is_err();
            outcome.inspect_err(|_| world.revoke())
        };
        let (sent, received) =
            join(async { revoking(sends.await) }, async { revoking(receives.await) }).await;
        sent.and(received)
    }
}

async fn within<T>(time: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    let Some(time) = time else { return Some(work.await) };
    match select(pin!(work), pin!(sleep(time))).await {
        Either::Left((outcome, _)) => Some(outcome),
        Either::Right(_) => None,
    }
}
