//! The collectives. Each looks only at the arguments that count on this rank.

mod call;
mod moving;
mod numbers;
mod operators;
mod parts;
mod predefined;
mod reducing;

pub use moving::*;
pub use operators::*;
pub use parts::Parts;
pub use reducing::*;
