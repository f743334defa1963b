//! Notices when the processors cannot keep up with an emulated link.

use std::time::{Duration, Instant};

use super::Link;

const WINDOW: Duration = Duration::from_millis(50);
/// A window with fewer packets says nothing.
const LEAST_PACKETS: u32 = 4;
/// A link that is used less than this is no limit, and processors that are used more than this are one.
const IDLE_LINK: f64 = 0.7;
const BUSY_PROCESSORS: f64 = 0.5;
/// So many windows must be strained, and a third of all.
const LEAST_STRAINED: u32 = 5;

#[derive(Default)]
struct Window {
    work: Duration,
    packets: u32,
    lateness: Duration,
}

pub(super) struct Strain {
    link: Link,
    load: f64,
    began: Option<Instant>,
    worked_until: Option<Instant>,
    window: Window,
    windows: u32,
    strained: u32,
    has_warned: bool,
    pub warning: Option<String>,
}

impl Strain {
    pub fn new(link: Link, load: f64) -> Self {
        let (began, worked_until, window, windows, strained, has_warned, warning) = Default::default();
        Self {
            link,
            load: load.max(1.0),
            began,
            worked_until,
            window,
            windows,
            strained,
            has_warned,
            warning,
        }
    }

    pub fn note_packet(&mut self, lateness: Duration) {
        self.window.packets += 1;
        self.window.lateness += lateness;
    }

    /// `occupied` takes the time for which the link was in use.
    pub fn note_work(&mut self, began: Instant, now: Instant, occupied: impl FnOnce() -> Duration) {
        // One step may report twice, from the same beginning.
        self.window.work += now.saturating_duration_since(
            self.worked_until.replace(now).map_or(began, |until| until.max(began)),
        );
        let time = now.saturating_duration_since(*self.began.get_or_insert(began));
        if time < WINDOW {
            return;
        }
        let (Window { work, packets, lateness }, used) =
            (std::mem::take(&mut self.window), occupied().div_duration_f64(time));
        self.began = Some(now);
        if packets < LEAST_PACKETS {
            return;
        }
        let late = lateness / packets;
        let symptom = if used < IDLE_LINK && work.div_duration_f64(time) * self.load > BUSY_PROCESSORS {
            Some(format!("was busy with packets while its link was {:.0}% idle", 100.0 * (1.0 - used)))
        } else {
            (late > (self.link.round_trip / 10).max(Duration::from_millis(1)))
                .then(|| format!("got to its packets {late:.1?} late"))
        };
        (self.windows, self.strained) = (self.windows + 1, self.strained + u32::from(symptom.is_some()));
        let is_due = self.strained >= LEAST_STRAINED && 3 * self.strained >= self.windows && !self.has_warned;
        if let Some(symptom) = symptom.filter(|_| is_due) {
            (self.warning, self.has_warned) = (Some(symptom), true);
        }
    }
}
