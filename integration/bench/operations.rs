//! Times every operation through every Rust interface, for `everything`, whose head gives the method.
//!
//! usage: operations BYTES SECONDS [OPERATION]

use std::{iter::repeat_n, time::Instant};

use rankwise::{
    Comm, Laid, Layout, Parts, Ragged, Result, Root, Serde, block_on,
    op::{Max, Reduce, Sum},
};

struct Timer {
    world: Comm,
    seconds: f64,
    only: Option<String>,
}

/// How the buffers of one call are divided.
#[derive(Clone, Copy)]
struct Shape {
    block: usize,
    peers: usize,
}

/// Adds vectors that travel as serde values.
struct Add;

impl Reduce<Vec<f32>> for Add {
    const NAME: &'static str = "Add";

    fn combine(&self, mut left: Vec<f32>, right: Vec<f32>) -> Vec<f32> {
        left.iter_mut().zip(right).for_each(|(left, right)| *left += right);
        left
    }
}

/// The sum of a result's numbers, which must be the same through every interface.
trait Total {
    fn total(&self) -> f64;
}

impl Total for f32 {
    fn total(&self) -> f64 {
        (*self).into()
    }
}

impl<T: Total> Total for Vec<T> {
    fn total(&self) -> f64 {
        self.iter().map(T::total).sum()
    }
}

impl<T: Total> Total for Option<T> {
    fn total(&self) -> f64 {
        self.iter().map(T::total).sum()
    }
}

impl Total for Ragged<f32> {
    fn total(&self) -> f64 {
        self.parts().flatten().map(f32::total).sum()
    }
}

impl Timer {
    fn input(&self, len: usize) -> Vec<f32> {
        (0..len).map(|index| (self.world.rank() + index % 7) as f32).collect()
    }

    fn case<S>(
        &mut self,
        name: &str,
        interface: &str,
        mut state: S,
        mut step: impl FnMut(&mut S) -> Result<()>,
        total: impl FnOnce(S) -> f64,
    ) -> Result<()> {
        if self.only.as_ref().is_some_and(|only| only != name) {
            return Ok(());
        }
        let (mut repeats, mut best) = (1, f64::MAX);
        for round in 0.. {
            self.world.barrier().wait()?;
            let start = Instant::now();
            (0..repeats).try_for_each(|_| step(&mut state))?;
            let took = self.world.allreduce(start.elapsed().as_secs_f64(), Max).wait()?;
            best = best.min(took / repeats as f64);
            if round > 0 && took > self.seconds / 4.0 {
                break;
            }
            repeats *= if took < self.seconds / 4.0 { 3 } else { 1 };
        }
        let total = self.world.allreduce(total(state) * (self.world.rank() + 1) as f64, Sum).wait()?;
        if self.world.rank() == 0 {
            println!("{name} {interface} {:.3} {total:.0}", best * 1e6);
        }
        Ok(())
    }
}

fn flat<B>(buffer: B, _: Shape) -> B {
    buffer
}

fn listed<B: rankwise::buffer::Buffer>(buffer: B, shape: Shape) -> Parts<B> {
    Parts::new(buffer, repeat_n(shape.block, shape.peers))
}

fn one(input: &[f32], _: Shape) -> Serde<Vec<f32>> {
    Serde(input.into())
}

fn each(input: &[f32], shape: Shape) -> Serde<Vec<Vec<f32>>> {
    Serde(input.chunks(shape.block).map(Vec::from).collect())
}

/// The same numbers in every other place, and the layout that selects them.
fn spread(values: &[f32]) -> Result<(Vec<f32>, Layout)> {
    Ok((
        values.iter().flat_map(|&value| [value, 0.0]).collect(),
        Layout::of::<f32>().strided(values.len(), 1, 2)?,
    ))
}

trait Unwrap {
    fn into_numbers(self) -> Vec<f32>;
}

impl Unwrap for Vec<f32> {
    fn into_numbers(self) -> Self {
        self
    }
}

impl Unwrap for Parts<Vec<f32>> {
    fn into_numbers(self) -> Vec<f32> {
        self.into_inner()
    }
}

/// A row has the method, its arguments around the data, each buffer's form and number of blocks, and the serde form.
macro_rules! collectives {
    ($interfaces:ident, $timer:ident, $comm:ident, $shape:expr, $root:expr; $($method:ident $arguments:tt $input:ident($inputs:expr) $output:ident($outputs:expr) $($serde:ident)?;)*) => {$({
        let (shape, root, name): (Shape, _, _) = ($shape, $root, stringify!($method));
        let (input, output) = ($timer.input($inputs * shape.block), vec![0.0f32; $outputs * shape.block]);
        let _ = root;
        $interfaces!($timer, $comm, name, shape, (input, output), ($input, $output), ($method, $arguments, root) $(, $serde)?);
    })*};
}

