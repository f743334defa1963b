//! Datagrams that are signed with a shared key, and that count only once.

use ring::hmac;
use serde::{Serialize, de::DeserializeOwned};

const TAG: usize = 32;

/// Writes `head`, the message and a tag over both to the empty `datagram`.
pub(crate) fn sign(key: &hmac::Key, head: &[u8], message: &impl Serialize, datagram: &mut Vec<u8>) {
    datagram.extend_from_slice(head);
    postcard::to_extend(message, datagram).expect("a vector takes any length");
    let tag = hmac::sign(key, datagram);
    datagram.extend_from_slice(tag.as_ref());
}

/// The message after `head`, if it is signed with the key that `key_for` gives. Padding may follow.
pub(crate) fn verify<T: DeserializeOwned>(
    key_for: impl FnOnce(&T) -> hmac::Key,
    head: &[u8],
    datagram: &[u8],
) -> Option<T> {
    let (message, rest) = postcard::take_from_bytes(datagram.strip_prefix(head)?).ok()?;
    hmac::verify(&key_for(&message), &datagram[..datagram.len() - rest.len()], rest.get(..TAG)?).ok()?;
    Some(message)
}

/// The serial numbers that one sender has used. Any that is far behind the newest counts as used.
#[derive(Debug, Default)]
pub(crate) struct Serials {
    newest: u64,
    /// Bit `n` is for the number that is `n` behind the newest.
    used: u128,
}

impl Serials {
    /// Says whether the number is new. From now on it is not.
    pub fn admit(&mut self, serial: u64) -> bool {
        let distance = u32::try_from(serial.abs_diff(self.newest)).unwrap_or(u32::MAX);
        if serial > self.newest {
            (self.newest, self.used) = (serial, self.used.unbounded_shl(distance) | 1);
            return true;
        }
        let (bit, before) = (1u128.unbounded_shl(distance), self.used);
        self.used |= bit;
        self.used != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_serial_counts_once_even_out_of_order() {
        let mut serials = Serials::default();
        let admitted = [3, 1, 3, 2, 1, 500, 400, 400, 4, u64::MAX, 500].map(|serial| serials.admit(serial));
        assert_eq!(admitted, [true, true, false, true, false, true, true, false, false, true, false]);
    }
}
