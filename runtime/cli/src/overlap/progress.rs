//! Shows how far a long sweep has come.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use rankwise_net::variables;

const WIDTH: usize = 30;
/// A launcher passes an unfinished line on only once that has stood for a moment.
const REDRAW_EVERY: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

/// One line that is redrawn on a terminal, and elsewhere a line now and then.
pub struct Bar {
    cases: usize,
    is_on_terminal: bool,
    began: Instant,
    shown_at: Option<Instant>,
}

impl Bar {
    pub fn new(cases: usize) -> Self {
        let is_on_terminal =
            std::io::stderr().is_terminal() || std::env::var_os(variables::ON_TERMINAL).is_some();
        Self { cases, is_on_terminal, began: Instant::now(), shown_at: None }
    }

    pub fn show(&mut self, done: usize, operation: &str) {
        let (pause, before, after) =
            if self.is_on_terminal { (REDRAW_EVERY, CLEAR_LINE, "") } else { (LOG_EVERY, "", "\n") };
        if done > 0 && self.shown_at.unwrap_or(self.began).elapsed() >= pause {
            let (cases, bar) = (self.cases, "#".repeat(WIDTH * done / self.cases));
            let left = self.began.elapsed().as_secs_f64() * (cases - done) as f64 / done as f64;
            eprint!("{before}[{bar:WIDTH$}] {done}/{cases}, about {left:.0} s left: {operation}{after}");
            self.shown_at = Some(Instant::now());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.is_on_terminal && self.shown_at.is_some() {
            eprintln!("{CLEAR_LINE}{} cases in {:.0?}", self.cases, self.began.elapsed());
        }
    }
}
