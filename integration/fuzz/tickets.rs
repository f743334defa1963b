//! Tickets, and the other short texts that users type.
#![no_main]

use rankwise::{Link, Ports, Ticket};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for ticket in [text.into(), format!("{}{text}", Ticket::PREFIX)]
        .iter()
        .flat_map(|text: &String| text.parse::<Ticket>())
    {
        assert_eq!(ticket.reveal().parse().ok(), Some(ticket));
    }
    std::hint::black_box((
        text.parse::<Ports>().is_ok(),
        text.parse::<Link>().is_ok(),
        text.parse::<rankwise_net::Party>().is_ok(),
    ));
});
