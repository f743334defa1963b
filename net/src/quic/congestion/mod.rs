//! Decides how fast data is handed to quinn.
//!
//! Collectives send in bursts between silences, to many peers through one uplink. So each path
//! remembers its capacity and starts every burst at that rate ([`Pace`]), and all far paths draw on
//! one [`Uplink`]. A lost packet counts as congestion only beside a full queue, or among many.

mod bucket;
mod feedback;
mod loss;
mod pace;
mod uplink;

use std::time::Duration;

pub(super) use feedback::Feedback;
pub(super) use pace::Pace;
pub(crate) use uplink::Uplink;

/// What a rank knows of its own link to far peers.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Estimate {
    /// Bytes per second on the fastest of those paths.
    pub bandwidth: f64,
    /// Seconds one way on the longest.
    pub latency: f64,
}

/// What has been seen of one path.
#[derive(Debug, Clone, Copy, Default)]
pub struct PathState {
    /// Bytes per second that it has carried.
    pub capacity: f64,
    /// Whether it has been pushed to its limit.
    pub is_measured: bool,
    /// The bytes that may be in flight.
    pub window: usize,
    /// How much delay its queue has room for, beside the window.
    pub room: Duration,
    /// Recent packets.
    pub packets: f64,
    /// Those of them that were lost without a queue.
    pub lost: f64,
}

/// What a path starts from, where one like it was measured.
#[derive(Debug, Clone, Copy)]
pub struct Assumption {
    /// Bytes per second.
    pub capacity: f64,
    /// The share of packets that are lost at random.
    pub loss: f64,
    /// As in [`PathState`].
    pub room: Duration,
}

/// Timers, delayed acknowledgements and schedulers alone hold packets up this long.
const JITTER: Duration = Duration::from_millis(2);
/// How long a thread may wait for a core while the program computes on all of them.
const STALL: Duration = Duration::from_millis(14);
/// Until a queue shows, data leaves this much faster than the known capacity, to discover more.
const PACE_GAIN: f64 = 1.125;
/// This many round trips' worth may be in flight. The excess covers a queue on the way back.
const WINDOW_GAIN: f64 = 1.5;

fn pace_gain(queued: bool) -> f64 {
    if queued { 1.0 } else { PACE_GAIN }
}
