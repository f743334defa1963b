//! Queues of packets within a process.

use tokio::sync::mpsc;

use super::tunnel::QUEUE;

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
