//! Packets to a relay and from it.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rankwise_net::relay::fuzz::packets(
    input.split(|&byte| byte == 0xee)
));
