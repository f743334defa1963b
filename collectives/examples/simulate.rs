//! Prints the simulator's time, in microseconds, for one of the yardstick's cases on a lab network.
//!
//! usage: simulate RANKS RANKS_PER_SITE RTT_MS MBIT OPERATION BYTES

use rankwise_collectives::{
    Forced, Kind, Map,
    model::{ByteBuffers, Experiment},
    op::{Elementwise, Sum},
};

/// What is left of a link's rate after the packets' headers.
const PAYLOAD: f64 = 0.96;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [ranks, per_site, round_trip, rate, operation, bytes] = &arguments[..] else {
        return Err("usage: simulate RANKS RANKS_PER_SITE RTT_MS MBIT OPERATION BYTES".into());
    };
    let (ranks, per_site, bytes): (usize, usize, usize) = (ranks.parse()?, per_site.parse()?, bytes.parse()?);
    let sites = (0..ranks).map(|rank| rank / per_site);
    let map = Map::wide(sites, round_trip.parse::<f64>()? / 2e3, rate.parse::<f64>()? * 1e6 / 8.0 * PAYLOAD);
    let (kind, input) = match operation.as_str() {
        "barrier" => (Kind::Barrier, 0),
        "bcast" => (Kind::Broadcast, bytes),
        "scatterv" => (Kind::Scatter, bytes),
        "alltoallw" => (Kind::Alltoall, bytes),
        "allgather" => (Kind::Allgather, bytes / ranks),
        other => (other.parse()?, bytes),
    };
    let sum = Elementwise::<f32, _>::new(Sum);
    let experiment =
        Experiment { kind, root: Some(0), operator: Some(&sum), map: &map, forced: Forced::default() };
    let buffers = ByteBuffers { input: Some(vec![0; input]), growable: true, ..ByteBuffers::default() };
    println!("{}", experiment.run(&mut vec![buffers; ranks])?.seconds * 1e6);
    Ok(())
}
