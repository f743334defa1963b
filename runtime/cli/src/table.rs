//! Text in columns, and the numbers in it.

/// The first row is the head. Columns of numbers are set to the right.
pub fn layout(rows: &[Vec<String>], is_number: impl Fn(usize) -> bool) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| {
            let text = printable(text);
            if is_number(column) { format!("{text:>width$}  ") } else { format!("{text:width$}  ") }
        };
        row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A user's text, made fit for a terminal.
pub fn printable(text: &str) -> String {
    rankwise_net::printable(text, usize::MAX)
}

/// Microseconds, to three figures in a unit that suits.
pub fn time(micros: f64) -> String {
    let (number, unit) = match micros {
        ..999.5 => (micros, "µs"),
        ..999_500.0 => (micros / 1e3, "ms"),
        _ => (micros / 1e6, "s"),
    };
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    if micros == 0.0 { "0".into() } else { format!("{number:.decimals$} {unit}") }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", (100.0 * share).round() + 0.0)
}
