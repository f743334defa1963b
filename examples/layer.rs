//! Layers around a communicator's collectives: one counts, one logs, and one takes an operation over.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rankwise::{Call, Comm, Kind, Layer, Log, Result, op::Sum};

/// Adds up the bytes that this rank puts into collectives.
struct Count(Arc<AtomicUsize>);

impl Layer for Count {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        self.0.fetch_add(call.bytes(), Relaxed);
        call.proceed().await
    }
}

/// Broadcasts bytes by handing them from rank to rank, and leaves all else to the layer below.
struct Relay;

impl Layer for Relay {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        let (Kind::Broadcast, Some(root), None) = (call.operation(), call.root(), call.remote_size()) else {
            return call.proceed().await;
        };
        let (ring, me, ranks) = (call.private()?, call.rank(), call.size());
        let bytes: Vec<u8> =
            if me == root { call.input()? } else { ring.recv((me + ranks - 1) % ranks, 0).await?.0 };
        if (me + 1) % ranks != root {
            ring.send((me + 1) % ranks, 0, &bytes).await?;
        }
        call.set_output(bytes)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().without_time().with_target(false).init();
    rankwise::run(4, rank).await?;
    Ok(())
}

async fn rank(mut world: Comm) -> Result<()> {
    let bytes = Arc::new(AtomicUsize::new(0));
    world.add_layer(Relay);
    world.add_layer(Count(bytes.clone()));
    if world.rank() == 0 {
        world.add_layer(Log);
    }

    assert_eq!(world.allreduce([1; 10], Sum).start().await?, [world.size(); 10]);
    assert_eq!(world.broadcast(0, (world.rank() == 0).then_some(b"hello")).await?, b"hello");
    assert_eq!(bytes.load(Relaxed), 10 * size_of::<usize>() + if world.rank() == 0 { 5 } else { 0 });
    Ok(())
}
