//! Draws the share hidden against the size: a panel for each operation, and a line for each computation.

use anyhow::Result;
use plotters::prelude::*;

use super::report::Row;

const PANEL: (u32, u32) = (340, 230);
const MOST_COLUMNS: usize = 4;
const LEGEND_ROW: u32 = 22;
const LEGEND_ENTRY: u32 = 110;
/// Okabe and Ito's, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(86, 180, 233),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    BLACK,
];

/// Algorithms that were forced each get their own panel.
pub fn draw(rows: &[Row], is_forced: bool) -> Result<String> {
    let title = |row: &Row| {
        if is_forced { format!("{}: {}", row.operation, row.algorithm) } else { row.operation.into() }
    };
    let panels: Vec<_> = rows.chunk_by(|one, other| title(one) == title(other)).collect();
    let mut works = Vec::new();
    rows.iter().map(Row::work).for_each(|work| works.extend((!works.contains(&work)).then_some(work)));
    let columns = panels.len().min(MOST_COLUMNS);
    let (width, lines) = (PANEL.0 * columns.max(2) as u32, panels.len().div_ceil(columns));
    let each_row = (width / LEGEND_ENTRY) as usize;
    let (head, mut svg) = (LEGEND_ROW * (1 + works.len().div_ceil(each_row) as u32) + 8, String::new());
    {
        let page =
            SVGBackend::with_string(&mut svg, (width, head + PANEL.1 * lines as u32)).into_drawing_area();
        page.fill(&WHITE)?;
        let font = ("sans-serif", 16).into_font();
        page.draw(&Text::new(
            format!("Share of the operation that is hidden, by bytes, on {} ranks", rows[0].ranks),
            (10, 8),
            font.clone(),
        ))?;
        for (index, work) in works.iter().enumerate() {
            let at = (
                16 + (LEGEND_ENTRY as usize * (index % each_row)) as i32,
                16 + (LEGEND_ROW as usize * (1 + index / each_row)) as i32,
            );
            page.draw(
                &(EmptyElement::at(at)
                    + Circle::new((0, 0), 5, COLOURS[index % COLOURS.len()].filled())
                    + Text::new(work.clone(), (10, -6), font.clone())),
            )?;
        }
        for (area, panel) in page.split_vertically(head).1.split_evenly((lines, columns)).iter().zip(panels) {
            draw_panel(area, &title(&panel[0]), panel, &works)?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn draw_panel(
    area: &DrawingArea<SVGBackend<'_>, plotters::coord::Shift>,
    title: &str,
    rows: &[Row],
    works: &[String],
) -> Result<()> {
    let sizes = || rows.iter().map(|row| row.bytes.max(1) as f64);
    let across = (sizes().fold(f64::MAX, f64::min) / 3.0..sizes().fold(0.0, f64::max) * 3.0).log_scale();
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, ("sans-serif", 17)).margin(8).x_label_area_size(24).y_label_area_size(46);
    let mut chart = builder.build_cartesian_2d(across, 0.0..104.0)?;
    let size = |&bytes: &f64| match bytes {
        1e9.. => format!("{} GB", bytes / 1e9),
        1e6.. => format!("{} MB", bytes / 1e6),
        1e3.. => format!("{} kB", bytes / 1e3),
        _ if rows[0].bytes == 0 => String::new(),
        _ => format!("{bytes} B"),
    };
    let mut mesh = chart.configure_mesh();
    mesh.x_labels(5).y_labels(6).max_light_lines(0).label_style(("sans-serif", 14));
    mesh.x_label_formatter(&size).y_label_formatter(&|share| format!("{share}%")).draw()?;
    for (work, colour) in works.iter().zip(COLOURS.iter().cycle()) {
        let points = rows
            .iter()
            .filter(|row| row.work() == *work)
            .map(|row| (row.bytes.max(1) as f64, 100.0 * row.hidden_share));
        let mut points: Vec<_> = points.collect();
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        chart.draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3))?;
    }
    Ok(())
}
