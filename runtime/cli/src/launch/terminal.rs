//! The launcher's own input and output. Each has a thread, since either may block for ever.

use std::{
    io::{self, Read, Write},
    sync::mpsc,
    thread,
};

use tokio::sync::{mpsc::UnboundedSender, oneshot};

use super::protocol::{Directive, Stream, WINDOW};

/// Something to write, and the agent to tell when it is written.
type Piece = (Stream, Vec<u8>, Option<UnboundedSender<Directive>>);

pub struct Printer {
    queue: mpsc::Sender<Piece>,
    ended: oneshot::Receiver<()>,
}

impl Printer {
    /// Tells `failed` if writing fails. What comes after that is dropped.
    pub fn start(failed: impl Fn(io::Error) + Send + 'static) -> Self {
        let ((queue, pieces), (_alive, ended)) = (mpsc::channel::<Piece>(), oneshot::channel());
        thread::spawn(move || {
            let _alive = _alive;
            for (stream, bytes, agent) in pieces {
                // Windows' console refuses what is not UTF-8.
                let bytes = if cfg!(windows) && io::IsTerminal::is_terminal(&io::stdout()) {
                    String::from_utf8_lossy(&bytes).into_owned().into()
                } else {
                    bytes
                };
                let written = match stream {
                    Stream::Output => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
                    Stream::Error => io::stderr().write_all(&bytes),
                };
                written.unwrap_or_else(&failed);
                agent.map(|agent| agent.send(Directive::Printed));
            }
        });
        Self { queue, ended }
    }

    pub fn print(&self, stream: Stream, bytes: Vec<u8>, agent: Option<UnboundedSender<Directive>>) {
        self.queue.send((stream, bytes, agent)).ok();
    }

    /// Prints a line of the launcher's own.
    pub fn say(&self, text: &str) {
        self.print(Stream::Error, format!("rankwise: {text}\n").into(), None);
    }

    /// Waits until all is written.
    pub async fn finish(self) {
        drop(self.queue);
        self.ended.await.ok();
    }
}

/// Starts each line with its rank. A first one that is continued has that already.
pub fn labelled(rank: usize, lines: &[u8], is_continued: bool) -> Vec<u8> {
    let (label, mut bytes) = (format!("[{rank}] "), Vec::new());
    for (index, line) in lines.split_inclusive(|&byte| byte == b'\n').enumerate() {
        bytes.extend_from_slice(if index == 0 && is_continued { &[] } else { label.as_bytes() });
        bytes.extend_from_slice(line);
    }
    bytes
}

/// Sends standard input to an agent. Each message on the returned channel makes room for one more piece.
pub fn forward_input(agent: UnboundedSender<Directive>) -> mpsc::Sender<()> {
    let (taken, room) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        for () in std::iter::repeat_n((), WINDOW).chain(room) {
            await_foreground();
            let len = io::stdin().read(&mut buffer).unwrap_or(0);
            if agent.send(Directive::Input(buffer[..len].into())).is_err() || len == 0 {
                break;
            }
        }
    });
    taken
}

/// Waits for input on a terminal that is this job's, as reading in the background would stop the launcher.
fn await_foreground() {
    #[cfg(unix)]
    while let Ok(foreground) = rustix::termios::tcgetpgrp(io::stdin()) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let (is_ours, moment) =
            (foreground == rustix::process::getpgrp(), Timespec { tv_sec: 0, tv_nsec: 200_000_000 });
        let input = io::stdin();
        let watched = &mut [PollFd::new(&input, PollFlags::IN)][..is_ours.into()];
        if poll(watched, Some(&moment)).is_ok_and(|ready| ready > 0) {
            return;
        }
    }
}
