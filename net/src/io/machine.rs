//! Tells which processes share processors.

use crate::identity::fingerprint;

/// A number that is the same throughout one running kernel, containers included.
///
/// Where the system does not say, it is one number for all, which errs towards "crowded".
pub(crate) fn machine() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    u64::from_le_bytes(*fingerprint(&boot).first_chunk().expect("a hash has eight bytes"))
}
