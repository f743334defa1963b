//! Traces: from the ranks' journals to one file, and `rankwise trace`, which explains that.

mod chrome;
mod collect;
mod convert;
mod page;
mod summary;
mod timeline;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
pub use collect::Collector;
use summary::Summary;

use crate::table;

/// Shows how much of each operation in a trace was hidden behind other work, and which rank came last.
///
/// An operation is in flight from its start to its end, and exposed while its rank waits for it or for
/// another. Times are totals for one rank, in which calls that overlap count once, as a mean over the ranks.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rankwise run -n 4 --link wan --trace job.json ./solver\n  rankwise trace job.json --html job.html"
)]
pub struct Arguments {
    /// The file from `rankwise run --trace`
    file: PathBuf,
    /// Also writes a page with the summary and a timeline
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

pub fn run(Arguments { file, html }: &Arguments) -> Result<ExitCode> {
    let trace = chrome::read(file).with_context(|| format!("cannot use {}", file.display()))?;
    let summary = Summary::of(&trace);
    summary.remarks.iter().for_each(|remark| eprintln!("rankwise: {}", table::printable(remark)));
    if let Some(html) = html {
        ensure!(
            !html.exists() || html.canonicalize().ok() != file.canonicalize().ok(),
            "--html would overwrite the trace"
        );
        let page = page::render(&file.file_name().unwrap_or_default().to_string_lossy(), &trace, &summary);
        std::fs::write(html, page).with_context(|| format!("cannot write {}", html.display()))?;
    }
    let text = format!("{}\n\n{}", summary.headline, table::layout(&summary.cells(), summary::is_number));
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
