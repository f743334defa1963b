//! A trace as one page, which has no script and loads nothing.

use html_escape::encode_safe as escape;

use super::{
    chrome::{NEXT_PROGRAM, Process, Trace},
    summary::{Summary, is_number},
    timeline::{Coverage, extent, shares},
};
use crate::table::time;

const COLUMNS: usize = 1000;
/// With more intervals than this in a row, single ones cannot be told apart, and wider columns show their shares.
const CROWD: usize = 300;
const CROWDED_COLUMNS: usize = 125;
const HEIGHT: f64 = 40.0;
/// An operation gets a tooltip, and a span a label, from these shares of the whole time on.
const LEAST_LABELLED: f64 = 0.004;
const LEAST_SPAN: f64 = 0.02;
const MOST_LABELS: usize = 250;

pub fn render(title: &str, trace: &Trace, summary: &Summary) -> String {
    let mut processes: Vec<_> = trace.processes.iter().collect();
    processes.sort_by_key(|&(pid, _)| (pid % NEXT_PROGRAM, pid));
    let mut names = vec![String::new(); trace.sites.len()];
    trace
        .sites
        .iter()
        .for_each(|((operation, site), &index)| names[index] = format!("{operation} at {site}"));
    let (within, title, headline) = (extent(trace), escape(title), escape(&summary.headline));
    let rows: String =
        processes.iter().map(|&(pid, process)| row(pid % NEXT_PROGRAM, process, &names, within)).collect();
    let remarks: String = summary
        .remarks
        .iter()
        .map(|remark| format!("<p class=\"remark\">{}</p>\n", escape(remark)))
        .collect();
    let (style, density) = (include_str!("page.css"), if processes.len() > 16 { " dense" } else { "" });
    let (axis, table) = (axis(within.1 - within.0), table(summary));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: rankwise trace</title>
<style>{style}</style>
<h1>{title}</h1>
<p class="headline">{headline}.</p>
{remarks}<p class="legend"><span><i class="exposed"></i>exposed: the rank waits</span> <span><i class="hidden"></i>hidden: in flight
behind other work</span> <span><i class="idle"></i>nothing in flight</span></p>
<div class="timeline{density}">
{rows}<span></span><div class="axis">{axis}</div>
</div>
<p class="note">Where operations are too short to draw, the height of a colour is its share of the time. For a closer look, open the trace in Perfetto.</p>
<div class="scroll"><table>
{table}</table></div>
<p class="note">Times are totals for one rank, as a mean over the ranks that made the call.</p>
</html>
"#
    )
}

fn row(rank: u64, process: &Process, names: &[String], within: (f64, f64)) -> String {
    let (coverage, length) = (Coverage::of(process), within.1 - within.0);
    let columns =
        if coverage.in_flight.len().max(coverage.exposed.len()) > CROWD { CROWDED_COLUMNS } else { COLUMNS };
    let [hidden, exposed] =
        [&coverage.in_flight, &coverage.exposed].map(|all| outline(&shares(all, within, columns)));
    let label = |(from, to): (f64, f64), name: &str, text: &str| {
        let (left, width) = (100.0 * (from - within.0) / length, 100.0 * (to - from) / length);
        format!(
            r#"<b style="left:{left:.2}%;width:{width:.2}%" title="{}: {}">{}</b>"#,
            escape(name),
            time(to - from),
            escape(text)
        )
    };
    let is_long = |from: f64, to: f64| to - from > LEAST_LABELLED * length;
    let operations = process
        .operations
        .iter()
        .filter(|operation| is_long(operation.start, operation.end))
        .take(MOST_LABELS);
    let hints: String = operations
        .map(|operation| label((operation.start, operation.end), &names[operation.site], ""))
        .collect();
    let spans = process.spans.iter().filter(|&&(from, to, _)| to - from > LEAST_SPAN * length);
    let spans: String = spans.map(|(from, to, name)| label((*from, *to), name, name)).collect();
    let (spans, name) = (
        if spans.is_empty() { spans } else { format!(r#"<div class="spans">{spans}</div>"#) },
        escape(&process.name),
    );
    format!(
        r#"<span class="rank" title="{name}">rank {rank}</span><div><div class="track"><svg viewBox="0 -{HEIGHT} {columns} {HEIGHT}" preserveAspectRatio="none" role="img" aria-label="{name}"><path class="hidden" d="{hidden}"/><path class="exposed" d="{exposed}"/></svg>{hints}</div>{spans}</div>
"#
    )
}

/// The path around columns of these heights.
fn outline(shares: &[f64]) -> String {
    let heights: Vec<_> = shares.iter().map(|share| (share * HEIGHT).round() as u32).collect();
    let steps = heights.chunk_by(|one, other| one == other).map(|run| format!("V-{}h{}", run[0], run.len()));
    format!("M0 0{}V0z", steps.collect::<String>())
}

/// Three to six round numbers.
fn axis(length: f64) -> String {
    let power = 10f64.powf((length / 6.0).log10().floor());
    let Some(step) =
        [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power).into_iter().find(|step| length / step <= 6.0)
    else {
        return String::new();
    };
    let ticks = (0..6).map(|index| f64::from(index) * step).take_while(|&at| at < 0.9 * length);
    ticks.map(|at| format!(r#"<b style="left:{:.2}%">{}</b>"#, 100.0 * at / length, time(at))).collect()
}

fn table(summary: &Summary) -> String {
    let lines = summary.cells();
    let line = |(index, cells): (usize, &Vec<String>)| {
        let row = index.checked_sub(1).map(|index| &summary.rows[index]);
        let cell = |(column, text): (usize, &String)| {
            let (tag, class) =
                (if row.is_some() { "td" } else { "th" }, if is_number(column) { "number" } else { "text" });
            let bar = row.filter(|_| text.ends_with('%') && is_number(column)).map(|row| {
                format!(
                    r#"<i class="bar exposed"><i class="hidden" style="width:{:.0}%"></i></i>"#,
                    100.0 * row.hidden()
                )
            });
            format!(
                r#"<{tag} class="{class}" data-head="{}">{}{}</{tag}>"#,
                lines[0][column],
                escape(text),
                bar.unwrap_or_default()
            )
        };
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
    };
    lines.iter().enumerate().map(line).collect()
}
