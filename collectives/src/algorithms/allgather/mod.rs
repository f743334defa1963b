pub(super) mod direct;
pub(super) mod dissemination;
pub(super) mod relayed;
pub(super) mod ring;
pub(super) mod sites;

super::listed!(direct, dissemination, ring, sites, relayed);
