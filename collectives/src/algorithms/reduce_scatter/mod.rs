pub(super) mod direct;
pub(super) mod doubling;
pub(super) mod sites;

super::listed!(direct, doubling, sites);
