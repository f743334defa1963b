//! Tells which processes share processors, and which share a host.

use std::fs;

use super::proc_path;
use crate::identity::{fingerprint, first_word};

/// A number that is the same throughout one running kernel, containers included.
pub(crate) fn machine() -> u64 {
    let boot = proc_path("sys/kernel/random/boot_id").and_then(|path| fs::read(path).ok());
    number(&boot.unwrap_or_else(addresses))
}

/// A number that is the same for the processes of one machine that have the same network stack.
pub(crate) fn host() -> u64 {
    let stack = proc_path("self/ns/net").and_then(|path| fs::read_link(path).ok()).unwrap_or_default();
    machine() ^ number(stack.as_os_str().as_encoded_bytes())
}

/// What tells machines apart on systems other than Linux.
fn addresses() -> Vec<u8> {
    format!("{:?}", if_addrs::get_if_addrs().unwrap_or_default()).into()
}

pub(super) fn number(bytes: &[u8]) -> u64 {
    first_word(&fingerprint(bytes))
}
