//! `rankwise relay`.

use std::{num::NonZero, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use rankwise::Secret;
use rankwise_net::{
    io::Reach,
    relay::{Limits, Relay},
};

pub const USUAL_PORT: u16 = 7447;

/// Serves jobs whose hosts cannot reach each other. It cannot read what it forwards.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankwise secret token && rankwise relay --token-file token")]
pub struct Arguments {
    /// The token that a job's host must have. `rankwise secret` makes one
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The port, for UDP and for TCP
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// The most jobs at one time
    #[arg(long, value_name = "N", default_value = "32")]
    jobs: NonZero<usize>,
    /// The most processes in a job, its host's launcher among them
    #[arg(long, value_name = "N", default_value = "256")]
    members: NonZero<usize>,
    /// The most that it forwards for a job, in Mbit/s
    #[arg(long, value_name = "N", default_value = "200")]
    mbit: NonZero<u32>,
}

pub async fn run(Arguments { token_file, port, jobs, members, mbit }: Arguments) -> Result<ExitCode> {
    let limits = Limits {
        jobs: jobs.get(),
        members: members.get(),
        bytes_per_second: f64::from(mbit.get()) * 1e6 / 8.0,
    };
    let relay = Relay::bind(Reach::Network, port.into(), Secret::read_file(&token_file)?, limits);
    let mut relay = relay.with_context(|| format!("cannot listen on port {port}"))?;
    relay.tcp_error().inspect(|error| eprintln!("rankwise: only UDP is served, as TCP cannot be: {error}"));
    eprintln!("rankwise: relaying at {:?}", relay.addresses()?);
    loop {
        relay.turn().await.inspect(|refusal| eprintln!("rankwise: {refusal}"));
    }
}
