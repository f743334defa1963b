//! A distributed sample sort of lines, in the order of `LC_ALL=C sort`.
//!
//! Rank 0 reads the files and writes the result, so the other hosts need no shared file system.

use std::{fs, io::Read, path::PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use rankwise::{Comm, Parts, Serde};

/// More samples from each rank make the ranks' shares more even.
const SAMPLES: usize = 256;
/// A sample need not be a whole line, and lines can be very long.
const SAMPLE_LEN: usize = 256;

/// Sorts the lines of some files by their bytes.
#[derive(Clone, Parser)]
struct Arguments {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Where the result goes. It may be one of the files
    #[arg(short)]
    out: PathBuf,
}

/// The start of a line, and the line's place in the input. The place spreads equal lines over ranks.
type Splitter = (Vec<u8>, usize);

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    rankwise::run(4, move |world| sort(world, arguments.clone())).await?;
    Ok(())
}

async fn sort(mut world: Comm, Arguments { files, out }: Arguments) -> Result<()> {
    let text = (world.rank() == 0).then(|| read(&files)).transpose()?;
    let text = world.scatter(0, text.map(|text| whole_lines(text, world.size()))).await?;
    let mut lines = split_lines(&text);
    lines.sort_unstable();

    let first = world.exscan(lines.len(), rankwise::op::Sum).await?.unwrap_or(0);
    let splitters = choose_splitters(&mut world, &lines, first).await?;
    let outgoing = cut_at(&splitters, &lines, first);
    drop(text);
    let text = world.alltoallv(outgoing).await?;

    // The parts are sorted already, which the stable sort notices: it only merges them.
    let mut lines = split_lines(&text);
    lines.sort();
    let sorted = join_lines(&lines);
    drop(text);
    if let Some(all) = world.gatherv(0, sorted).await? {
        fs::write(&out, &*all).with_context(|| format!("cannot write {}", out.display()))?;
    }
    Ok(())
}

/// The files' text, with every line ended.
fn read(files: &[PathBuf]) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for file in files {
        let read = fs::File::open(file).and_then(|mut file| file.read_to_end(&mut text));
        read.with_context(|| format!("cannot read {}", file.display()))?;
        text.extend(text.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
    }
    Ok(text)
}

/// Cuts the text into nearly equal parts, at line ends.
fn whole_lines(text: Vec<u8>, parts: usize) -> Parts<Vec<u8>> {
    let line_start =
        |near: usize| text[..near].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let cuts: Vec<_> = (0..=parts).map(|part| line_start(text.len() * part / parts)).collect();
    Parts::new(text, cuts.windows(2).map(|cut| cut[1] - cut[0]))
}

fn split_lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| &line[..line.len() - 1]).collect()
}

fn join_lines(lines: &[&[u8]]) -> Vec<u8> {
    let mut text = lines.join(&b'\n');
    text.extend((!lines.is_empty()).then_some(b'\n'));
    text
}

/// The same splitters on every rank: one fewer than there are ranks.
async fn choose_splitters(world: &mut Comm, sorted: &[&[u8]], first: usize) -> Result<Vec<Splitter>> {
    let sample =
        |(index, line): (usize, &&[u8])| (line[..line.len().min(SAMPLE_LEN)].to_vec(), first + index);
    let mine: Vec<Splitter> =
        sorted.iter().enumerate().step_by(sorted.len() / SAMPLES + 1).map(sample).collect();
    let mut samples = world.allgather(Serde(mine)).await?.concat();
    samples.sort_unstable();
    let at = |rank| samples.get(rank * samples.len() / world.size()).cloned().unwrap_or_default();
    Ok((1..world.size()).map(at).collect())
}

/// The sorted lines as text, with a part for each rank.
fn cut_at(splitters: &[Splitter], sorted: &[&[u8]], first: usize) -> Parts<Vec<u8>> {
    let (mut counts, mut rank) = (vec![0; splitters.len() + 1], 0);
    for (place, &line) in (first..).zip(sorted) {
        while splitters.get(rank).is_some_and(|(start, at)| (&start[..], *at) <= (line, place)) {
            rank += 1;
        }
        counts[rank] += line.len() + 1;
    }
    Parts::new(join_lines(sorted), counts)
}
