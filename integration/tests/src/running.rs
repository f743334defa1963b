//! Commands that a test runs, watches and ends.

use std::{
    io::Read,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::{assert_holds, limited};

const PATIENCE: Duration = Duration::from_secs(60);

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    /// The exit status, or `None` after a signal.
    pub status: Option<i32>,
    /// Standard output.
    pub output: String,
    /// Standard error.
    pub errors: String,
    /// How long it ran.
    pub time: Duration,
}

impl Ended {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.output, self.errors);
        self.output
    }

    /// Checks that it failed within this many seconds, and said all these parts.
    #[track_caller]
    pub fn failure(self, seconds: u64, parts: &[&str]) {
        assert!(self.status != Some(0) && self.time.as_secs() < seconds, "{self:?}");
        assert_holds(&self.errors, parts);
    }
}

/// A command that runs. It is killed if it is dropped.
pub struct Running {
    child: Child,
    began: Instant,
    /// Its output and its errors so far.
    texts: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Running {
    /// Starts it.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let texts = <[Arc<Mutex<Vec<u8>>>; 2]>::default();
        let read = |(mut pipe, text): (Box<dyn Read + Send>, Arc<Mutex<Vec<u8>>>)| {
            thread::spawn(move || {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(len @ 1..) = pipe.read(&mut buffer) {
                    text.lock().unwrap().extend(&buffer[..len]);
                }
            })
        };
        Self {
            readers: pipes.into_iter().zip(texts.clone()).map(read).collect(),
            child,
            began: Instant::now(),
            texts,
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far, on both streams.
    pub fn printed(&self) -> String {
        self.texts().concat()
    }

    /// Waits until it has printed `text` this many times.
    #[track_caller]
    pub fn await_text(&self, text: &str, times: usize) {
        let began = Instant::now();
        while self.printed().matches(text).count() < times {
            assert!(began.elapsed() < PATIENCE, "no {times} x {text:?} in {}", self.printed());
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Sends it a signal, such as `KILL`.
    pub fn signal(&self, name: &str) {
        finish(Command::new("kill").args(["-s", name, &self.id().to_string()])).success();
    }

    /// Waits for its end, or kills it at the time limit.
    pub fn finish(mut self) -> Ended {
        let readers = std::mem::take(&mut self.readers);
        let witness = Witness(&self);
        limited(|| readers.into_iter().for_each(|reader| reader.join().unwrap()));
        drop(witness);
        let [output, errors] = self.texts();
        Ended { status: self.child.wait().unwrap().code(), output, errors, time: self.began.elapsed() }
    }

    fn texts(&self) -> [String; 2] {
        self.texts.each_ref().map(|text| String::from_utf8_lossy(&text.lock().unwrap()).into_owned())
    }
}

/// Shows what a command has printed, if it runs into the time limit.
struct Witness<'a>(&'a Running);

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.0.printed());
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Runs a command to its end, or kills it at the time limit.
pub fn finish(command: &mut Command) -> Ended {
    Running::start(command).finish()
}
