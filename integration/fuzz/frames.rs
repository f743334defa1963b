//! Frames and bulk data from a rank's peers.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rankwise::__private::fuzz::frames(
    input.split(|&byte| byte == 0xee)
));
