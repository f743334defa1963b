//! What the tests share: jobs in this process, and commands. Everything has a time limit.

#[cfg(target_os = "linux")]
pub mod lab;
mod running;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use rankwise::{Comm, Result, Settings};
pub use running::{Ended, Running, finish};

const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Runs `work` on another thread, and panics if it takes too long.
pub fn limited<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (alive, ended) = mpsc::channel::<()>();
    let worker = thread::spawn(move || (work(), drop(alive)).0);
    assert_ne!(
        ended.recv_timeout(TIME_LIMIT),
        Err(mpsc::RecvTimeoutError::Timeout),
        "the time limit has passed"
    );
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs a future on a single-threaded runtime.
pub fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    limited(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future))
}

/// What a job runs on each rank.
pub trait Rank<T>: AsyncFn(Comm) -> Result<T> + Clone + Send + Sync + 'static {}

impl<T, F: AsyncFn(Comm) -> Result<T> + Clone + Send + Sync + 'static> Rank<T> for F {}

/// Runs a job that may fail.
pub fn try_job<T: Send + 'static>(settings: Settings, ranks: usize, rank: impl Rank<T>) -> Result<Vec<T>> {
    let rank = move |world| {
        let rank = rank.clone();
        async move { rank(world).await }
    };
    block_on(async move { settings.run(ranks, rank).await })
}

/// Runs a job that must succeed.
pub fn job_with<T: Send + 'static>(settings: Settings, ranks: usize, rank: impl Rank<T>) -> Vec<T> {
    try_job(settings, ranks, rank).unwrap()
}

/// Runs a job with the default settings that must succeed.
pub fn job<T: Send + 'static>(ranks: usize, rank: impl Rank<T>) -> Vec<T> {
    job_with(settings(), ranks, rank)
}

/// The default settings, with the transport that `RANKWISE_TRANSPORT` names.
pub fn settings() -> Settings {
    Settings::from_env().unwrap()
}

/// The default settings, on an emulated link.
pub fn link(link: &str) -> Settings {
    Settings::default().link(link.parse().unwrap())
}

/// Checks that something failed with a message that holds all these parts.
#[track_caller]
pub fn assert_error<T>(result: Result<T>, parts: &[&str]) {
    assert_holds(&result.err().expect("an error").to_string(), parts);
}

/// Checks that a text holds all these parts.
#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks some of {parts:?}");
}

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// One of the workspace's programs, such as `rankwise` or `examples/tour`, built like the tests.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let own = std::env::current_exe().unwrap();
        let is_profile = |folder: &&Path| folder.ends_with("debug") || folder.ends_with("release");
        let folder = own.ancestors().find(is_profile).unwrap().to_owned();
        let mut build = Command::new(env!("CARGO"));
        // With a test among the targets, the libraries keep the features that they were built with for this one.
        let targets = ["--lib", "--bins", "--examples", "--test=examples", "--exclude=rankwise-bench"];
        build.args(["build", "--quiet", "--workspace"]).args(targets).current_dir(root());
        // Build scripts watch these, so with the test's own every run would build everything twice.
        let is_of_package =
            |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        std::env::vars()
            .map(|(name, _)| name)
            .filter(is_of_package)
            .for_each(|name| _ = build.env_remove(name));
        assert!(build.args(folder.ends_with("release").then_some("--release")).status().unwrap().success());
        folder
    });
    FOLDER.join(name)
}

/// `rankwise run` with these arguments.
pub fn launcher<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(program("rankwise"));
    command.arg("run").args(arguments);
    command
}

/// Checks that the `sort` example, started by `command`, gives the bytes of `LC_ALL=C sort`.
#[track_caller]
pub fn assert_sorts(mut command: Command, files: &[&[u8]]) {
    assert_sorted_by(files, |arguments| drop(finish(command.args(arguments)).success()));
}

/// The same where `sort` runs that example with the given arguments.
#[track_caller]
pub fn assert_sorted_by(files: &[&[u8]], sort: impl FnOnce(&[PathBuf])) {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..files.len()).map(|index| folder.path().join(format!("in {index}"))).collect();
    paths.iter().zip(files).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    let [ours, theirs] = ["ours", "theirs"].map(|name| folder.path().join(name));
    sort(&[&paths[..], &["-o".into(), ours.clone()]].concat());
    finish(Command::new("sort").env("LC_ALL", "C").args(&paths).arg("-o").arg(&theirs)).success();
    assert!(std::fs::read(ours).unwrap() == std::fs::read(theirs).unwrap(), "the results differ");
}

/// A text's lines, in order.
pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Checks that this is what `scenario sum` prints as one job of this many ranks.
#[track_caller]
pub fn assert_sums(output: &str, ranks: usize) {
    let expected: String =
        (0..ranks).map(|rank| format!("{rank} of {ranks}: {}\n", ranks * (ranks - 1) / 2)).collect();
    assert_eq!(sorted_lines(output), sorted_lines(&expected));
}

/// At least `len` bytes of text: the workspace's lock file and README, over and over.
pub fn real_text(len: usize) -> Vec<u8> {
    let text = ["Cargo.lock", "README.md"].map(|name| std::fs::read(root().join(name)).unwrap()).concat();
    text.repeat(len.div_ceil(text.len()))
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/failures.md")]
#[doc = include_str!("../../../docs/guide.md")]
#[doc = include_str!("../../../docs/overlap.md")]
struct Manual;
