//! Replicas of a web service that sum their counters, and that may restart one after another.
//!
//! ```text
//! rankwise secret secret
//! service --secret secret --names ada:7000,bo:7000,cy:7000,di:7000 --me 0 --http 127.0.0.1:8000
//! curl -X POST localhost:8000    # counts one, here
//! curl localhost:8000            # the sum over all replicas
//! ```

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use axum::{Router, extract::State, routing::get};
use clap::Parser;
use rankwise::{Secret, op::Max};

#[derive(Parser)]
struct Arguments {
    /// The file from `rankwise secret`
    #[arg(long)]
    secret: PathBuf,
    /// Each replica's HOST:PORT
    #[arg(long, value_delimiter = ',')]
    names: Vec<String>,
    /// Which of them this one is, from 0
    #[arg(long)]
    me: usize,
    #[arg(long)]
    http: SocketAddr,
}

#[derive(Default)]
struct Counters {
    /// Every replica keeps each one's count, so that it outlives a restart.
    shared: Vec<u64>,
    unshared: u64,
    replicas: usize,
}

type Shared = State<Arc<Mutex<Counters>>>;

async fn count(counters: Shared) {
    counters.lock().unwrap().unshared += 1;
}

async fn show(counters: Shared) -> String {
    let counters = counters.lock().unwrap();
    format!("{} on {} replicas\n", counters.shared.iter().sum::<u64>(), counters.replicas)
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { secret, names, me, http } = Arguments::parse();
    let mut service = rankwise::service(&Secret::read_file(&secret)?, &names, me).await?;
    let mut world = service.join().await?;

    let counters = Arc::new(Mutex::new(Counters { shared: vec![0; names.len()], ..Counters::default() }));
    let routes = Router::new().route("/", get(show).post(count)).with_state(counters.clone());
    let listener = tokio::net::TcpListener::bind(http).await?;
    println!("serving on {}", listener.local_addr()?);
    let interrupted = async { tokio::signal::ctrl_c().await.expect("a handler for Ctrl-C") };
    let mut server =
        tokio::spawn(axum::serve(listener, routes).with_graceful_shutdown(interrupted).into_future());

    loop {
        let (has_stopped, known) = (server.is_finished(), counters.lock().unwrap().shared.clone());
        let mut is_done = false;
        // Counts only grow, so a round that fails on some replicas does no harm.
        if let Ok(shared) = world.allreduce(known, Max).await {
            let counters = &mut *counters.lock().unwrap();
            is_done = has_stopped && counters.unshared == 0;
            (counters.shared, counters.replicas) = (shared, world.size());
            counters.shared[me] += std::mem::take(&mut counters.unshared);
        }
        if is_done {
            return Ok(world.leave().await?);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        world = match world.regroup().await {
            Ok(next) => next,
            Err(error) => {
                eprintln!("{error}");
                counters.lock().unwrap().replicas = 1;
                tokio::select! { world = service.join() => world?, _ = &mut server => return Ok(()) }
            }
        };
    }
}
