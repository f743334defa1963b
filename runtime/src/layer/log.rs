//! The layer that logs.

use std::time::Instant;

use super::{Call, Layer};
use crate::Result;

/// A layer that logs each call when it ends, through `tracing`, at the level `INFO`.
///
/// ```
/// # rankwise::doctest(2, async |mut world| {
/// world.add_layer(rankwise::Log);
/// world.barrier().await
/// # });
/// ```
#[derive(Debug, Default, Clone, Copy)]
pub struct Log;

impl Layer for Log {
    async fn wrap(&self, call: &mut Call<'_>) -> Result<()> {
        let (began, bytes) = (Instant::now(), call.bytes());
        let outcome = call.proceed().await;
        let error = outcome.as_ref().err().map(tracing::field::display);
        tracing::info!(rank = call.rank(), root = call.root(), bytes, took = ?began.elapsed(), error, "{call:?}");
        outcome
    }
}
