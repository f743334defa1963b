//! An ordinary async service on rank 0, which hands its requests to whichever other rank is free.

use std::collections::HashMap;

use futures::{SinkExt, StreamExt, TryStreamExt, future::try_join_all};
use rankwise::{Any, Comm, Mailbox, Result, Serde};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

const JOBS: u32 = 0;
const ANSWERS: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Job {
    id: u64,
    text: String,
}

/// What a client of the service sends: a text, and where its word count is to go.
type Request = (String, oneshot::Sender<usize>);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    rankwise::run(4, rank).await?;
    Ok(())
}

async fn rank(world: Comm) -> anyhow::Result<()> {
    anyhow::ensure!(world.size() > 1, "the service needs a rank to do its work");
    if world.rank() > 0 {
        return Ok(work(&world).await?);
    }
    let (requests, queue) = mpsc::channel(8);
    let service = tokio::spawn(serve(world.clone(), queue));
    let client = async |words: usize| {
        let (reply, answer) = oneshot::channel();
        requests.send(("word ".repeat(words), reply)).await?;
        anyhow::Ok(answer.await?)
    };
    let counts = try_join_all((0..20).map(client)).await?;
    assert!(counts.into_iter().eq(0..20));
    println!("20 requests answered by {} workers", world.size() - 1);
    drop(requests);
    Ok(service.await??)
}

async fn serve(world: Mailbox, mut queue: mpsc::Receiver<Request>) -> Result<()> {
    let mut answers = world.incoming::<Serde<(u64, usize)>>(Any, ANSWERS);
    let (mut free, mut waiting, mut ids) = (Vec::from_iter(1..world.size()), HashMap::new(), 0..);
    loop {
        // Receiving is cancel-safe, so the branch that loses has lost nothing.
        tokio::select! {
            Some((text, reply)) = queue.recv(), if !free.is_empty() => {
                let (id, worker) = ids.next().zip(free.pop()).expect("a worker is free");
                waiting.insert(id, reply);
                world.send(worker, JOBS, Serde(Job { id, text })).await?;
            }
            Some(answer) = answers.next(), if !waiting.is_empty() => {
                let (Serde((id, words)), status) = answer?;
                free.push(status.source);
                waiting.remove(&id).map(|reply| reply.send(words));
            }
            else => return Ok(()),
        }
    }
}

/// The stream of jobs ends when rank 0 shuts down.
async fn work(world: &Mailbox) -> Result<()> {
    let jobs = world.incoming::<Serde<Job>>(0, JOBS);
    let mut answers = jobs.map_ok(|(Serde(job), _)| Serde((job.id, job.text.split_whitespace().count())));
    world.outgoing(0, ANSWERS).send_all(&mut answers).await
}
