//! Host files, and the placing of ranks on their hosts.
#![no_main]
#![expect(dead_code, reason = "the launcher's modules have more than their parsers")]

#[path = "../../runtime/cli/src/launch/hostfile.rs"]
mod hostfile;
#[path = "../../runtime/cli/src/launch/hosts.rs"]
mod hosts;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(hosts) = hostfile::parse("hosts", text) else { return };
    assert!(hosts.iter().all(|host| !host.name.starts_with('-') && !host.name.contains(char::is_whitespace)));
    if let Ok(placed) = hosts::place(&hosts, Some(100)) {
        assert!(placed.into_iter().flat_map(|(_, ranks)| ranks).eq(0..100));
    }
});
