pub(super) mod direct;
pub(super) mod doubling;
pub(super) mod sites;
pub(super) mod star;

super::listed!(direct, doubling, sites, star);