macro_rules! call {
    (($method:ident, (data), $root:ident), $comm:expr, $data:expr, $op:expr) => {
        $comm.$method($data)
    };
    (($method:ident, (root, data), $root:ident), $comm:expr, $data:expr, $op:expr) => {
        $comm.$method($root, $data)
    };
    (($method:ident, (data, op), $root:ident), $comm:expr, $data:expr, $op:expr) => {
        $comm.$method($data, $op)
    };
    (($method:ident, (root, data, op), $root:ident), $comm:expr, $data:expr, $op:expr) => {
        $comm.$method($root, $data, $op)
    };
}

macro_rules! inter {
    ($timer:ident, $comm:ident, $name:ident, $shape:ident, ($input:ident, $output:ident), ($in:ident, $out:ident), $call:tt) => {
        let step = |output: &mut Vec<f32>| {
            let data = ($in(&$input[..], $shape), $out(&mut output[..], $shape));
            $comm.as_mut().map_or(Ok(()), |comm| call!($call, comm, data, Sum).wait().map(drop))
        };
        $timer.case($name, "inter", $output, step, |output| output.total())?;
    };
}

macro_rules! intra {
    ($timer:ident, $comm:ident, $name:ident, $shape:ident, ($input:ident, $output:ident), ($in:ident, $out:ident), $call:tt $(, $serde:ident)?) => {
        let step = |output: &mut Vec<f32>| call!($call, $comm, ($in(&$input[..], $shape), $out(&mut output[..], $shape)), Sum).wait().map(drop);
        $timer.case($name, "plain", $output.clone(), step, |output| output.total())?;

        let step = |result: &mut Option<_>| call!($call, $comm, $in(&$input[..], $shape), Sum).wait().map(|new| *result = Some(new));
        $timer.case($name, "owned", None, step, |result| result.total())?;

        let step = |output: &mut Vec<f32>| {
            let data = ($in(&$input[..], $shape), $out(&mut output[..], $shape));
            rankwise::scope(|scope| drop(scope.start(call!($call, $comm, data, Sum))))
        };
        $timer.case($name, "started", $output.clone(), step, |output| output.total())?;

        let pair = ($in($input.clone(), $shape), $out($output.clone(), $shape));
        let plan = $comm.persistent(pair, move |comm, data| call!($call, comm, data, Sum))?;
        let step = |plan: &mut rankwise::Persistent<_>| plan.start().and_then(|()| block_on(plan.finish()));
        $timer.case($name, "persistent", plan, step, |plan| plan.into_inner().ok().map(|(_, output)| output.into_numbers()).total())?;

        let ((wide, from), (room, to)) = (spread(&$input)?, spread(&$output)?);
        let step = |room: &mut Vec<f32>| {
            call!($call, $comm, ($in(Laid::new(&wide[..], &from), $shape), $out(Laid::new(&mut room[..], &to), $shape)), Sum).wait().map(drop)
        };
        $timer.case($name, "layout", room, step, |room| room.total())?;
        $(
            let step = |result: &mut Option<_>| call!($call, $comm, $serde(&$input, $shape), Add).wait().map(|new| *result = Some(new));
            $timer.case($name, "serde", None, step, |result| result.total())?;
        )?
    };
}

fn within_a_group(timer: &mut Timer, comm: &mut Comm, block: usize) -> Result<()> {
    let all = comm.size();
    collectives! { intra, timer, comm, Shape { block, peers: all }, 0;
        broadcast(root, data) flat(all) flat(all) one;
        scatter(root, data) flat(all) flat(1) each;
        gather(root, data) flat(1) flat(all) one;
        gatherv(root, data) flat(1) listed(all);
        allgather(data) flat(1) flat(all) one;
        allgatherv(data) flat(1) listed(all);
        alltoall(data) flat(all) flat(all) each;
        alltoallv(data) listed(all) listed(all);
        alltoallw(data) listed(all) listed(all);
        reduce(root, data, op) flat(all) flat(all) one;
        allreduce(data, op) flat(all) flat(all) one;
        reduce_scatter(data, op) flat(all) flat(1) each;
        scan(data, op) flat(all) flat(all) one;
        exscan(data, op) flat(all) flat(all) one;
    }
    Ok(())
}

fn among_neighbors(timer: &mut Timer, comm: &mut Comm, block: usize) -> Result<()> {
    let mut ring = comm.cartesian(&[0], &[true])?;
    collectives! { intra, timer, ring, Shape { block, peers: 2 }, 0;
        neighbor_allgather(data) flat(1) flat(2) one;
        neighbor_allgatherv(data) flat(1) listed(2);
        neighbor_alltoall(data) flat(2) flat(2) each;
        neighbor_alltoallv(data) listed(2) listed(2);
        neighbor_alltoallw(data) listed(2) listed(2);
    }
    Ok(())
}

