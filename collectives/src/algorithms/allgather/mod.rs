pub(super) mod direct;
pub(super) mod dissemination;
pub(super) mod relayed;
pub(super) mod ring;
pub(super) mod sites;
pub(super) mod star;

super::listed!(direct, dissemination, ring, sites, relayed, star);
