//! Work beside the caller's runtime.

use std::io;

use tokio::sync::oneshot;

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
