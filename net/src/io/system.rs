//! Which system's calls to use.

use std::{env, sync::LazyLock};

/// Whether to do without Linux's own calls. `RANKWISE_PORTABLE=1` has Linux do so too, to test what other systems run.
pub fn is_portable() -> bool {
    static IS_FORCED: LazyLock<bool> =
        LazyLock::new(|| env::var_os("RANKWISE_PORTABLE").is_some_and(|value| value == "1"));
    !cfg!(target_os = "linux") || *IS_FORCED
}

/// A path within `/proc`, if that is to be used.
pub fn proc_path(within: &str) -> Option<String> {
    (!is_portable()).then(|| format!("/proc/{within}"))
}

/// Has the allocator give the system back its free pages, where it would otherwise keep them.
pub(crate) fn return_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    if !is_portable() {
        // SAFETY: it takes no pointer, and may be called from any thread.
        unsafe { libc::malloc_trim(0) };
    }
}
