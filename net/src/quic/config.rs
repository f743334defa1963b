//! quinn's settings, where its defaults do not suit.

use std::{sync::Arc, time::Duration};

use quinn_proto::{
    AckFrequencyConfig, ConnectionIdGenerator, Endpoint, EndpointConfig, MtuDiscoveryConfig,
    RandomConnectionIdGenerator, ServerConfig, TransportConfig, VarInt,
};

use super::congestion::Feedback;
use crate::{
    io::LONGEST_BATCH,
    path::{LEAST_MTU, Path},
};

/// Bulk streams that a peer may open at first. The limit grows with use.
pub(super) const FIRST_STREAM_LIMIT: u64 = 256;
/// Streams are read as they arrive, and credit bounds memory, so flow control must not bind.
const WINDOW: u32 = 1 << 30;

pub(crate) fn endpoint(server: ServerConfig, seed: [u8; 32]) -> Endpoint {
    let mut config = EndpointConfig::default();
    config
        .cid_generator(|| Box::new(RandomConnectionIdGenerator::new(4)) as Box<dyn ConnectionIdGenerator>)
        .rng_seed(Some(seed))
        // Keeps the first byte of a QUIC packet distinct from a probe's.
        .grease_quic_bit(false)
        .max_udp_payload_size(LONGEST_BATCH as u16)
        .expect("the size is within UDP's");
    Endpoint::new(Arc::new(config), Some(Arc::new(server)), true, None)
}

pub(super) fn transport(path: &Path, timeout: Option<Duration>, feedback: &Feedback) -> Arc<TransportConfig> {
    let mut acks = AckFrequencyConfig::default();
    let packet_size = path.packet_size();
    let unacknowledged: u8 = if packet_size > path.mtu { 5 } else { 15 };
    acks.ack_eliciting_threshold(unacknowledged.into()).max_ack_delay(Some(Duration::from_millis(1)));
    // The probes found the MTU. Discovery only wins it back after losses that looked like a black hole.
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(packet_size).black_hole_cooldown(Duration::from_secs(5));
    let keep_alive = timeout.map_or(Duration::MAX, |timeout| timeout / 8).min(Duration::from_secs(2));
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(0u8.into())
        .max_concurrent_uni_streams(VarInt::from_u32(FIRST_STREAM_LIMIT as u32))
        .stream_receive_window(WINDOW.into())
        .receive_window(WINDOW.into())
        .send_window(WINDOW.into())
        .datagram_receive_buffer_size(None)
        .max_idle_timeout(timeout.and_then(|timeout| timeout.try_into().ok()))
        .keep_alive_interval(Some(keep_alive))
        .initial_rtt(path.round_trip.max(Duration::from_micros(100)))
        .initial_mtu(packet_size)
        .min_mtu(LEAST_MTU)
        .mtu_discovery_config(Some(discovery))
        .ack_frequency_config(Some(acks))
        .allow_spin(false)
        .congestion_controller_factory(Arc::new(feedback.clone()));
    Arc::new(config)
}
