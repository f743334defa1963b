//! Bounds the memory of unmatched messages, without a round trip for each.

/// What a peer may send before it has been granted anything.
const FIRST_GRANT: usize = 32 << 10;
/// What a message costs beyond its payload: its place in the queues.
const ENVELOPE_COST: usize = 384;

/// A share comes back in at most this many grants, so less than one of them may stay away.
const GRANTS: usize = 16;

/// Both directions of credit with one peer.
#[derive(Debug)]
pub(super) struct Credit {
    /// What this rank may still send.
    available: usize,
    /// The peer's share of this rank's budget.
    share: usize,
    /// How much of that the peer has spent and not got back.
    spent: usize,
    /// How much of that is free again.
    freed: usize,
}

impl Credit {
    pub fn new(budget: usize, peers: usize) -> Self {
        Self { available: FIRST_GRANT, share: (budget / peers.max(1)).max(FIRST_GRANT), spent: 0, freed: 0 }
    }

    pub fn share(&self) -> usize {
        self.share
    }

    /// What to grant the peer once it is connected.
    pub fn opening_grant(&self) -> usize {
        self.share - FIRST_GRANT
    }

    pub fn add(&mut self, grant: usize) {
        self.available = self.available.saturating_add(grant);
    }

    /// Pays for a message of `len` bytes or for its start, and says for how many.
    pub fn prepay(&mut self, len: usize) -> Option<usize> {
        let room = self.available.checked_sub(ENVELOPE_COST)?;
        // A message that must wait anyway leaves credit for those behind it.
        let prepaid = if len <= room { len } else { room / 2 };
        self.available = room - prepaid;
        Some(prepaid)
    }

    pub fn covers(&self, len: usize) -> bool {
        len + ENVELOPE_COST <= self.available
    }

    /// Pays for bytes that it [covers](Self::covers).
    pub fn pay(&mut self, len: usize) {
        self.available -= len + ENVELOPE_COST;
    }

    /// Whether the credit that can come back could pay for a message, if the peer has this rank's budget.
    pub fn could_pay(&self, len: usize) -> bool {
        len + 2 * ENVELOPE_COST <= self.share - self.share / GRANTS
    }

    /// Books an arriving message, and returns its cost, or `None` if the peer has overdrawn.
    pub fn charge(&mut self, prepaid: usize) -> Option<usize> {
        let cost = prepaid.checked_add(ENVELOPE_COST)?;
        self.spent = self.spent.checked_add(cost).filter(|&spent| spent <= self.share)?;
        Some(cost)
    }

    /// Frees a message's cost. Returns a grant once enough is free to be worth a frame.
    pub fn release(&mut self, cost: usize) -> Option<usize> {
        self.freed += cost;
        (self.freed >= self.share / GRANTS).then(|| {
            self.spent -= self.freed;
            std::mem::take(&mut self.freed)
        })
    }
}
