//! Work beside the caller's runtime, and the queues that lead to it.

use std::io;

use tokio::sync::{mpsc, oneshot};

use super::tunnel::QUEUE;

/// Runs `work` on a thread with a runtime of its own, whose tasks all end with it.
pub fn on_own_thread<T: Send + 'static>(
    name: &str,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> io::Result<oneshot::Receiver<T>> {
    let (sender, outcome) = oneshot::channel();
    std::thread::Builder::new().name(name.into()).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| runtime.block_on(work())).map(|value| sender.send(value).is_ok())
    })?;
    Ok(outcome)
}

/// One end of a way for packets within a process.
#[derive(Debug)]
pub(crate) struct Packets {
    pub sender: mpsc::Sender<Vec<u8>>,
    pub receiver: mpsc::Receiver<Vec<u8>>,
}

impl Packets {
    pub fn pair() -> [Self; 2] {
        let [there, back] = [(); 2].map(|()| mpsc::channel(8 * QUEUE));
        [Self { sender: there.0, receiver: back.1 }, Self { sender: back.0, receiver: there.1 }]
    }
}
