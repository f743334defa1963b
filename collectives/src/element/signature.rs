//! Fingerprints of sequences of primitive types.

use std::fmt;

use serde::{Deserialize, Serialize};

const MODULUS: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0123_4567_89ab_cdf1;

const fn multiply(a: u64, b: u64) -> u64 {
    let product = a as u128 * b as u128;
    ((product >> 61) as u64 + (product as u64 & MODULUS)) % MODULUS
}

const fn power(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = 1;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result = multiply(result, base);
        }
        base = multiply(base, base);
        exponent >>= 1;
    }
    result
}

/// A polynomial hash of a sequence of primitives, which can be joined and repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pattern {
    hash: u64,
    /// `BASE` to the power of the number of primitives.
    shift: u64,
    raw: bool,
}

impl Pattern {
    /// The empty sequence.
    pub const EMPTY: Self = Self { hash: 0, shift: 1, raw: false };
    pub(super) const RAW: Self = Self { raw: true, ..Self::named("raw") };

    pub(super) const fn named(name: &str) -> Self {
        let (mut hash, mut i) = (0, 0);
        while i < name.len() {
            hash = (multiply(hash, 257) + name.as_bytes()[i] as u64) % MODULUS;
            i += 1;
        }
        Self { hash, shift: BASE, raw: false }
    }

    /// This sequence, followed by `next`.
    pub const fn then(self, next: Self) -> Self {
        Self {
            hash: (self.hash + multiply(self.shift, next.hash)) % MODULUS,
            shift: multiply(self.shift, next.shift),
            raw: self.raw || next.raw,
        }
    }

    /// This sequence, `count` times over.
    pub const fn repeat(mut self, mut count: usize) -> Self {
        let mut result = Self::EMPTY;
        while count > 0 {
            if count & 1 == 1 {
                result = result.then(self);
            }
            self = self.then(self);
            count >>= 1;
        }
        result
    }

    /// The fingerprint of this sequence repeated without end.
    pub const fn signature(self) -> Signature {
        if self.raw || self.shift == 1 {
            return Signature::RAW;
        }
        // Repeating multiplies `hash` and `shift - 1` by the same geometric series.
        let periodic = multiply(self.hash, power(self.shift + MODULUS - 1, MODULUS - 2));
        Signature(periodic as u32 >> 4 | 1)
    }
}

/// Identifies an element type by its primitives, whatever their count and place in memory.
///
/// So six `f32`, three `[f32; 2]` and a column of an `f32` matrix have one signature.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature(u32);

impl Signature {
    /// Untyped bytes, which match every signature.
    pub const RAW: Self = Self(0);
    /// A value encoded with serde.
    pub const ENCODED: Self = Self(2);

    /// Whether data of one signature may be read as the other.
    pub fn matches(self, other: Self) -> bool {
        self == other || self == Self::RAW || other == Self::RAW
    }

    fn primitive(self) -> Option<(&'static str, usize)> {
        let known = super::PRIMITIVES.iter().find(|(signature, ..)| *signature == self);
        known.map(|&(_, name, size)| (name, size))
    }

    /// Describes `bytes` bytes of this type, as in "1024 x f64".
    pub fn amount(self, bytes: usize) -> String {
        match self.primitive() {
            Some((name, size)) if bytes.is_multiple_of(size) => format!("{} x {name}", bytes / size),
            _ if self == Self::RAW => format!("{bytes} bytes"),
            _ => format!("{bytes} bytes of {self}"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.primitive()) {
            (Self::RAW, _) => f.write_str("raw bytes"),
            (Self::ENCODED, _) => f.write_str("Serde"),
            (_, Some((name, _))) => f.write_str(name),
            (Self(hash), None) => write!(f, "struct #{hash:07x}"),
        }
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use crate::element::{Element, PRIMITIVES};

    #[test]
    #[ntest::timeout(60_000)]
    fn signature_ignores_repetition_but_not_order() {
        let pair = u8::PATTERN.then(f64::PATTERN);
        assert_eq!(pair.signature(), pair.repeat(1_000_003).signature());
        assert_eq!(f32::SIGNATURE, <[f32; 7]>::SIGNATURE);
        assert_ne!(pair.signature(), f64::PATTERN.then(u8::PATTERN).signature());
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn primitives_have_distinct_signatures() {
        for (signature, name, _) in PRIMITIVES {
            assert_eq!(signature.to_string(), *name);
        }
    }
}
