//! `rankwise overlap`: how much of each collective hides behind computation.

mod call;
mod measure;
mod plot;
mod progress;
mod report;

use std::{num::NonZero, path::PathBuf, process::ExitCode, str::FromStr};

use anyhow::{Result, ensure};
use call::Call;
use measure::{Bench, Work};
use progress::Bar;
use rankwise::{Comm, Kind};

/// Measures how much of each collective hides behind computation. Start it like any rank program.
///
/// It times the operation alone, the computation alone, and both together, each from one instant on all ranks. What
/// they save together is hidden.
#[derive(Clone, clap::Args)]
#[command(
    after_help = "Examples:\n  rankwise run -n 4 --link wan rankwise overlap allreduce,scan --bytes 1000000 --plot overlap.svg\n  \
    rankwise run -n 2 rankwise overlap broadcast --algorithms all --compute 5ms --csv overlap.csv"
)]
pub struct Arguments {
    /// The collectives, by the names of their methods [default: all]
    #[arg(value_delimiter = ',', num_args = 1, action = clap::ArgAction::Set, value_parser = parse_kind)]
    operations: Vec<Kind>,
    /// The sizes of the largest buffer on one rank
    #[arg(long, value_delimiter = ',', default_value = "1024,65536,4194304")]
    bytes: Vec<usize>,
    /// The computation's times: multiples of the operation's own, or such as 20ms
    #[arg(long, value_delimiter = ',', default_value = "0.5,1,2", value_name = "TIMES")]
    compute: Vec<Compute>,
    /// What the computation does
    #[arg(long, value_delimiter = ',', default_value = "sleep,busy")]
    work: Vec<Work>,
    /// The algorithms to force, or `all`. Those that cannot serve a case are left out [default: the library's choice]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    algorithms: Vec<String>,
    /// How often each is timed
    #[arg(long, default_value = "5")]
    repeats: NonZero<usize>,
    /// Also writes the figures as CSV, on rank 0's host
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// The same as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The same as a plot in SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

/// How long a computation is, and how that was written.
#[derive(Clone)]
struct Compute {
    label: String,
    multiple: f64,
    seconds: f64,
}

impl FromStr for Compute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let units = [("us", 0.0, 1e-6), ("ms", 0.0, 1e-3), ("s", 0.0, 1.0), ("x", 1.0, 0.0), ("", 1.0, 0.0)];
        let read = |(unit, multiple, seconds): (&str, f64, f64)| {
            let number = text
                .trim()
                .strip_suffix(unit)?
                .parse::<f64>()
                .ok()
                .filter(|number| (1e-3..=1e6).contains(number))?;
            let label = format!("{number}{}", if unit.is_empty() { "x" } else { unit });
            Some(Self { label, multiple: number * multiple, seconds: number * seconds })
        };
        units
            .into_iter()
            .find_map(read)
            .ok_or(format!("{text:?} is neither a multiple such as 0.5 nor a time such as 20ms"))
    }
}

fn kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| !matches!(kind, Kind::Construct | Kind::Custom))
}

fn parse_kind(name: &str) -> Result<Kind, String> {
    kinds()
        .find(|kind| kind.name() == name)
        .ok_or_else(|| format!("it is none of {}", Vec::from_iter(kinds().map(Kind::name)).join(", ")))
}

pub async fn run(mut arguments: Arguments) -> Result<ExitCode> {
    if arguments.operations.is_empty() {
        arguments.operations = kinds().collect();
    }
    let known: std::collections::BTreeSet<_> =
        arguments.operations.iter().flat_map(|kind| kind.algorithms()).collect();
    for name in arguments.algorithms.iter().filter(|&name| name != "all") {
        ensure!(
            known.contains(&**name),
            "--algorithms has {name:?}, but these operations have only: {}",
            Vec::from_iter(known).join(", ")
        );
    }
    rankwise::run(2, move |world| sweep(world, arguments.clone())).await?;
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    /// Each operation with each size and algorithm.
    fn calls(&self) -> Vec<(Kind, usize, Option<&'static str>)> {
        let mut calls = Vec::new();
        for &kind in &self.operations {
            let is_forced =
                |name: &&str| self.algorithms.iter().any(|wanted| wanted == name || wanted == "all");
            let algorithms = kind
                .algorithms()
                .filter(is_forced)
                .map(Some)
                .chain(self.algorithms.is_empty().then_some(None));
            let sizes = if kind == Kind::Barrier { &[0] } else { &self.bytes[..] };
            calls.extend(
                algorithms.flat_map(|algorithm| sizes.iter().map(move |&bytes| (kind, bytes, algorithm))),
            );
        }
        calls
    }
}

async fn sweep(mut world: Comm, arguments: Arguments) -> Result<()> {
    let (is_first, calls, each) =
        (world.rank() == 0, arguments.calls(), arguments.work.len() * arguments.compute.len());
    // A mistake in a path should not cost the whole sweep.
    let files = is_first.then(|| report::Files::create(&arguments)).transpose()?;
    let (mut bar, mut rows) = (is_first.then(|| Bar::new(calls.len() * each)), Vec::new());
    for (index, (kind, bytes, algorithm)) in calls.into_iter().enumerate() {
        let Some(call) = Call::new(&mut world, kind, bytes, algorithm).await? else { continue };
        let mut bench = Bench::new(&mut world, call, arguments.repeats.get()).await?;
        let cases = arguments
            .work
            .iter()
            .flat_map(|&work| arguments.compute.iter().map(move |compute| (work, compute)));
        for (case, (work, compute)) in cases.enumerate() {
            bar.iter_mut().for_each(|bar| bar.show(index * each + case, kind.name()));
            rows.push(bench.measure(&mut world, work, compute).await?);
        }
    }
    drop(bar);
    files.map_or(Ok(()), |files| files.write(&rows))
}