fn between_groups(timer: &mut Timer, comm: &mut Comm, block: usize) -> Result<()> {
    let (group, half) = (comm.group(), comm.size() / 2);
    let mut inter = comm.between(&group.include(0..half)?, &group.include(half..2 * half)?)?;
    let root = if comm.rank() < half { Root::Local(0) } else { Root::Remote(0) };
    collectives! { inter, timer, inter, Shape { block, peers: half }, root;
        broadcast(root, data) flat(half) flat(half);
        scatter(root, data) flat(half) flat(1);
        gather(root, data) flat(1) flat(half);
        gatherv(root, data) flat(1) listed(half);
        allgather(data) flat(1) flat(half);
        allgatherv(data) flat(1) listed(half);
        alltoall(data) flat(half) flat(half);
        alltoallv(data) listed(half) listed(half);
        alltoallw(data) listed(half) listed(half);
        reduce(root, data, op) flat(half) flat(half);
        allreduce(data, op) flat(half) flat(half);
        reduce_scatter(data, op) flat(half) flat(1);
    }
    Ok(())
}

/// Each rank sends to the next, and receives from the one before.
fn messages(timer: &mut Timer, comm: &Comm, block: usize) -> Result<()> {
    let (next, before) = ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
    let (input, name) = (timer.input(block * comm.size()), "send_recv");
    let (output, total) = (vec![0.0f32; input.len()], |output: Vec<f32>| output.total());
    let step = |output: &mut Vec<f32>| {
        comm.send(next, 0, &input).and(comm.recv_into(before, 0, &mut output[..])).wait().map(drop)
    };
    timer.case(name, "plain", output.clone(), step, total)?;
    let step = |output: &mut Vec<f32>| {
        comm.send_recv(next, 0, &input, before, 0).wait().map(|(new, _)| *output = new)
    };
    timer.case(name, "owned", Vec::new(), step, total)?;
    let step = |output: &mut Vec<f32>| {
        rankwise::scope(|scope| {
            drop((
                scope.start(comm.recv_into(before, 0, &mut output[..])),
                scope.start(comm.send(next, 0, &input)),
            ))
        })
    };
    timer.case(name, "started", output.clone(), step, total)?;
    let mut send = comm.persistent_send(next, 0, input.clone());
    let step = |receive: &mut rankwise::Persistent<Vec<f32>, _>| {
        receive.start().and(send.start())?;
        block_on(receive.finish()).and(block_on(send.finish()))
    };
    timer.case(name, "persistent", comm.persistent_recv(before, 0, output.clone()), step, |plan| {
        plan.into_inner().ok().total()
    })?;
    let ((wide, layout), (room, _)) = (spread(&input)?, spread(&output)?);
    let step = |room: &mut Vec<f32>| {
        comm.send(next, 0, Laid::new(&wide[..], &layout))
            .and(comm.recv_into(before, 0, Laid::new(&mut room[..], &layout)))
            .wait()
            .map(drop)
    };
    timer.case(name, "layout", room, step, total)?;
    let step = |output: &mut Vec<f32>| {
        comm.send_recv(next, 0, Serde(&input), before, 0).wait().map(|(Serde(new), _)| *output = new)
    };
    timer.case(name, "serde", Vec::new(), step, total)
}

fn without_data(timer: &mut Timer, comm: &mut Comm) -> Result<()> {
    let (color, key) = (Some(comm.rank() as u64 % 2), -(comm.rank() as i64));
    timer.case("barrier", "plain", (), |()| comm.barrier().wait(), |()| 0.0)?;
    timer.case("barrier", "started", (), |()| comm.barrier().start().wait(), |()| 0.0)?;
    timer.case("duplicate", "plain", (), |()| comm.duplicate().map(drop), |()| 0.0)?;
    timer.case("split", "plain", (), |()| comm.split(color, key).wait().map(drop), |()| 0.0)
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [bytes, seconds, only @ ..] = &arguments[..] else {
        anyhow::bail!("usage: operations BYTES SECONDS [OPERATION]")
    };
    let mut world = block_on(rankwise::init())?;
    let block = (bytes.parse::<usize>()? / size_of::<f32>() / world.size()).max(1);
    let mut timer =
        Timer { world: world.duplicate()?, seconds: seconds.parse()?, only: only.first().cloned() };
    without_data(&mut timer, &mut world)?;
    messages(&mut timer, &world, block)?;
    within_a_group(&mut timer, &mut world, block)?;
    among_neighbors(&mut timer, &mut world, block)?;
    between_groups(&mut timer, &mut world, block)?;
    Ok(block_on(world.shutdown())?)
}
