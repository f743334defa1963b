//! How a buffer divides among ranks.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Fault, element::Signature};

/// Consecutive parts of a packed buffer, one for each rank.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Split {
    parts: usize,
    form: Form,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Form {
    /// The first `longer` parts have one `unit` more than the others' `each` bytes.
    Balanced { each: usize, unit: usize, longer: usize },
    /// Where each part ends, and its type if the parts have their own.
    Listed { ends: SmallVec<usize, 8>, signatures: Option<SmallVec<Signature, 8>> },
}

impl Default for Form {
    fn default() -> Self {
        Self::Balanced { each: 0, unit: 1, longer: 0 }
    }
}

impl Split {
    /// `parts` parts of `each` bytes.
    pub fn equal(each: usize, parts: usize) -> Self {
        Self { parts, form: Form::Balanced { each, unit: 1, longer: 0 } }
    }

    /// Divides `bytes` into whole units, as evenly as it goes; the first parts get the remainder.
    pub fn balanced(bytes: usize, unit: usize, parts: usize) -> Self {
        let units = bytes / unit;
        Self { parts, form: Form::Balanced { each: units / parts * unit, unit, longer: units % parts } }
    }

    /// Parts of these lengths in bytes.
    pub fn listed(lens: impl IntoIterator<Item = usize>) -> Self {
        // A sum that saturates fits no buffer, so it is refused where the split is checked.
        let sum = |end: &mut usize, len| {
            *end = end.saturating_add(len);
            Some(*end)
        };
        let ends: SmallVec<_, _> = lens.into_iter().scan(0, sum).collect();
        Self { parts: ends.len(), form: Form::Listed { ends, signatures: None } }
    }

    /// Parts of these lengths in bytes, each with its own type.
    pub fn typed(parts: impl IntoIterator<Item = (usize, Signature)>) -> Self {
        let mut types = SmallVec::new();
        let mut split = Self::listed(parts.into_iter().inspect(|part| types.push(part.1)).map(|part| part.0));
        if let Form::Listed { signatures, .. } = &mut split.form {
            *signatures = Some(types);
        }
        split
    }

    /// Adds a part with its own type.
    pub fn push(&mut self, len: usize, signature: Signature) {
        if !matches!(self.form, Form::Listed { signatures: Some(_), .. }) {
            *self = Self::typed(self.lens().map(|len| (len, Signature::RAW)).collect::<Vec<_>>());
        }
        let end = self.total() + len;
        if let Form::Listed { ends, signatures: Some(signatures) } = &mut self.form {
            ends.push(end);
            signatures.push(signature);
            self.parts += 1;
        }
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.parts
    }

    /// The bytes of one part.
    pub fn part(&self, index: usize) -> Range<usize> {
        self.span(index..index + 1)
    }

    /// The bytes of consecutive parts.
    pub fn span(&self, parts: Range<usize>) -> Range<usize> {
        self.start(parts.start)..self.start(parts.end)
    }

    /// The bytes in all parts together.
    pub fn total(&self) -> usize {
        self.start(self.parts)
    }

    /// The bytes in the longest part.
    pub fn longest(&self) -> usize {
        match self.form {
            Form::Balanced { .. } => self.start(1),
            Form::Listed { .. } => self.lens().max().unwrap_or(0),
        }
    }

    /// The type of one part, if parts have their own.
    pub fn signature(&self, index: usize) -> Option<Signature> {
        match &self.form {
            Form::Listed { signatures: Some(signatures), .. } => Some(signatures[index]),
            _ => None,
        }
    }

    /// Zero if all parts have one length, and otherwise a hash of the lengths.
    pub fn digest(&self) -> u32 {
        let longest = self.longest();
        if longest.checked_mul(self.parts) == Some(self.total()) {
            return 0;
        }
        // Ranks compare digests, so the hash may not depend on the platform.
        let mix = |hash: u64, len| (hash.rotate_left(23) ^ len as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (self.lens().fold(1, mix) >> 32) as u32 | 1
    }

    /// Checks that there is a part for each rank, and that together they are the whole buffer.
    pub fn check(&self, ranks: usize, bytes: usize, signature: Signature) -> Result<(), Fault> {
        let problem = if self.parts != ranks {
            format!("has {} entries, but the call is with {ranks} ranks", self.parts)
        } else if self.total() != bytes {
            let (sum, len) = (signature.amount(self.total()), signature.amount(bytes));
            format!("adds up to {sum}, but the buffer holds {len}")
        } else {
            return Ok(());
        };
        Err(Fault::argument("counts", problem))
    }

    /// The bytes in each part.
    pub fn lens(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        (0..self.parts).map(|index| self.part(index).len())
    }

    fn start(&self, index: usize) -> usize {
        match &self.form {
            Form::Balanced { each, unit, longer } => index * each + index.min(*longer) * unit,
            Form::Listed { ends, .. } => index.checked_sub(1).map_or(0, |before| ends[before]),
        }
    }
}
