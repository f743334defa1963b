//! Text that comes from elsewhere.

/// Another party's text, made fit for a terminal.
pub fn printable(text: &str, longest: usize) -> String {
    text.chars().take(longest).map(|c| if c.is_control() { '?' } else { c }).collect()
}
