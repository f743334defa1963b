//! Decides how fast data is handed to quinn.
//!
//! Collectives send in bursts between silences, to many peers through one uplink. So each path
//! remembers its capacity and starts every burst at that rate ([`Pace`]), and all far paths draw on
//! one [`Uplink`]. A lost packet counts as congestion only beside a full queue, or among many.

mod bucket;
mod feedback;
mod pace;
mod uplink;

use std::time::Duration;

pub(super) use feedback::Feedback;
pub(super) use pace::Pace;
pub(crate) use uplink::Uplink;

/// Timers, delayed acknowledgements and schedulers alone hold packets up this long.
const JITTER: Duration = Duration::from_millis(2);
/// Data leaves this much faster than the known capacity, which is how more is discovered.
const PACE_GAIN: f64 = 1.25;
/// This many round trips' worth may be in flight. The excess keeps the bottleneck busy.
const WINDOW_GAIN: f64 = 1.25;
