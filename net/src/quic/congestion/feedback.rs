//! The controller inside quinn, which only reports what it sees.

use std::{any::Any, sync::Arc, time::Instant};

use parking_lot::Mutex;
use quinn_proto::{
    RttEstimator,
    congestion::{Controller, ControllerFactory},
};

/// What acknowledgements have told since it was last taken.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Report {
    pub acked: u64,
    pub packets: u32,
    /// When the oldest and the newest of those packets were sent.
    pub sent: Option<(Instant, Instant)>,
    pub acked_at: Option<Instant>,
    pub in_flight: Option<u64>,
    pub lost: u64,
    /// When the newest lost packet was sent.
    pub lost_sent: Option<Instant>,
}

impl Report {
    fn add_acked(&mut self, bytes: u64, (first, last): (Instant, Instant)) {
        self.acked += bytes;
        self.sent =
            Some(self.sent.map_or((first, last), |(oldest, newest)| (oldest.min(first), newest.max(last))));
    }
}

#[derive(Debug, Default)]
struct Shared {
    report: Report,
    limit: u64,
}

/// The line between a [`Pace`](super::Pace) and the controller.
#[derive(Debug, Default, Clone)]
pub(in crate::quic) struct Feedback(Arc<Mutex<Shared>>);

impl Feedback {
    /// Takes the report, and sets how much may be in flight even when it is all resends.
    pub(super) fn exchange(&self, limit: u64) -> Report {
        std::mem::replace(&mut *self.0.lock(), Shared { report: Report::default(), limit }).report
    }
}

impl ControllerFactory for Feedback {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(Observer { feedback: (*self).clone(), batch: Report::default(), backstop: None })
    }
}

#[derive(Clone)]
struct Observer {
    feedback: Feedback,
    batch: Report,
    backstop: Option<u64>,
}

impl Controller for Observer {
    fn on_ack(&mut self, _: Instant, sent: Instant, bytes: u64, _: bool, _: &RttEstimator) {
        self.batch.add_acked(bytes, (sent, sent));
        self.batch.packets += 1;
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        let Shared { report, limit } = &mut *self.feedback.0.lock();
        if let Report { acked, packets, sent: Some(sent), .. } = std::mem::take(&mut self.batch) {
            report.add_acked(acked, sent);
            (report.acked_at, report.packets) = (Some(now), report.packets + packets);
        }
        report.in_flight = Some(in_flight);
        self.backstop = (in_flight > *limit).then_some(*limit).filter(|&limit| limit > 0);
    }

    fn on_congestion_event(&mut self, _: Instant, sent: Instant, _: bool, lost_bytes: u64) {
        let report = &mut self.feedback.0.lock().report;
        (report.lost, report.lost_sent) = (report.lost + lost_bytes, Some(sent));
    }

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        // Above 32 bits, quinn also leaves pacing to us.
        self.backstop.unwrap_or(1 << 40)
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
