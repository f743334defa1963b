//! Receives whose requests were freed while they ran. Dropping them would cancel them.

use std::sync::atomic::{AtomicBool, Ordering};

use super::Request;
use crate::prelude::*;

static ORPHANS: Mutex<Vec<Arc<Request>>> = Mutex::new(Vec::new());
static ARE_ANY: AtomicBool = AtomicBool::new(false);

pub(super) fn adopt(request: Arc<Request>) {
    let mut orphans = ORPHANS.lock();
    orphans.push(request);
    ARE_ANY.store(true, Ordering::Relaxed);
}

/// Stores what has come for them. A program takes the end of a later operation as the sign of that.
#[inline]
pub fn tend() {
    if ARE_ANY.load(Ordering::Relaxed) {
        let mut orphans = ORPHANS.lock();
        orphans.retain(|orphan| !orphan.has_ended(true));
        ARE_ANY.store(!orphans.is_empty(), Ordering::Relaxed);
    }
}

pub fn cancel() {
    ORPHANS.lock().clear();
}
