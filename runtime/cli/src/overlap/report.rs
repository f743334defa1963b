//! A sweep's figures, as a table and as files.

use std::{io::Write, path::PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Arguments, measure::Work, plot};
use crate::{
    output::Output,
    table::{layout, percent, time},
};

/// One case. Times are medians over the repeats.
#[derive(Serialize)]
pub struct Row {
    pub operation: &'static str,
    pub algorithm: &'static str,
    pub ranks: usize,
    pub bytes: usize,
    pub work: Work,
    pub compute: String,
    pub alone_us: f64,
    pub compute_us: f64,
    pub together_us: f64,
    pub hidden_us: f64,
    /// Of the operation's time alone.
    pub hidden_share: f64,
    /// How much longer the computation takes beside the operation.
    pub slowdown: f64,
    pub library_cpu_us: f64,
    /// The slowest repeat less the fastest, over the median.
    pub spread: f64,
}

impl Row {
    pub fn work(&self) -> String {
        format!("{:?} {}", self.work, self.compute).to_lowercase()
    }

    fn cells(&self) -> Vec<String> {
        let times = [self.alone_us, self.compute_us, self.together_us, self.hidden_us].map(time);
        let names = [self.operation.into(), self.algorithm.into(), self.work(), self.bytes.to_string()];
        let rest = [
            percent(self.hidden_share),
            percent(self.slowdown),
            time(self.library_cpu_us),
            percent(self.spread),
        ];
        [names, times, rest].concat()
    }
}

pub struct Files {
    csv: Option<Output>,
    json: Option<Output>,
    plot: Option<Output>,
    is_forced: bool,
}

impl Files {
    pub fn create(Arguments { csv, json, plot, algorithms, .. }: &Arguments) -> Result<Self> {
        let are_apart = |one: &Option<PathBuf>, other| one.is_none() || one != other;
        ensure!(
            are_apart(csv, json) && are_apart(csv, plot) && are_apart(json, plot),
            "--csv, --json and --plot need a file each"
        );
        let create = |path: &Option<PathBuf>| path.as_deref().map(Output::reserve).transpose();
        Ok(Self {
            csv: create(csv)?,
            json: create(json)?,
            plot: create(plot)?,
            is_forced: !algorithms.is_empty(),
        })
    }

    pub fn write(self, rows: &[Row]) -> Result<()> {
        ensure!(!rows.is_empty(), "none of these algorithms can serve these cases on this network");
        if let Some(output) = self.csv {
            output.write(|file| {
                let mut csv = csv::Writer::from_writer(file);
                rows.iter().try_for_each(|row| csv.serialize(row))?;
                csv.flush()
            })?;
        }
        if let Some(output) = self.json {
            output.write(|file| writeln!(file, "{}", serde_json::to_string_pretty(rows)?))?;
        }
        if let Some(output) = self.plot {
            let picture = plot::draw(rows, self.is_forced)?;
            output.write(|file| file.write_all(picture.as_bytes()))?;
        }
        let head = [
            "operation",
            "algorithm",
            "work",
            "bytes",
            "alone",
            "compute",
            "together",
            "hidden",
            "share",
            "slowdown",
            "library CPU",
            "spread",
        ];
        let cells: Vec<_> =
            [head.map(String::from).into()].into_iter().chain(rows.iter().map(Row::cells)).collect();
        Ok(std::io::stdout().write_all(layout(&cells, |column| column >= 3).as_bytes())?)
    }
}
