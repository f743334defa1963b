//! Shows how far a long sweep has come.

use std::{
    io::{IsTerminal, Write, stdout},
    time::{Duration, Instant},
};

use rankwise_net::variables;

const WIDTH: usize = 30;
/// A launcher passes an unfinished line on only once that has stood for a moment.
const REDRAW_EVERY: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

/// One line that is redrawn on a terminal, and elsewhere a line on stderr now and then.
///
/// On a terminal it shares stdout with the table, since a launcher keeps no order between two streams.
pub struct Bar {
    cases: usize,
    is_on_terminal: bool,
    began: Instant,
    shown_at: Option<Instant>,
}

impl Bar {
    pub fn new(cases: usize) -> Self {
        let is_on_terminal = stdout().is_terminal() || std::env::var_os(variables::ON_TERMINAL).is_some();
        Self { cases, is_on_terminal, began: Instant::now(), shown_at: None }
    }

    pub fn show(&mut self, done: usize, operation: &str) {
        let pause = if self.is_on_terminal { REDRAW_EVERY } else { LOG_EVERY };
        if done > 0 && self.shown_at.unwrap_or(self.began).elapsed() >= pause {
            let (cases, bar) = (self.cases, "#".repeat(WIDTH * done / self.cases));
            let left = self.began.elapsed().as_secs_f64() * (cases - done) as f64 / done as f64;
            let line = format!("[{bar:WIDTH$}] {done}/{cases}, about {left:.0} s left: {operation}");
            if self.is_on_terminal {
                redraw(&line)
            } else {
                eprintln!("{line}")
            }
            self.shown_at = Some(Instant::now());
        }
    }
}

fn redraw(line: &str) {
    _ = write!(stdout(), "{CLEAR_LINE}{line}").and_then(|()| stdout().flush());
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.is_on_terminal && self.shown_at.is_some() {
            redraw("");
        }
    }
}
