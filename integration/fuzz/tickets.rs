//! Tickets, and the other short texts that users type.
#![no_main]

use rankwise::{Link, Ports, Ticket};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // No mutation would find a checksum.
    for ticket in [&*text, &Ticket::wrap(bytes.to_vec())].into_iter().flat_map(str::parse::<Ticket>) {
        assert_eq!(ticket.reveal().parse().ok(), Some(ticket));
    }
    std::hint::black_box((
        text.parse::<Ports>().is_ok(),
        text.parse::<Link>().is_ok(),
        text.parse::<rankwise_net::Party>().is_ok(),
    ));
});
